"""Nuclei or superpixels: numbered objects that cover a region."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_hact.images.grids import (
    Floats,
    Labels,
    Shape,
    SizeUm,
    pixel_size,
    resize,
    resize_nearest,
    values_at,
)
from napari_hact.images.labels import group_means, labelled_pixels, pixel_counts, renumbered
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError

TYPE_COLUMNS = "type", "type_confidence"
_FROM_HOVER_NET = {
    **dict.fromkeys(("neoplastic", "non-neoplastic epithelial"), "epithelial"),
    **dict.fromkeys(("inflammatory", "neutrophil"), "lymphocyte"),
    **dict.fromkeys(("connective", "spindle-shaped", "macrophage"), "stromal"),
}


class Types(NamedTuple):
    """The type of each nucleus, or the tissue class of each superpixel."""

    names: NDArray[np.str_]
    confidence: Floats
    """The type's probability. From HoVer-Net it is the share of pixels that have the type."""

    @property
    def broad(self) -> NDArray[np.str_]:
        """With HoVer-Net's types as the one of `NUCLEUS_TYPES` that they belong to, if any."""
        return np.array([_FROM_HOVER_NET.get(name, name) for name in self.names.tolist()], str)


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

    def typed_like(self, other: "Segmentation") -> "Segmentation":
        """With the type of the nearest of the `other` nuclei, for nuclei that a user painted."""
        if other.types is None or not len(other):
            return self
        nearest = KDTree(other.centroids_um).query(self.centroids_um)[1]
        return replace(
            self, types=Types(other.types.names[nearest], other.types.confidence[nearest])
        )

    def retyped(self, points_um: Floats, names: Sequence[str]) -> "Segmentation":
        """The object under each point gets that type, for certain. A later point wins."""
        if self.types is None or not names:
            return self
        own, confidence = self.types.names.tolist(), self.types.confidence.copy()
        is_inside = ((points_um >= 0) & (points_um < self.size_um)).all(axis=1)
        labels = values_at(self.labels, self.size_um, points_um) * is_inside
        for label, name in zip(labels, names, strict=True):
            if label:
                own[label - 1], confidence[label - 1] = name, 1
        return replace(self, types=Types(np.array(own, str), confidence))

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
