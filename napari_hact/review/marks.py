"""What the reviewer drew: the strokes of an outline, and corrections to nuclei and superpixels."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import Field, model_validator
from shapely.geometry.base import BaseGeometry
from skimage.measure import label

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import Labels, pixel_size
from napari_hact.images.limits import MAX_VERTICES
from napari_hact.images.outlines import ellipse, mended, polygon
from napari_hact.images.region import Region
from napari_hact.review.packing import Packed, intact, unpack
from napari_hact.review.stored_maps import unpack_place
from napari_hact.spec.settings import Settings

Correctable = Literal["nuclei", "regions"]
MAP_OF: dict[Correctable, str] = {"nuclei": "nuclei", "regions": "superpixels"}
"""The map, and the stage, that each stored kind of correction replaces."""


class Stroke(Settings):
    """One shape as it was drawn, so that an ellipse can still be edited as one."""

    kind: Literal["rectangle", "ellipse", "polygon"] = "polygon"
    corners: tuple[tuple[float, float], ...] = Field(min_length=2, max_length=MAX_VERTICES)
    """In (x, y) pixels of the slide. An ellipse has those of the rectangle around it."""
    is_hole: bool = False

    @model_validator(mode="after")
    def _has_its_corners(self) -> Self:
        if self.kind != "polygon" and len(self.corners) != 4:
            raise ValueError(f"a {self.kind} has four corners")
        return self

    @property
    def area(self) -> BaseGeometry:
        corners = np.array(self.corners)
        return mended(polygon(ellipse(corners) if self.kind == "ellipse" else corners))


def outline_of(strokes: Sequence[Stroke]) -> BaseGeometry | None:
    """Each stroke adds to or cuts from those before it. No stroke means the whole image."""
    outline = shapely.Polygon() if strokes else None
    for stroke in strokes:
        outline = outline - stroke.area if stroke.is_hole else outline | stroke.area
    return outline


def strokes_of(outline: BaseGeometry) -> tuple[Stroke, ...]:
    """The widest part comes first, so that an island follows the hole that it lies in."""
    parts = shapely.get_parts(shapely.get_parts(mended(outline)))
    return tuple(
        Stroke(corners=shapely.get_coordinates(ring)[:-1].tolist(), is_hole=number > 0)
        for part in sorted(parts, key=lambda each: -each.envelope.area)
        for number, ring in enumerate(shapely.get_rings(part))
    )


class Retyping(Settings):
    """The reviewer's own type for the nucleus at a point."""

    x: float
    y: float
    """In pixels of the slide."""
    type: Literal["epithelial", "lymphocyte", "stromal"]


def with_retypings(nuclei: Segmentation, region: Region, marks: Sequence[Retyping]) -> Segmentation:
    pixels = np.array([(each.y, each.x) for each in marks]).reshape(-1, 2) - region.origin
    points_um = pixels * pixel_size(region.size_um, region.shape)
    return nuclei.retyped(points_um, [each.type for each in marks])


class Correction(Settings):
    """Nuclei or superpixels as the reviewer has painted them."""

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
