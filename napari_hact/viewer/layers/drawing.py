"""The overlays that exist, and how each is made from a result.

A `Drawing` is plain data for one layer, so these functions can run in a worker thread.
"""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS, CyclicLabelColormap
from napari.utils.colormaps.standardize_color import transform_color

from napari_hact.analysis.maps import Maps
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.graphs.structure import Graph, TileGrid
from napari_hact.images.grids import RGB, Floats, Indices, resize
from napari_hact.images.region import Region
from napari_hact.review.colouring import (
    HEAT,
    HEAT_OPACITY,
    TISSUE_COLOURS,
    attention_heat,
    evidence_heat,
    lesion_colours,
    nuclear_heat,
    on_tissue,
    pattern_colours,
    type_colours,
)
from napari_hact.viewer.state.placement import grid_to_image, micrometres_to_image, transformed

_GREEN, _YELLOW, _ORANGE = "#00e5a0", "#ffee33", "#ff9500"
_BLUE, _NAVY = "#0057e7", "#002b49"
MIXED_EDGE = "#4d0a00"
TYPE_OPACITY, CLASS_OPACITY, LINE_OPACITY = 0.75, 0.35, 0.9
SCALE_COLOURS = {"fine": "#d1ff00", "middle": "#00b060", "coarse": "#b3001b"}
_MAX_COLOURED, _SPARE_LABELS = 64_000, 1000
"""Together under the 65,535 colours that napari can cycle through."""
_MAX_DOTS = 10_000
_MAX_FLAT_PIXELS = 2_400_000
_MAX_FLAT_LENGTH = 8192
_SMALLEST_LEVEL = 700
MEASURE = "Nucleus measure"
TYPES = "Nucleus types"
CLASSES = "Tissue classes"
SELECTION = "Selected region"


class Toggle(NamedTuple):
    """An overlay that the user can switch on and off: its layer's name, shortcut and tooltip."""

    name: str
    key: str
    tip: str
    label: str = ""
    """The checkbox's text, if that is not the layer's name."""


NORMALISED = Toggle("Normalised", "Alt+9", "The image in standard stain colours.")
EVIDENCE = Toggle("Evidence", "Alt+1", "The superpixels that speak most for the class.")
NUCLEAR_EVIDENCE = Toggle("Nuclear evidence", "Alt+2", "The nuclei that speak most for the class.")
ATTENTION = Toggle("Attention", "Alt+8", "Where MS-RGCN looked, which is not where tumour is.")
SUPERPIXELS = Toggle(
    "Tissue regions",
    "Alt+5",
    "Patches of similar colour, by tissue class. Click one to see its nuclei.",
    label="Superpixels",
)
NUCLEI = Toggle("Nuclei", "Alt+3", "Each nucleus, in the colour of its type.")
ASSIGNMENT = Toggle("Assignment", "Alt+7", "A line from each nucleus to its superpixel.")
CELL_GRAPH = Toggle("Cell graph", "Alt+4", "Each nucleus joined to its nearest neighbours.")
TISSUE_GRAPH = Toggle("Tissue graph", "Alt+6", "Each superpixel joined to those that it touches.")
MULTISCALE_GRAPH = Toggle(
    "Multi-scale graph", "Alt+0", "MS-RGCN's tile under the pointer, and its neighbours."
)
LESION = Toggle("Lesion map", "Alt+M", "Where the model suspects carcinoma.")
PATTERNS = Toggle("Pattern map", "Alt+G", "The Gleason pattern that the model sees in each place.")

# From the bottom layer to the top one.
TOGGLES = (
    NORMALISED,
    EVIDENCE,
    PATTERNS,
    ATTENTION,
    LESION,
    SUPERPIXELS,
    NUCLEI,
    NUCLEAR_EVIDENCE,
    ASSIGNMENT,
    CELL_GRAPH,
    TISSUE_GRAPH,
    MULTISCALE_GRAPH,
)


