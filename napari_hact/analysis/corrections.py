"""Nuclei or tissue regions as the reviewer has repainted them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label

from napari_hact.analysis.findings import unpack_place
from napari_hact.analysis.packing import Packed, intact, unpack
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import Labels
from napari_hact.images.region import Region
from napari_hact.runtime.settings import Settings

Correctable = Literal["nuclei", "regions"]


class Correction(Settings):
    place: Packed
    """Of the result that was painted on. The outline may have changed since."""
    labels: Packed

    @intact()
    def painted(self) -> tuple[Region, Labels]:
        return unpack_place(self.place), unpack(self.labels)["labels"]

    def applied(self, region: Region, automatic: Callable[[], Segmentation]) -> Segmentation:
        """The painted labels where they reach, and the automatic ones in the rest of `region`."""
        place, labels = self.painted()
        if not place.lies_as(region):
            found = automatic().labels
            known = _moved(place.inside(labels.shape), place, region, found.shape)
            moved = _moved(labels, place, region, found.shape)
            labels = np.where(known, np.where(moved > 0, moved + found.max(), 0), found)
        # People paint several nuclei without changing the brush's number.
        return Segmentation.from_labels(label(labels, connectivity=2), region)


def _moved(values: NDArray[Any], old: Region, new: Region, shape: tuple[int, ...]) -> NDArray[Any]:
    """Resample a map of `old` onto a grid that spans `new`, with zeros beyond it."""
    for axis in (0, 1):
        centres = new.origin[axis] + (np.arange(shape[axis]) + 0.5) * new.shape[axis] / shape[axis]
        index = np.floor((centres - old.origin[axis]) * values.shape[axis] / old.shape[axis])
        padded = np.pad(values, [(1, 1) if each == axis else (0, 0) for each in (0, 1)])
        values = padded.take(index.astype(int) + 1, axis=axis, mode="clip")
    return values
