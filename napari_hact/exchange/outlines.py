"""Reading the outlines that other tools save, in full-resolution (x, y) pixels."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from shapely import affinity
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from napari_hact.exchange.geojson_outlines import geojson_areas
from napari_hact.exchange.xml_outlines import xml_areas
from napari_hact.images.picture import Picture
from napari_hact.runtime.errors import InputError

OUTLINE_SUFFIXES = ".geojson", ".json", ".xml"
MAX_OUTLINES = 10_000
_MAX_BYTES = 100_000_000
_FAULTS = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    SyntaxError,
    OverflowError,
)


class Outline(NamedTuple):
    name: str
    """Its number in the file, and any name that it has."""
    geometry: BaseGeometry | None
    """None stands for the whole image."""
    label: str = ""
    """Its name, or else its class or group."""
    includes_margin: bool = False
    """Whether it counts from the corner of the file, and not that of the scanned area."""

    def on(self, picture: Picture) -> BaseGeometry | None:
        if not self.includes_margin:
            return self.geometry
        return affinity.translate(self.geometry, -picture.offset[0], -picture.offset[1])


def read_outlines(path: Path) -> list[Outline]:
    """Return the areas in a GeoJSON, Aperio XML or ASAP XML file, whatever its ending."""
    kind = "outlines"
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES:,} bytes")
        content = path.read_bytes()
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
    return [
        Outline(f"{number} {name}".strip(), geometry, name or group, is_xml)
        for number, (geometry, name, group) in enumerate(areas, start=1)
    ]
