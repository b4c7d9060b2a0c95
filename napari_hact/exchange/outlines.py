"""Reading outlines from QuPath's GeoJSON and from Aperio's and ASAP's XML, in (x, y) pixels."""

import gzip
import io
import json
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely import affinity
from shapely.errors import ShapelyError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from napari_hact.images.outlines import Area, Plane, ellipse, mended, polygon
from napari_hact.images.picture import Picture
from napari_hact.runtime.errors import InputError

_PLAIN_SUFFIXES = ".geojson", ".json", ".xml"
OUTLINE_SUFFIXES = *_PLAIN_SUFFIXES, *(f"{each}.gz" for each in _PLAIN_SUFFIXES), ".zip"
MAX_OUTLINES = 10_000
_MAX_BYTES = 100_000_000
_FAULTS = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    SyntaxError,
    OverflowError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
# QuPath exports these beside the regions that a person drew.
_NOT_REGIONS = {
    *("detection", "cell", "tile"),
    *("PathDetectionObject", "PathCellObject", "PathTileObject"),
}
_AREAS = "Polygon", "MultiPolygon"
_APERIO_POLYGON, _APERIO_RECTANGLE, _APERIO_ELLIPSE = "0", "1", "2"
_ASAP_AREAS = "polygon", "rectangle", "spline"


class Outline(NamedTuple):
    name: str
    """Its number in the file, and any name that it has."""
    geometry: BaseGeometry | None
    """None stands for the whole image."""
    label: str = ""
    """Its name, or else its class or group."""
    includes_margin: bool = False
    """Whether it counts from the corner of the file, and not that of the scanned area."""
    other_plane: Plane | None = None
    """The plane of a stack that it was drawn on, if that is not the image's."""

    def on(self, picture: Picture) -> BaseGeometry | None:
        if self.other_plane:
            raise InputError(
                f"Outline {self.name} is on another plane of the stack ({self.other_plane}). "
                "Export the outlines of this image's plane alone."
            )
        if not self.includes_margin:
            return self.geometry
        return affinity.translate(self.geometry, -picture.offset[0], -picture.offset[1])


def is_outline_file(path: Path) -> bool:
    """By its name, or for a zip archive by the names in it."""
    if path.suffix.lower() != ".zip":
        return path.name.lower().endswith(OUTLINE_SUFFIXES)
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith((".geojson", ".json")) for name in _members(archive))
    except _FAULTS:
        return False


def read_outlines(path: Path, plane: Plane | None = None) -> list[Outline]:
    """Return the areas in a GeoJSON, Aperio XML or ASAP XML file, whatever its ending.

    `plane` is the one on show of a stack. A flat image stands for the outlines' own plane, or for
    the first if they have several.
    """
    kind = "outlines"
    try:
        content = _unpacked(path)
        if len(content) > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES:,} bytes")
        if not content.strip():
            raise ValueError("it is empty")
        is_xml = content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
        kind = "Aperio or ASAP XML" if is_xml else "GeoJSON"
        areas = list(islice((xml_areas if is_xml else geojson_areas)(content), MAX_OUTLINES + 1))
        if len(areas) > MAX_OUTLINES:
            raise ValueError(f"it is over the limit of {MAX_OUTLINES:,} outlines")
    except (*_FAULTS, ShapelyError) as error:
        raise InputError(f"{path.name} cannot be read as {kind}: {error}") from error
    if not areas:
        raise InputError(f"{path.name} holds no polygon.")
    planes = {area.plane for area in areas}
    # The XML formats say nothing of planes.
    if plane is None or is_xml:
        plane = planes.pop() if len(planes) == 1 else Plane()
    return [
        Outline(
            f"{number} {area.name}".strip(),
            area.geometry,
            area.name or area.group,
            is_xml,
            None if area.plane == plane else area.plane,
        )
        for number, area in enumerate(areas, start=1)
    ]


def _unpacked(path: Path) -> bytes:
    """At most a byte over the limit, however well it is compressed."""
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if content.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MAX_BYTES + 1)
    if not content.startswith(b"PK"):
        return content
    with zipfile.ZipFile(path) as archive:
        if len(names := _members(archive)) != 1:
            raise ValueError(
                f"the archive holds {len(names):,} outline files. Unpack the right one"
            )
        return archive.open(names[0]).read(_MAX_BYTES + 1)


