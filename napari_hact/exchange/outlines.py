"""Reading outlines from GeoJSON, in full-resolution (x, y) pixels."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from shapely.errors import ShapelyError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from napari_hact.runtime.errors import InputError

_MAX_BYTES = 100_000_000
# QuPath exports these beside the regions that a person drew.
_NOT_REGIONS = {
    "detection",
    "cell",
    "tile",
    "PathDetectionObject",
    "PathCellObject",
    "PathTileObject",
}


class Outline(NamedTuple):
    name: str
    geometry: BaseGeometry | None
    """None stands for the whole image."""


def read_outlines(path: Path) -> list[Outline]:
    """Return the file's polygons, named by their number and any name that they have."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES:,} bytes")
        content = json.loads(path.read_bytes())
        features = content if isinstance(content, list) else content.get("features", [content])
        areas = [feature for feature in features if _is_region(feature)]
        outlines = [_outline(number, feature) for number, feature in enumerate(areas, start=1)]
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        ShapelyError,
    ) as error:
        raise InputError(f"{path.name} cannot be read as GeoJSON: {error}") from error
    if not outlines:
        raise InputError(f"{path.name} holds no polygon.")
    return outlines


def _is_region(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    kinds = {properties.get("objectType"), properties.get("object_type"), feature.get("id")}
    geometry = feature.get("geometry") or feature
    return geometry.get("type") in ("Polygon", "MultiPolygon") and not kinds & _NOT_REGIONS


def _outline(number: int, feature: dict[str, Any]) -> Outline:
    name = (feature.get("properties") or {}).get("name")
    return Outline(f"{number} {name}" if name else str(number), shape(feature))
