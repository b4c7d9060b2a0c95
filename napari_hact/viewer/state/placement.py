"""Coordinates: where a layer lies in napari's world, and how to put another exactly on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.viewer import ViewerModel

from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.structure import TileGrid
from napari_hact.images.grids import Floats, pixel_size, values_at
from napari_hact.images.region import Region

RANK = "napari-hact rank"
"""The metadata key that marks the plugin's own layers. A higher rank lies on top."""


def to_world(layer: Layer) -> Floats:
    """Return the 3x3 matrix from a layer's (row, column) to world coordinates."""
    leading = (0,) * (layer.ndim - 2)
    origin, down, across = (
        np.array(layer.data_to_world((*leading, *point))[-2:]) for point in ((0, 0), (1, 0), (0, 1))
    )
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def to_canvas(viewer: ViewerModel, layer: Layer) -> Floats | None:
    """Return the matrix from a layer's data to screen pixels, or None in a 3D or grid view."""
    camera, dims = viewer.scene.camera, viewer.dims
    axes = [axis - (dims.ndim - 2) for axis in dims.displayed]
    if viewer.canvas.grid.enabled or sorted(axes) != [0, 1]:
        return None
    zoom = camera.zoom * np.where(
        np.isin(list(map(str, camera.orientation2d)), ("up", "left")), -1, 1
    )
    matrix = np.diag([*zoom, 1])
    matrix[:2, 2] = np.divide(viewer.canvas.size, 2) - zoom * camera.center[-2:]
    return matrix @ to_world(layer)[[*axes, 2]]


def screen_pixel(viewer: ViewerModel, layer: Layer) -> float:
    """Return how many of a layer's pixels one pixel of the screen spans."""
    return float(1 / viewer.scene.camera.zoom / np.linalg.norm(to_world(layer)[:2, 0]))


def canvas_widget(viewer: ViewerModel) -> Any:
    return viewer.window._qt_viewer.canvas.native


def transformed(matrix: Floats, points: Floats) -> Floats:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def micrometres_to_image(region: Region) -> Floats:
    """Return the matrix from a region's µm to its image's coordinates, which are pixel centres."""
    matrix = np.diag([*1 / pixel_size(region.size_um, region.shape), 1])
    matrix[:2, 2] = np.subtract(region.origin, 0.5)
    return matrix


def grid_to_image(region: Region, shape: tuple[int, ...]) -> Floats:
    """Return the matrix from a map that spans the region to its image's coordinates."""
    step = pixel_size(region.size_um, shape)
    matrix = np.diag([*step, 1])
    matrix[:2, 2] = step / 2
    return micrometres_to_image(region) @ matrix


def placement(image: Layer, to_image: Floats) -> dict[str, Any]:
    """Return the properties that put a layer on the image. The affine only turns or mirrors."""
    matrix = to_world(image) @ to_image
    scale = np.linalg.norm(matrix[:2, :2], axis=0)
    affine = np.eye(3)
    affine[:2, :2] = matrix[:2, :2] / scale
    translate = np.linalg.solve(affine[:2, :2], matrix[:2, 2])
    return {"scale": scale, "translate": translate, "affine": affine, "units": image.units[-2:]}


def follow(image: Layer, layer: Layer, to_image: Floats) -> None:
    """Move a layer to where its image now lies."""
    for name, value in placement(image, to_image).items():
        now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not np.array_equal(now, value):
            setattr(layer, name, value)


def on_move(image: Layer, call: Callable[[Any], None]) -> None:
    for move in ("scale", "translate", "rotate", "shear", "affine", "units"):
        getattr(image.events, move).connect(call)


def insert_above(viewer: ViewerModel, image: Layer, layer: Layer, rank: float) -> None:
    """Keep the plugin's layers in the order of their ranks, and the user's layer selected."""
    layers, layer.metadata[RANK] = viewer.layers, rank
    higher = [
        index
        for index, other in enumerate(layers)
        if index > layers.index(image) and other.metadata.get(RANK, rank) > rank
    ]
    # Selecting the new layer and then the old one again would restyle napari's controls twice.
    layers._activate_on_insert = False
    try:
        layers.insert(higher[0] if higher else len(layers), layer)
    finally:
        layers._activate_on_insert = True


def zoom_to(viewer: ViewerModel, image: Layer, bounds: Sequence[float], share: float = 0.8) -> None:
    """Fill most of the canvas with the left, top, right and bottom given in the image's pixels."""
    left, top, right, bottom = bounds
    corners = np.array([(top, left), (top, right), (bottom, left), (bottom, right)]) - 0.5
    world = transformed(to_world(image), corners)
    viewer.scene.camera.center = tuple(world.mean(axis=0))
    fitting = np.divide(viewer.canvas.size, np.ptp(world, axis=0).clip(min=1e-9))
    viewer.scene.camera.zoom = share * fitting.min()


def zoom_to_place(
    viewer: ViewerModel, image: Layer, region: Region, place_um: Floats, side_um: float
) -> None:
    """Fill most of the canvas with a square around a (y, x) place of a region."""
    corners_um = place_um + np.array([[-side_um / 2], [side_um / 2]])
    corners = transformed(micrometres_to_image(region), corners_um) + 0.5
    zoom_to(viewer, image, corners[:, ::-1].ravel().tolist())


def object_at(
    image: Layer, region: Region, found: Segmentation | TileGrid | None, world: Sequence[float]
) -> int | None:
    """Return the index of the nucleus, superpixel or tile at a position in world coordinates."""
    if found is None:
        return None
    to_um = np.linalg.inv(to_world(image) @ micrometres_to_image(region))
    point = transformed(to_um, np.array([world[-2:]]))
    within = ((point >= 0) & (point < region.size_um)).all()
    label = int(values_at(found.labels, region.size_um, point)[0]) if within else 0
    return label - 1 if label else None


def pixel_at(image: Layer, world: Sequence[float]) -> Floats:
    """Return the image's (x, y) pixel at a position in world coordinates."""
    return transformed(np.linalg.inv(to_world(image)), np.array(world[-2:]))[::-1] + 0.5
