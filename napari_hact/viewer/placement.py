"""Where layers lie in napari's world, and putting overlays exactly on an image."""

from typing import Any

import numpy as np
from napari.layers import Layer

from napari_hact.images.grids import Floats, pixel_size
from napari_hact.images.region import Region


def to_world(layer: Layer) -> Floats:
    """The 3x3 matrix from a layer's (row, column) to world coordinates."""
    leading = (0,) * (layer.ndim - 2)
    origin, down, across = (
        np.array(layer.data_to_world((*leading, *point))[-2:]) for point in ((0, 0), (1, 0), (0, 1))
    )
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def transformed(matrix: Floats, points: Floats) -> Floats:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def micrometres_to_image(region: Region) -> Floats:
    """From a region's micrometres to its image's data coordinates, which are pixel centres."""
    matrix = np.diag([*1 / pixel_size(region.size_um, region.shape), 1])
    matrix[:2, 2] = np.subtract(region.origin, 0.5)
    return matrix


def grid_to_image(region: Region, shape: tuple[int, ...]) -> Floats:
    """From the pixels of a map that spans the region to its image's data coordinates."""
    step = pixel_size(region.size_um, shape)
    matrix = np.diag([*step, 1])
    matrix[:2, 2] = step / 2
    return micrometres_to_image(region) @ matrix


def placement(image: Layer, to_image: Floats) -> dict[str, Any]:
    """The layer properties of an overlay. Only a turned or mirrored image needs the affine."""
    matrix = to_world(image) @ to_image
    scale = np.linalg.norm(matrix[:2, :2], axis=0)
    affine = np.eye(3)
    affine[:2, :2] = matrix[:2, :2] / scale
    translate = np.linalg.solve(affine[:2, :2], matrix[:2, 2])
    return {"scale": scale, "translate": translate, "affine": affine, "units": image.units[-2:]}
