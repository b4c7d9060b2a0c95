"""Maps as a review stores them. It may come from anybody, so each map is checked when read."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_hact.analysis.maps import Maps
from napari_hact.entities.concepts import TEXTURE
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.graphs.structure import Graph, LinkedGraphs, TileGrid
from napari_hact.images.grids import Floats, Labels
from napari_hact.images.limits import MAX_COORDINATE
from napari_hact.images.region import Region
from napari_hact.models.evidence import Evidence
from napari_hact.review.packing import Arrays, Packed, as_jpeg, from_jpeg, intact, pack, unpack
from napari_hact.spec.architectures import PATTERNS
from napari_hact.spec.preprocessing import TISSUE_CLASSES

_PREVIEW_SIDE = 2400
_PREVIEW_MPP = 0.7


class _Form(NamedTuple):
    """How one map is stored."""

    key: str
    """The name of an array that is there whenever the map is."""
    write: Callable[[Any], Arrays]
    read: Callable[[Arrays, Maps], Any]
    """It also gets the maps that were read before it."""


def _segmentation(key: str) -> _Form:
    def write(found: Segmentation) -> Arrays:
        types = zip(("types", "type_confidence"), found.types or (), strict=False)
        return {key: found.labels, **dict(types)}

    def read(arrays: Arrays, maps: Maps) -> Segmentation:
        count, types = _count(arrays[key]), None
        if key == "nuclei" and "types" in arrays:
            names = _checked(arrays, "types", "U", count)
            types = Types(names, _checked(arrays, "type_confidence", "f", count))
        return Segmentation(arrays[key], maps.region.size_um, types=types)

    return _Form(key, write, read)


def _read_normalised(arrays: Arrays, maps: Maps) -> Region:
    return replace(maps.region, pixels=from_jpeg(arrays["normalised"]), source_shape=None)


def _read_texture(arrays: Arrays, maps: Maps) -> Floats:
    if maps.normalised is None:
        raise ValueError("it lacks the image that its nuclei were found in")
    return _checked(arrays, "texture", "f", _size(maps.nuclei), len(TEXTURE))


def _read_lesion(arrays: Arrays, _: Maps) -> Floats:
    lesion = _checked(arrays, "lesion", "f", None, None, within=(0, 1.001))
    if not lesion.size:
        raise ValueError("the lesion map has no size")
    return lesion


def _write_classes(classes: Types) -> Arrays:
    return {"classes": classes.names, "class_confidence": classes.confidence}


def _read_classes(arrays: Arrays, maps: Maps) -> Types:
    names = _checked(arrays, "classes", "U", _size(maps.superpixels))
    if not np.isin(names, [*TISSUE_CLASSES]).all():
        raise ValueError("a tissue class is unknown")
    return Types(names, _checked(arrays, "class_confidence", "f", len(names)))


def _write_hierarchy(graphs: LinkedGraphs) -> Arrays:
    arrays = _write_graph(graphs.cells, "cell") | _write_graph(graphs.tissue, "tissue")
    return arrays | {"assignment": graphs.assignment}


def _read_hierarchy(arrays: Arrays, maps: Maps) -> LinkedGraphs:
    cells, tissue = _size(maps.nuclei), _size(maps.superpixels)
    assignment = _checked(arrays, "assignment", "i", cells, within=(-1, tissue))
    graphs = _read_graph(arrays, "cell", cells), _read_graph(arrays, "tissue", tissue)
    return LinkedGraphs(*graphs, assignment)


def _write_evidence(evidence: dict[str, Evidence]) -> Arrays:
    return {
        "explained": np.array(list(evidence)),
        "cell_evidence": np.array([each.nuclei for each in evidence.values()]),
        "tissue_evidence": np.array([each.regions for each in evidence.values()]),
    }


def _read_evidence(arrays: Arrays, maps: Maps) -> dict[str, Evidence]:
    classes = _checked(arrays, "explained", "U", None).tolist()
    cells = _checked(arrays, "cell_evidence", "f", len(classes), _size(maps.nuclei))
    tissue = _checked(arrays, "tissue_evidence", "f", len(classes), _size(maps.superpixels))
    return dict(zip(classes, map(Evidence, cells, tissue), strict=True))


def _write_tiles(tiles: TileGrid) -> Arrays:
    arrays = {"tiles": tiles.labels, "tile_um": np.array(tiles.tile_um)}
    return arrays | _write_graph(tiles.graph, "tile")


def _read_tiles(arrays: Arrays, _: Maps) -> TileGrid:
    graph = _read_graph(arrays, "tile", _count(arrays["tiles"]))
    tile_um = _checked(arrays, "tile_um", "fi", within=(1, 10_000))
    return TileGrid(arrays["tiles"], graph, float(tile_um))


def _read_patterns(arrays: Arrays, maps: Maps) -> Floats:
    if maps.tiles is None:
        raise ValueError("the pattern map lacks its tiles")
    shape = len(maps.tiles.graph), len(PATTERNS)
    return _checked(arrays, "patterns", "f", *shape, within=(0, 1.001))


# A row for each field of `Maps`. Maps with the same key are stored together, or not at all.
_FORMS = {
    "normalised": _Form(
        "normalised", lambda image: {"normalised": as_jpeg(image.pixels)}, _read_normalised
    ),
    "nuclei": _segmentation("nuclei"),
    "texture": _Form("nuclei", lambda texture: {"texture": texture}, _read_texture),
    "lesion": _Form("lesion", lambda lesion: {"lesion": lesion}, _read_lesion),
    "superpixels": _segmentation("regions"),
    "tissue_classes": _Form("classes", _write_classes, _read_classes),
    "hierarchy": _Form("regions", _write_hierarchy, _read_hierarchy),
    "evidence": _Form("regions", _write_evidence, _read_evidence),
    "tiles": _Form("attention", _write_tiles, _read_tiles),
    "attention": _Form(
        "attention",
        lambda attention: {"attention": attention},
        lambda arrays, _: _checked(arrays, "attention", "f", len(arrays["tile_positions"])),
    ),
    "patterns": _Form("patterns", lambda patterns: {"patterns": patterns}, _read_patterns),
}


def pack_maps(made: Mapping[str, Any]) -> Packed:
    return pack({k: v for name, each in made.items() for k, v in _FORMS[name].write(each).items()})


def unpack_maps(packed: Packed, earlier: Maps) -> dict[str, Any]:
    """A second opinion's maps may rest on the `earlier` ones."""
    arrays, made = unpack(packed), dict[str, Any]()
    for name, form in _FORMS.items():
        if form.key in arrays:
            made[name] = form.read(arrays, replace(earlier, **made))
    return made


