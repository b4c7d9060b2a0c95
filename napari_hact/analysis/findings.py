"""What can be drawn of a region's analyses, and how it is packed into a review."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from napari_hact.analysis.array_checks import check_findings, check_place
from napari_hact.analysis.packing import Arrays, Packed, as_jpeg, from_jpeg, intact, pack, unpack
from napari_hact.entities.concepts import concepts, texture_measures
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.graphs.multiscale import TileGrid
from napari_hact.graphs.structure import Graph, LinkedGraphs
from napari_hact.images.grids import RGB, Floats
from napari_hact.images.region import Region
from napari_hact.models.evidence import Evidence

if TYPE_CHECKING:
    from napari_hact.analysis.result import Analysis

PLACES = 6
PLACE_UM = 80.0
_PREVIEW_SIDE = 2400
_PREVIEW_MPP = 0.7


@dataclass(frozen=True, eq=False)
class Findings:
    region: Region
    """Its pixels are a preview."""
    normalised: RGB | None = None
    nuclei: Segmentation | None = None
    regions: Segmentation | None = None
    graphs: LinkedGraphs | None = None
    evidence: dict[str, Evidence] = field(default_factory=dict)
    tiles: TileGrid | None = None
    attention: Floats | None = None
    texture: Floats | None = None
    """Of each nucleus, measured before `normalised` was compressed."""

    @cached_property
    def concepts(self) -> dict[str, Floats]:
        if self.nuclei is None or self.texture is None:
            return {}
        return concepts(self.nuclei, self.texture)

    def decisive_places(self, name: str) -> list[Floats]:
        """The (y, x) micrometres of the regions with the most evidence for a class, spread out."""
        if self.graphs is None:
            return []
        heat, positions = self.evidence[name].regions.copy(), self.graphs.tissue.positions_um
        places: list[Floats] = []
        while len(places) < PLACES and heat.max() > 0:
            places.append(positions[heat.argmax()])
            heat[np.hypot(*(positions - places[-1]).T) < PLACE_UM] = 0
        return places

    def with_part(self, packed: Packed) -> Findings:
        """Add what one model found."""
        arrays, size_um = unpack(packed), self.region.size_um
        check_findings(arrays, None if self.nuclei is None else self.nuclei.labels)
        found: dict[str, Any] = {
            name: Segmentation(arrays[name], size_um)
            for name in ("nuclei", "regions")
            if name in arrays
        }
        if "types" in arrays:
            types = Types(arrays["types"], arrays["type_confidence"])
            found["nuclei"] = replace(found["nuclei"], types=types)
        if "texture" in arrays:
            found["texture"] = arrays["texture"]
        if "normalised" in arrays:
            found["normalised"] = from_jpeg(arrays["normalised"])
        if "assignment" in arrays:
            graphs = _graph(arrays, "cell"), _graph(arrays, "tissue")
            found["graphs"] = LinkedGraphs(*graphs, arrays["assignment"])
            evidence = map(Evidence, arrays["cell_evidence"], arrays["tissue_evidence"])
            found["evidence"] = dict(zip(arrays["explained"].tolist(), evidence, strict=True))
        if "attention" in arrays:
            found["tiles"] = TileGrid(
                arrays["tiles"], _graph(arrays, "tile"), float(arrays["tile_um"])
            )
            found["attention"] = arrays["attention"]
        extended = replace(self, **found)
        if "nuclei" not in found and "concepts" in vars(self):
            vars(extended)["concepts"] = self.concepts  # They take long to measure again.
        return extended


def pack_findings(analysis: Analysis, first: Analysis | None = None) -> Packed:
    """A second opinion leaves out what the `first` one holds."""
    arrays: Arrays = {}
    if analysis.normalised and first is None:
        arrays["normalised"] = as_jpeg(analysis.normalised.pixels)
    needs_nuclei = first is None or (analysis.hierarchy and analysis.nuclei is not first.nuclei)
    if analysis.nuclei is not None and analysis.normalised and needs_nuclei:
        arrays["nuclei"] = analysis.nuclei.labels
        arrays["texture"] = texture_measures(analysis.nuclei, analysis.normalised.pixels)
        if types := analysis.nuclei.types:
            arrays |= {"types": types.names, "type_confidence": types.confidence}
    if analysis.regions is not None and (graphs := analysis.hierarchy):
        arrays |= _graph_arrays(graphs.cells, "cell") | _graph_arrays(graphs.tissue, "tissue")
        arrays |= {
            "regions": analysis.regions.labels,
            "assignment": graphs.assignment,
            "explained": np.array(list(analysis.evidence)),
            "cell_evidence": np.array([each.nuclei for each in analysis.evidence.values()]),
            "tissue_evidence": np.array([each.regions for each in analysis.evidence.values()]),
        }
    if (tiles := analysis.tiles) and analysis.attention is not None:
        arrays |= _graph_arrays(tiles.graph, "tile")
        arrays |= {"tiles": tiles.labels, "tile_um": np.array(tiles.tile_um)}
        arrays["attention"] = analysis.attention
    return pack(arrays)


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
    check_place(arrays := unpack(packed))
    size_um, origin, shape = (
        tuple(arrays[name].tolist()) for name in ("size_um", "origin", "shape")
    )
    outline = shapely.from_wkb(arrays["outline"].tobytes()) if "outline" in arrays else None
    return Region(from_jpeg(arrays["preview"]), size_um, origin, outline, shape)


def _graph_arrays(graph: Graph, name: str) -> Arrays:
    return {f"{name}_positions": graph.positions_um, f"{name}_edges": graph.edges}


def _graph(arrays: Arrays, name: str) -> Graph:
    return Graph(arrays[f"{name}_positions"], arrays[f"{name}_edges"])
