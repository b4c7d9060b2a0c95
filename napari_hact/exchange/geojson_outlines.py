"""The areas in GeoJSON, in the forms of every QuPath since 0.2."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

import shapely
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

# QuPath exports these beside the regions that a person drew.
_NOT_REGIONS = {
    *("detection", "cell", "tile"),
    *("PathDetectionObject", "PathCellObject", "PathTileObject"),
}
_AREAS = "Polygon", "MultiPolygon"


def geojson_areas(content: bytes) -> Iterator[tuple[BaseGeometry, str, str]]:
    """Each with its name and its class. Those nested in others come last."""
    document = json.loads(content)
    waiting = deque(
        document if isinstance(document, list) else document.get("features", [document])
    )
    while waiting:
        feature = waiting.popleft()
        properties = feature.get("properties") or {}
        waiting.extend(properties.get("childObjects") or ())
        kinds = {properties.get("objectType"), properties.get("object_type"), feature.get("id")}
        geometry = feature.get("geometry") or feature
        parts = geometry.get("geometries") or [geometry]
        if not kinds & _NOT_REGIONS and (
            areas := [shape(p) for p in parts if p.get("type") in _AREAS]
        ):
            area = shapely.GeometryCollection(areas) if areas[1:] else areas[0]
            yield (
                area,
                str(properties.get("name") or ""),
                _class_name(properties.get("classification")),
            )


def _class_name(given: Any) -> str:
    if isinstance(given, dict):
        given = given.get("name") or given.get("names")
    return ": ".join(map(str, given)) if isinstance(given, list) else str(given or "")