def preview_mpp(size_um: tuple[float, float]) -> float:
    return max(_PREVIEW_MPP, max(size_um) / _PREVIEW_SIDE)


def pack_place(region: Region) -> Packed:
    arrays = {
        "preview": as_jpeg(region.at(preview_mpp(region.size_um))),
        "size_um": np.array(region.size_um),
        "origin": np.array(region.origin),
        "shape": np.array(region.shape),
    }
    if region.outline is not None:
        arrays["outline"] = np.frombuffer(region.outline.wkb, np.uint8)
    return pack(arrays)


@intact()
def unpack_place(packed: Packed) -> Region:
    arrays = unpack(packed)
    size_um, origin, shape = (
        tuple(_checked(arrays, name, kinds, 2).tolist())
        for name, kinds in (("size_um", "fi"), ("origin", "i"), ("shape", "i"))
    )
    if min(*size_um, *shape) <= 0:
        raise ValueError("it has no size")
    outline = shapely.from_wkb(arrays["outline"].tobytes()) if "outline" in arrays else None
    return Region(from_jpeg(arrays["preview"]), size_um, origin, outline, shape)


def _write_graph(graph: Graph, name: str) -> Arrays:
    return {f"{name}_positions": graph.positions_um, f"{name}_edges": graph.edges}


def _read_graph(arrays: Arrays, name: str, count: int) -> Graph:
    edges = _checked(arrays, f"{name}_edges", "i", 2, None, within=(0, count))
    return Graph(_checked(arrays, f"{name}_positions", "f", count, 2), edges)


def _size(found: Segmentation | None) -> int:
    if found is None:
        raise ValueError("it lacks its labels")
    return len(found)


def _count(labels: Labels) -> int:
    """A high number would claim memory for every object below it."""
    _checked({"labels": labels}, "labels", "i", None, None, within=(0, labels.size + 1))
    return int(labels.max())


def _checked(
    arrays: Arrays,
    name: str,
    kinds: str,
    *shape: int | None,
    within: tuple[float, float] = (-MAX_COORDINATE, MAX_COORDINATE),
) -> NDArray[Any]:
    """The array, if its dtype is of these `kinds` and it has this shape. None is any length."""
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not (fits and array.dtype.kind in kinds):
        raise ValueError(f"{name} has the wrong form")
    if kinds != "U" and array.size and not within[0] <= array.min() <= array.max() < within[1]:
        raise ValueError("a value is out of range")
    return array