@dataclass(frozen=True, eq=False)
class Drawing:
    """The data and the style of one napari layer. `to_image` places it on the image."""

    name: str
    toggle: Toggle | None
    kind: str
    data: Any
    to_image: Floats
    style: dict[str, Any]
    opacity: float = 1.0
    is_correctable: bool = False
    is_always_shown: bool = False

    @property
    def is_pyramid(self) -> bool:
        return isinstance(self.data, list)

    @property
    def is_main(self) -> bool:
        """Whether it is the layer that its checkbox stands for, and not dots or a tint on that."""
        return self.toggle is not None and self.name == self.toggle.name


def normalised(region: Region, pixels: RGB) -> list[Drawing]:
    return [_raster(NORMALISED, "image", pixels, region, rgb=True)]


def nuclei(region: Region, found: Segmentation) -> list[Drawing]:
    return _objects(NUCLEI, TYPES, found, region, type_colours(found.types), _GREEN, TYPE_OPACITY)


def measure(
    region: Region, found: Segmentation, values: Floats
) -> tuple[Drawing, tuple[float, float]]:
    """Colour the nuclei by `values`, and return the colour range, which omits the extremes."""
    low, high = np.percentile(np.nan_to_num(values), [2, 98]).tolist()
    shades = 1 + 254 * (np.nan_to_num(values) - low).clip(0, high - low) / (high - low or 1)
    colours = [(0, 0, 0, 0), *AVAILABLE_COLORMAPS["viridis"].colors[1:]]
    pixels = np.pad(shades.round(), (1, 0)).astype(np.uint8)[found.labels]
    return _raster(MEASURE, "image", pixels, region, **_shaded(colours, "measure")), (low, high)


def classed_superpixels(maps: Maps) -> Segmentation | None:
    """The superpixels, with their tissue classes as their types."""
    found = maps.superpixels
    return None if found is None else replace(found, types=maps.tissue_classes)


def superpixels(region: Region, found: Segmentation) -> list[Drawing]:
    *tint, contours = _objects(
        SUPERPIXELS, CLASSES, found, region, TISSUE_COLOURS, _NAVY, CLASS_OPACITY
    )
    # At full strength, the borders within the stroma would hide those between the classes.
    return [*tint, replace(contours, opacity=0.5) if tint else contours]


def cell_graph(maps: Maps) -> list[Drawing]:
    if maps.hierarchy is None or maps.nuclei is None:
        return []
    cells, types = maps.hierarchy.cells, maps.nuclei.types
    colours = _colours(types, type_colours(types), _YELLOW, len(cells))
    return _graph(CELL_GRAPH, cells, maps, colours, width_um=1.2, dot_um=3.6)


def graphs(maps: Maps) -> list[Drawing]:
    if (hierarchy := maps.hierarchy) is None:
        return []
    cells, tissue, classes = hierarchy.cells, hierarchy.tissue, maps.tissue_classes
    owners = hierarchy.assignment[assigned := hierarchy.assignment >= 0]
    links = cells.positions_um[assigned], tissue.positions_um[owners]
    link_colours = _colours(classes, TISSUE_COLOURS, _ORANGE, len(tissue))[owners]
    node_colours = _colours(classes, TISSUE_COLOURS, _BLUE, len(tissue))
    return [
        _lines(ASSIGNMENT, *links, maps.region, link_colours, width_um=0.9),
        *cell_graph(maps),
        *_graph(TISSUE_GRAPH, tissue, maps, node_colours, width_um=1.6, dot_um=11),
    ]


def evidence(maps: Maps, name: str) -> list[Drawing]:
    if maps.nuclei is None or maps.superpixels is None:
        return []
    of_nuclei = nuclear_heat(maps.nuclei.labels, maps.evidence[name].nuclei)
    return [
        _heatmap(EVIDENCE, evidence_heat(maps, name), maps.region),
        _heatmap(NUCLEAR_EVIDENCE, of_nuclei, maps.region, 1.0),
    ]


