"""The geometry of outlines in (x, y) pixels, and the plane of a stack that they lie in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_hact.images.grids import Floats
from napari_hact.images.limits import MAX_COORDINATE, MAX_VERTICES
from napari_hact.runtime.errors import InputError

_FEW_VERTICES = 200
_USUAL_OVERLAPS = 8
_EDGES_AT_ONCE = 100


class Plane(NamedTuple):
    """From 0, as QuPath's files count."""

    z: int = 0
    t: int = 0

    def __str__(self) -> str:
        return f"z={self.z}, t={self.t}"


def plane_at(place: Sequence[int], axes: Sequence[str]) -> Plane:
    """Axes without such names are taken in the usual order: time, and then Z."""
    indices = list(zip((axis.casefold() for axis in axes), place, strict=True))
    named = {axis[0]: index for axis, index in indices if axis in ("z", "t", "time", "c")}
    unnamed = [index for axis, index in indices if axis not in ("z", "t", "time", "c")]
    found = dict(zip([each for each in "zt" if each not in named], unnamed[::-1], strict=False))
    return Plane(*((found | named).get(axis, 0) for axis in "zt"))


class Area(NamedTuple):
    """As another tool's file gives it."""

    geometry: BaseGeometry
    name: str
    group: str
    plane: Plane = Plane()


def mended(outline: BaseGeometry) -> BaseGeometry:
    """A freehand outline often crosses itself; all that it goes around is meant."""
    corners = shapely.get_coordinates(outline)
    if len(corners) > MAX_VERTICES:
        raise InputError(f"The outline is over the limit of {MAX_VERTICES:,} vertices.")
    if not (np.abs(corners) < MAX_COORDINATE).all():
        raise InputError("The outline has coordinates that are not numbers of pixels.")
    if len(corners) > _FEW_VERTICES:
        _refuse_a_tangle(outline)
    return shapely.make_valid(outline, method="structure", keep_collapsed=False)


def _refuse_a_tangle(outline: BaseGeometry) -> None:
    """Mending takes time for each pair of edges whose boxes overlap, and there can be billions."""
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(outline)))
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    edges = shapely.linestrings(np.stack([corners[:-1], corners[1:]], 1)[ring[:-1] == ring[1:]])
    tree, left = shapely.STRtree(edges), _USUAL_OVERLAPS * len(edges) + _FEW_VERTICES**2
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        if (left := left - tree.query(edges[start : start + _EDGES_AT_ONCE]).shape[1]) < 0:
            raise InputError("The outline crosses itself too often to be a region. Draw it again.")


def area_within(outline: BaseGeometry, image: BaseGeometry) -> BaseGeometry:
    if not isinstance(outline, BaseGeometry):
        raise InputError(f"An outline is a shapely polygon, not a {type(outline).__name__}.")
    outline = mended(outline)
    if outline.area == 0:
        raise InputError("The outline encloses no area.")
    if (area := shared_area(outline, image)).is_empty:
        raise InputError("The outline lies outside the image.")
    return area


def shared_area(first: BaseGeometry, second: BaseGeometry) -> BaseGeometry:
    """Without the lines and points where they only touch."""
    return shapely.union_all([each for each in shapely.get_parts(first & second) if each.area > 0])


def ellipse(corners: Floats) -> Floats:
    """Points on the ellipse within four corners, which may be turned."""
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    radii = (corners[[1, 3]] - corners[0]) / 2
    return corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ radii


def polygon(corners: Floats) -> BaseGeometry:
    return shapely.Polygon(corners if len(corners) >= 3 else None)