def _members(archive: zipfile.ZipFile) -> list[str]:
    """Without the hidden twins that macOS adds."""
    return [
        name
        for name in archive.namelist()
        if name.lower().endswith(_PLAIN_SUFFIXES) and not Path(name).name.startswith(".")
    ]


def geojson_areas(content: bytes) -> Iterator[Area]:
    """Those nested in others come last."""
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
            areas := [_with_islands(shape(p)) for p in parts if p.get("type") in _AREAS]
        ):
            area = shapely.GeometryCollection(areas) if areas[1:] else areas[0]
            plane = geometry.get("plane") or {}
            yield Area(
                area,
                str(properties.get("name") or ""),
                _class_name(properties.get("classification")),
                Plane(*(int(plane.get(axis, 0)) for axis in Plane._fields)),
            )


def _with_islands(area: BaseGeometry) -> BaseGeometry:
    """Some tools list an island among a polygon's holes. It lies within an odd number of them."""
    parts = []
    for part in shapely.get_parts(area):
        rings = np.array([shapely.Polygon(ring) for ring in part.interiors], object)
        outer, inner = shapely.STRtree(rings).query(rings, "contains_properly")
        depths = np.bincount(inner, minlength=len(rings))
        parts.append(shapely.Polygon(part.exterior, [each.exterior for each in rings[depths == 0]]))
        for island in np.flatnonzero(depths % 2):
            holes = rings[inner[(outer == island) & (depths[inner] == depths[island] + 1)]]
            parts.append(shapely.Polygon(rings[island].exterior, [each.exterior for each in holes]))
    return shapely.MultiPolygon(parts) if len(parts) > shapely.get_num_geometries(area) else area


def _class_name(given: Any) -> str:
    if isinstance(given, dict):
        given = given.get("name") or given.get("names")
    return ": ".join(map(str, given)) if isinstance(given, list) else str(given or "")


def xml_areas(content: bytes) -> Iterator[Area]:
    """Arrows, rulers and points are not areas."""
    root = ElementTree.fromstring(content.strip(b" \t\r\n") if content[:1].isspace() else content)
    if root.tag not in ("Annotations", "ASAP_Annotations"):
        raise ValueError(f"its outermost element is {root.tag}")
    for annotation in root.iter("Annotation"):
        yield from (_aperio_areas if root.tag == "Annotations" else _asap_areas)(annotation)


def _aperio_areas(layer: Element) -> Iterator[Area]:
    """A negative region is a hole in the regions of its own layer."""
    regions = [(_aperio_area(each), each) for each in layer.iter("Region")]
    holes = shapely.STRtree([area for area, each in regions if each.get("NegativeROA") == "1"])
    for area, region in regions:
        if region.get("NegativeROA") != "1" and area.area > 0:
            near = holes.geometries[holes.query(area)]
            cut = shapely.union_all([hole for hole in near if not hole.contains(area)])
            yield Area(
                area - cut if cut.area else area, region.get("Text", ""), layer.get("Name", "")
            )


def _aperio_area(region: Element) -> BaseGeometry:
    kind = region.get("Type", _APERIO_POLYGON)
    corners = _points(region.iterfind("Vertices/*"))
    if kind in (_APERIO_RECTANGLE, _APERIO_ELLIPSE) and len(corners) == 2:
        corners = shapely.get_coordinates(shapely.box(*corners.ravel()))[:4]
        corners = ellipse(corners) if kind == _APERIO_ELLIPSE else corners
    return mended(polygon(corners))


def _asap_areas(annotation: Element) -> Iterator[Area]:
    points = sorted(annotation.iter("Coordinate"), key=lambda each: int(each.get("Order", 0)))
    if annotation.get("Type", "").lower() in _ASAP_AREAS and len(points) >= 3:
        name, group = annotation.get("Name", ""), annotation.get("PartOfGroup", "None")
        # ASAP names each one "Annotation 7" until the user does.
        is_named = name.rstrip("0123456789").strip() != "Annotation"
        yield Area(
            polygon(_points(points)), name if is_named else "", "" if group == "None" else group
        )


def _points(elements: Iterable[Element]) -> np.ndarray:
    # Both tools write a decimal comma where the computer's language has one.
    return np.array(
        [[float(each.attrib[axis].replace(",", ".")) for axis in "XY"] for each in elements]
    )
