"""A labelled image, and a set of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from shapely.geometry.base import BaseGeometry

from napari_hact.images.biopsy import packed_biopsy, packed_mask
from napari_hact.images.grids import Indices, resize_nearest
from napari_hact.images.picture import FINEST_MPP, PixelSize
from napari_hact.images.reading import read_label_image, read_picture
from napari_hact.images.region import Region

SplitName = Literal["train", "validation", "test"]

_SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Case:
    name: str
    path: Path
    label: str
    patient: str = ""
    slide: str = ""
    split: SplitName | None = None
    pixel_size: PixelSize | None = None
    """It overrides the file's."""
    outline: BaseGeometry | None = None
    is_biopsy: bool = False
    """A slide that is mostly glass, whose tissue is packed together."""
    masks: tuple[Path, ...] = ()
    """Label images that span the image, one for each annotator."""
    codes: tuple[tuple[int, str], ...] = ()
    """What each value in the masks stands for. Other values are unlabelled."""
    fold: str = ""
    cluster: str = ""
    """Cases that may share a patient whom nobody has named."""

    @property
    def is_named(self) -> bool:
        """Whether its patient or slide is known, so that their other images can join its split."""
        return bool(self.patient or self.slide)

    def read(self, mpp: float = FINEST_MPP) -> Region:
        if self.is_biopsy:
            return packed_biopsy(self.path, self.pixel_size)
        return read_picture(self.path).extent(self.pixel_size, self.outline).read(mpp)

    def read_masks(self, classes: Sequence[str]) -> Indices:
        """Each place's commonest index in `classes`, or -1 unless most annotators label it."""
        masks = [
            packed_mask(path, self.path) if self.is_biopsy else read_label_image(path)[::4, ::4]
            for path in self.masks
        ]
        shape = masks[0].shape[0], masks[0].shape[1]
        votes = np.zeros((len(classes), *shape), np.uint8)
        for mask in masks:
            for code, name in self.codes:
                votes[classes.index(name)] += resize_nearest(mask, shape) == code
        return np.where(votes.sum(axis=0) > len(masks) / 2, votes.argmax(axis=0), -1)


@dataclass(frozen=True)
class Dataset:
    cases: Sequence[Case]
    task: str | None = None
    """The preset that applies unless another is asked for."""
    credit: str = ""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""


def listed(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def split_named(word: str) -> SplitName | None:
    return _SPLIT_WORDS.get(word.strip().casefold())