def lesion(maps: Maps) -> list[Drawing]:
    if maps.lesion is None:
        return []
    style: dict[str, Any] = {"rgb": True, "interpolation2d": "linear"}
    return [_raster(LESION, "image", lesion_colours(maps), maps.region, **style)]


def patterns(maps: Maps) -> list[Drawing]:
    if maps.patterns is None:
        return []
    return [_raster(PATTERNS, "image", pattern_colours(maps), maps.region, rgb=True)]


def attention(maps: Maps) -> list[Drawing]:
    if maps.tiles is None or maps.attention is None:
        return []
    heat = on_tissue(attention_heat(maps.region, maps.tiles, maps.attention), maps)
    return [_heatmap(ATTENTION, heat, maps.region)]


def tile_neighbours(region: Region, tiles: TileGrid, index: int) -> list[Drawing]:
    """At each scale, the square that one tile sees, and its node joined to its neighbours'."""
    places, (senders, receivers) = tiles.graph.positions_um, tiles.graph.both_ways
    centres = places[np.append(index, receivers[senders == index])]
    square = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * tiles.tile_um / 2
    starts, ends = [], []
    for scale in range(len(SCALE_COLOURS)):
        # A tile's scales share one centre, so their nodes are set side by side.
        nodes = centres + (scale - 1) * tiles.tile_um / 6
        rings = np.array([centres[0] + square * 2**scale, *(nodes[:, None] + square / 9)])
        starts += [*rings, nodes[[0] * (len(nodes) - 1)]]
        ends += [*np.roll(rings, 1, axis=1), nodes[1:]]
    lines = np.vstack(starts), np.vstack(ends)
    palette = transform_color([*SCALE_COLOURS.values()])
    colours = palette.repeat(len(lines[0]) // len(palette), axis=0)
    return [_lines(MULTISCALE_GRAPH, *lines, region, colours, width_um=tiles.tile_um / 16)]


def multiscale_graph(maps: Maps) -> list[Drawing]:
    """It begins in the middle of the tissue, and then follows the pointer."""
    if maps.tiles is None:
        return []
    places = maps.tiles.graph.positions_um
    middle = np.linalg.norm(places - places.mean(axis=0), axis=1).argmin()
    return tile_neighbours(maps.region, maps.tiles, int(middle))


def selection(maps: Maps, index: int) -> list[Drawing]:
    """Tint one superpixel in white, and its nuclei in yellow."""
    if maps.nuclei is None or maps.superpixels is None or maps.hierarchy is None:
        return []
    labels, inside = maps.nuclei.labels, maps.superpixels.labels == index + 1
    marks = resize(inside.view(np.uint8), (labels.shape[0], labels.shape[1]))
    marks[np.append(False, maps.hierarchy.assignment == index)[labels]] = 2
    colours = {None: "transparent", 1: "#ffffffa0", 2: _YELLOW}
    return [_raster(SELECTION, "labels", marks, maps.region, colormap=colours)]


def _raster(
    layer: Toggle | str, kind: str, data: Any, region: Region, opacity: float = 1.0, **style: Any
) -> Drawing:
    """A layer that has only a name has no checkbox, and is always shown."""
    name, toggle = (layer, None) if isinstance(layer, str) else (layer.name, layer)
    placed = _levels(data), grid_to_image(region, data.shape)
    return Drawing(name, toggle, kind, *placed, style, opacity, is_always_shown=toggle is None)


def _levels(data: Any) -> Any:
    """Turn a large map into a pyramid, of which napari handles only what is on screen."""
    if data.shape[0] * data.shape[1] <= _MAX_FLAT_PIXELS and max(data.shape) <= _MAX_FLAT_LENGTH:
        return data
    levels = [data]
    while max(levels[-1].shape) > _SMALLEST_LEVEL:
        levels.append(levels[-1][::2, ::2])
    return levels


def _shaded(colours: Any, name: str) -> dict[str, Any]:
    colormap = {"colors": colours, "name": name}
    return {"colormap": colormap, "contrast_limits": (0, 255), "rgb": False}


def _heatmap(toggle: Toggle, heat: Any, region: Region, opacity: float = HEAT_OPACITY) -> Drawing:
    return _raster(toggle, "image", heat, region, opacity, **_shaded(HEAT, "evidence"))


def _numbered(types: Types, key: dict[str, str]) -> Indices:
    """The place of each type in the key, from 1. It is 0 for a type that the key lacks."""
    numbers = np.zeros(len(types.names), np.int64)
    for number, name in enumerate(key, start=1):
        numbers[types.names == name] = number
    return numbers


def _colours(types: Types | None, key: dict[str, str], plain: str, count: int) -> Floats:
    """The colour of each of `count` objects, which is `plain` for one without a type."""
    numbers = np.zeros(count, np.int64) if types is None else _numbered(types, key)
    return transform_color([plain, *key.values()])[numbers]


def _objects(
    toggle: Toggle,
    tint_name: str,
    found: Segmentation,
    region: Region,
    key: dict[str, str],
    plain: str,
    opacity: float,
) -> list[Drawing]:
    """A tint for each type, which shows from afar, and then the contours that can be painted."""
    # napari imports it for its first Labels layer, which would hold up the main thread.
    import_module("pandas")
    types = found.types
    # With a colour for each label in a dictionary, napari takes seconds.
    is_coloured = types is not None and len(types.names) <= _MAX_COLOURED
    own = _colours(types if is_coloured else None, key, plain, 0)
    spare = transform_color(plain).repeat(_SPARE_LABELS, axis=0)
    cycle = CyclicLabelColormap(colors=np.vstack([np.zeros(4), own, spare]))
    contours = _raster(toggle, "labels", found.labels, region, colormap=cycle, contour=1)
    if types is None:
        return [contours]
    pixels = np.pad(_numbered(types, key), (1, 0)).astype(np.uint8)[found.labels]
    colours: dict[int | None, str] = dict(enumerate(key.values(), start=1))
    colours[None] = "transparent"
    tint = _raster(toggle, "labels", pixels, region, opacity, colormap=colours)
    return [replace(tint, name=tint_name), contours]


def _graph(
    toggle: Toggle, graph: Graph, maps: Maps, colours: Floats, width_um: float, dot_um: float
) -> list[Drawing]:
    """An edge has its nodes' colour, or is dark if they differ."""
    region, (first, second) = maps.region, colours[graph.edges]
    is_alike = (first == second).all(axis=1, keepdims=True)
    edge_colours = np.where(is_alike, first, transform_color(MIXED_EDGE))
    starts, ends = graph.positions_um[graph.edges]
    edges = _lines(toggle, starts, ends, region, edge_colours, width_um)
    # Dots take five times as long to show as the lines that meet at them.
    if maps.hierarchy and len(maps.hierarchy.cells) > _MAX_DOTS:
        return [edges]
    points = transformed(micrometres_to_image(region), graph.positions_um)
    style: dict[str, Any] = {"size": dot_um / region.mpp, "border_width": 0.12}
    is_pale = colours[:, 1:2] > 0.9
    rims = np.where(is_pale, transform_color(_NAVY), transform_color("white"))
    style |= {"face_color": colours, "border_color": rims} if len(colours) else {}
    return [edges, Drawing(f"{toggle.name} nodes", toggle, "points", points, np.eye(3), style)]


def _lines(
    toggle: Toggle,
    starts_um: Floats,
    ends_um: Floats,
    region: Region,
    colours: Floats,
    width_um: float,
) -> Drawing:
    starts, ends = (transformed(micrometres_to_image(region), um) for um in (starts_um, ends_um))
    style: dict[str, Any] = {"edge_width": width_um / region.mpp, "vector_style": "line"}
    style |= {"edge_color": colours} if len(colours) else {}
    vectors = np.stack([starts, ends - starts], axis=1)
    return Drawing(toggle.name, toggle, "vectors", vectors, np.eye(3), style, LINE_OPACITY)
