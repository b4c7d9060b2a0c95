"""Between napari's shapes and a region's strokes."""

from itertools import takewhile

import numpy as np
import shapely
from napari.layers import Image, Shapes
from napari.viewer import ViewerModel

from napari_hact.analysis.strokes import Stroke
from napari_hact.images.grids import Floats
from napari_hact.viewer.placement import RANK, to_world, transformed

_KINDS = {"rectangle", "ellipse", "polygon"}
_MOST_SHOWN_CORNERS = 1000


def stroke_of(layer: Shapes, index: int, image: Image) -> Stroke | None:
    """None for a line, and for a shape without area."""
    to_image = np.linalg.inv(to_world(image)) @ to_world(layer)
    # napari counts (row, column) from a pixel's centre, and outlines (x, y) from its corner.
    corners = transformed(to_image, np.asarray(layer.data[index], float)[:, -2:])[:, ::-1] + 0.5
    if layer.shape_type[index] not in _KINDS or len(corners) < 3:
        return None
    stroke = Stroke.checked({"kind": layer.shape_type[index], "corners": corners.round(3).tolist()})
    return stroke if stroke.area.area > 0 else None


def vertices_of(stroke: Stroke) -> Floats:
    """In the image's data coordinates, and no more than napari draws quickly."""
    corners, tolerance = np.array(stroke.corners), 0.5
    while len(corners) > _MOST_SHOWN_CORNERS:
        corners = shapely.get_coordinates(shapely.simplify(shapely.LineString(corners), tolerance))
        tolerance *= 2
    return corners[:, ::-1] - 0.5


def foreign_layers(viewer: ViewerModel, image: Image | None) -> list[Shapes]:
    """The user's own visible Shapes layers that hold an area, the top one first.

    Layers beneath the image do not count: nobody can see them, and they belong to another image.
    """
    return [
        layer
        for layer in takewhile(lambda layer: layer is not image, reversed(viewer.layers))
        if isinstance(layer, Shapes) and layer.visible and RANK not in layer.metadata
        if set(layer.shape_type) & _KINDS
    ]


def foreign_strokes(layer: Shapes, image: Image) -> dict[int, Stroke]:
    strokes = {index: stroke_of(layer, index, image) for index in range(layer.nshapes)}
    return {index: stroke for index, stroke in strokes.items() if stroke}
