"""Rasters that cover one rectangle at different resolutions.

Every map of a region spans the region exactly, so a map's shape is all that is needed to
convert between its pixels and micrometres. Coordinates are (y, x).
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type RGB = NDArray[np.uint8]
type Mask = NDArray[np.bool_]
type Labels = NDArray[np.int32]
type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.int64]
type Shape = tuple[int, int]
type SizeUm = tuple[float, float]


def shape_at(size_um: SizeUm, mpp: float) -> Shape:
    return max(1, round(size_um[0] / mpp)), max(1, round(size_um[1] / mpp))


def pixel_size(size_um: SizeUm, shape: tuple[int, ...]) -> Floats:
    return np.divide(size_um, shape[:2])


def resize(image: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Resample intensities: averaged when shrinking, bilinear when enlarging."""
    if image.shape[:2] == shape:
        return image
    shrinking = shape[0] * shape[1] < image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, shape[::-1], interpolation=method)


def resize_nearest(image: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Resample labels: each new pixel takes the value under its centre."""
    if image.shape[:2] == shape:
        return image
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(shape, image.shape[:2], strict=True)
    )
    return image.take(rows, axis=0).take(columns, axis=1)


def values_at(image: NDArray[Any], size_um: SizeUm, points_um: Floats) -> NDArray[Any]:
    """Return the pixel under each point."""
    index = (points_um / pixel_size(size_um, image.shape)).astype(np.int64)
    index = index.clip(0, np.subtract(image.shape[:2], 1))
    return image[index[:, 0], index[:, 1]]
