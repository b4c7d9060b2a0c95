"""The overlays that exist, and how each is made from a result.

A `Drawing` is plain data for one layer, so these functions can run in a worker thread.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS
from napari.utils.colormaps.standardize_color import transform_color

from napari_hact.analysis.maps import Maps
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.structure import Graph, LinkedGraphs, TileGrid
from napari_hact.images.grids import RGB, Floats, resize
from napari_hact.images.region import Region
from napari_hact.review.colouring import (
    HEAT,
    HEAT_OPACITY,
    attention_heat,
    ranked_heat,
    type_colours,
)
from napari_hact.viewer.state.placement import grid_to_image, micrometres_to_image, transformed

_GREEN, _YELLOW, _ORANGE = "#00e5a0", "#ffee33", "#ff9500"
_BLUE, _SKY, _NAVY = "#0057e7", "#40d8ff", "#002b49"
_MAX_DOTS = 10_000
_MAX_FLAT_PIXELS = 2_400_000
_MAX_FLAT_LENGTH = 8192
_SMALLEST_LEVEL = 700
MEASURE = "Nucleus measure"
TYPES = "Nucleus types"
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
    "Patches of similar colour, in the layer Tissue regions. Click one to see its nuclei.",
    label="Superpixels",
)
NUCLEI = Toggle("Nuclei", "Alt+3", "The contour of each nucleus.")
ASSIGNMENT = Toggle("Assignment", "Alt+7", "A line from each nucleus to its superpixel.")
CELL_GRAPH = Toggle("Cell graph", "Alt+4", "Each nucleus joined to its nearest neighbours.")
TISSUE_GRAPH = Toggle("Tissue graph", "Alt+6", "Each superpixel joined to those that it touches.")
MULTISCALE_GRAPH = Toggle("Multi-scale graph", "Alt+0", "MS-RGCN's tiles at three magnifications.")

# From the bottom layer to the top one.
TOGGLES = (
    NORMALISED,
    EVIDENCE,
    ATTENTION,
    NUCLEAR_EVIDENCE,
    SUPERPIXELS,
    NUCLEI,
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


def normalised(region: Region, pixels: RGB) -> list[Drawing]:
    return [_raster(NORMALISED, "image", pixels, region, rgb=True)]


def nuclei(region: Region, found: Segmentation) -> list[Drawing]:
    return [_contours(NUCLEI, found, region, _GREEN)]


def measure(
    region: Region, found: Segmentation, values: Floats
) -> tuple[Drawing, tuple[float, float]]:
    """Colour the nuclei by `values`, and return the colour range, which omits the extremes."""
    low, high = np.percentile(np.nan_to_num(values), [2, 98]).tolist()
    shades = 1 + 254 * (np.nan_to_num(values) - low).clip(0, high - low) / (high - low or 1)
    colours = [(0, 0, 0, 0), *AVAILABLE_COLORMAPS["viridis"].colors[1:]]
    pixels = np.append(0, shades).astype(np.uint8)[found.labels]
    return _raster(MEASURE, "image", pixels, region, **_shaded(colours, "measure")), (low, high)


def types(region: Region, found: Segmentation) -> list[Drawing]:
    if found.types is None:
        return []
    colours: dict[int | None, str] = dict(enumerate(type_colours(found.types).values(), start=1))
    numbers = np.append(0, 1 + np.unique(found.types.names, return_inverse=True)[1])
    pixels = numbers.astype(np.uint8)[found.labels]
    return [_raster(TYPES, "labels", pixels, region, 0.8, colormap={None: "transparent"} | colours)]


def superpixels(region: Region, found: Segmentation) -> list[Drawing]:
    return [_contours(SUPERPIXELS, found, region, _NAVY)]


def graphs(region: Region, hierarchy: LinkedGraphs) -> list[Drawing]:
    cells, tissue, assigned = hierarchy.cells, hierarchy.tissue, hierarchy.assignment >= 0
    links = cells.positions_um[assigned], tissue.positions_um[hierarchy.assignment[assigned]]
    drawings = [
        _lines(ASSIGNMENT, *links, region, _ORANGE, width_um=0.6),
        *_graph(CELL_GRAPH, cells, region, _YELLOW, width_um=0.9),
        *_graph(TISSUE_GRAPH, tissue, region, _BLUE, width_um=1.6),
    ]
    # Dots take five times as long to show as the lines that meet at them.
    return [each for each in drawings if each.kind != "points" or len(cells) <= _MAX_DOTS]


def evidence(maps: Maps, name: str) -> list[Drawing]:
    region, values = maps.region, maps.evidence[name]
    if maps.nuclei is None or maps.superpixels is None:
        return []
    return [
        _heatmap(EVIDENCE, ranked_heat(maps.superpixels.labels, values.regions), region),
        _heatmap(NUCLEAR_EVIDENCE, ranked_heat(maps.nuclei.labels, values.nuclei), region, 1.0),
    ]


def multiscale(region: Region, tiles: TileGrid, attention: Floats) -> list[Drawing]:
    # A tile's three magnifications share one place, so they are fanned out around it.
    fan = np.array([(-1.0, 0.2), (0.9, -1.0), (0.3, 1.0)]) * tiles.tile_um / 8
    places = (tiles.graph.positions_um[:, None] + fan).reshape(-1, 2)
    (beside, scale), (within, _) = tiles.neighbour_edges(), tiles.scale_edges()
    edges = np.hstack([beside, within])
    palette = transform_color([_YELLOW, _SKY, _BLUE, _NAVY])
    colours = palette[np.append(scale, np.full(within.shape[1], 3))][edges[0] < edges[1]]
    starts, ends = places[edges[:, edges[0] < edges[1]]]
    return [
        _heatmap(ATTENTION, attention_heat(region, tiles, attention), region),
        _lines(MULTISCALE_GRAPH, starts, ends, region, colours, width_um=1.6),
    ]


def selection(maps: Maps, index: int) -> list[Drawing]:
    """Tint one superpixel in blue, and its nuclei in yellow."""
    if maps.nuclei is None or maps.superpixels is None or maps.hierarchy is None:
        return []
    labels, inside = maps.nuclei.labels, maps.superpixels.labels == index + 1
    marks = resize(inside.view(np.uint8), (labels.shape[0], labels.shape[1]))
    marks[np.append(False, maps.hierarchy.assignment == index)[labels]] = 2
    colours = {None: "transparent", 1: f"{_SKY}80", 2: _YELLOW}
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


def _contours(toggle: Toggle, found: Segmentation, region: Region, colour: str) -> Drawing:
    style: dict[str, Any] = {"colormap": ["transparent", colour], "contour": 1}
    return _raster(toggle, "labels", found.labels.copy(), region, **style)


def _graph(
    toggle: Toggle, graph: Graph, region: Region, colour: str, width_um: float
) -> list[Drawing]:
    points = transformed(micrometres_to_image(region), graph.positions_um)
    style = {"face_color": colour, "border_width": 0, "size": 3.5 * width_um / region.mpp}
    starts, ends = graph.positions_um[graph.edges]
    nodes = Drawing(f"{toggle.name} nodes", toggle, "points", points, np.eye(3), style)
    return [_lines(toggle, starts, ends, region, colour, width_um), nodes]


def _lines(
    toggle: Toggle, starts_um: Floats, ends_um: Floats, region: Region, colour: Any, width_um: float
) -> Drawing:
    starts, ends = (transformed(micrometres_to_image(region), um) for um in (starts_um, ends_um))
    style = {"edge_color": colour, "edge_width": width_um / region.mpp, "vector_style": "line"}
    vectors = np.stack([starts, ends - starts], axis=1)
    return Drawing(toggle.name, toggle, "vectors", vectors, np.eye(3), style, opacity=0.9)
