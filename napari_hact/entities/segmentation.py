"""Nuclei or superpixels: numbered objects that cover a region."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_hact.images.grids import (
    Floats,
    Labels,
    Shape,
    SizeUm,
    pixel_size,
    resize,
    resize_nearest,
)
from napari_hact.images.labels import group_means, labelled_pixels, pixel_counts, renumbered
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError

TYPE_COLUMNS = "type", "type_confidence"


class Types(NamedTuple):
    """Of each nucleus."""

    names: NDArray[np.str_]
    confidence: Floats
    """The share of its pixels that have that type."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: Labels
    """Numbered from 1 without gaps; 0 is background."""
    size_um: SizeUm
    probability: NDArray[np.uint8] | None = None
    """Of being inside an object, as 0 to 255. It places edges between the labels' pixels."""
    types: Types | None = None

    @classmethod
    def from_labels(cls, labels: NDArray[Any], region: Region) -> "Segmentation":
        """Adopt a user's label image, which spans the region at any resolution."""
        if labels.ndim != 2 or labels.dtype.kind not in "biu" or not labels.size:
            raise InputError("Labels must be a two-dimensional image of whole numbers.")
        return cls(renumbered(labels * region.inside(labels.shape)), region.size_um)

    def __len__(self) -> int:
        return len(self.areas_um2)

    @property
    def type_columns(self) -> dict[str, NDArray[Any]]:
        return dict(zip(TYPE_COLUMNS, self.types or (), strict=False))

    @property
    def pixel_size(self) -> Floats:
        return pixel_size(self.size_um, self.labels.shape)

    @cached_property
    def areas_um2(self) -> Floats:
        return pixel_counts(self.labels) * self.pixel_size.prod()

    @cached_property
    def centroids_um(self) -> Floats:
        owners, pixels = labelled_pixels(self.labels)
        return (group_means(owners, pixels, len(self)) + 0.5) * self.pixel_size

    @cached_property
    def second_moments_um2(self) -> Floats:
        """The mean of y², of x² and of xy about each centroid."""
        owners, pixels = labelled_pixels(self.labels)
        down, across = ((pixels + 0.5) * self.pixel_size - self.centroids_um[owners]).T
        moments = group_means(
            owners, np.column_stack([down**2, across**2, down * across]), len(self)
        )
        # A pixel's own spread keeps what follows finite for an object of one pixel.
        return moments + np.append(self.pixel_size**2 / 12, 0)

    def labels_on(self, shape: Shape) -> Labels:
        """Resample the labels, for instance to the pixels of the input."""
        labels = resize_nearest(self.labels, shape)
        if self.probability is None or labels.size <= self.labels.size:
            return labels
        grown = cv2.dilate(self.labels.astype(np.float32), np.ones((3, 3))).astype(np.int32)
        grown = resize_nearest(np.where(self.labels > 0, self.labels, grown), shape)
        return np.where(resize(self.probability, shape) >= 128, grown, 0)
