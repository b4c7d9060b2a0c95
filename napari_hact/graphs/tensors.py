"""Graphs with their features as tensors, which is how the networks take them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_hact.graphs.composition import nuclear_share
from napari_hact.graphs.structure import Hierarchy, TileGrid
from napari_hact.images.grids import Floats
from napari_hact.spec.architectures import CompositionSettings
from napari_hact.spec.encoders import N_SCALES

CELL_EDGES = "cell", "near", "cell"
TISSUE_EDGES = "tissue", "touches", "tissue"
ASSIGNMENT = "cell", "in", "tissue"
NEIGHBOUR_EDGES = "tile", "beside", "tile"
SCALE_EDGES = "tile", "within", "tile"

# Or a region without nuclei would have no weight at all.
_LEAST_SHARE = 0.01


class Store(dict[str, Tensor]):
    """The tensors of one kind of node or edge, which are also its attributes."""

    def __getattr__(self, name: str) -> Tensor:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Tensor) -> None:
        self[name] = value


class GraphTensors(dict[str | tuple[str, str, str], Store]):
    """What the networks need of PyTorch Geometric's `HeteroData`, which can stand in for it."""

    def __missing__(self, kind: str | tuple[str, str, str]) -> Store:
        return self.setdefault(kind, Store())

    @property
    def node_types(self) -> list[str]:
        return [kind for kind in self if isinstance(kind, str)]

    @classmethod
    def of(cls, graph: Any) -> "GraphTensors":
        """A shallow copy of one of these, or of a `HeteroData`."""
        kinds = graph if isinstance(graph, cls) else (*graph.node_types, *graph.edge_types)
        return cls({kind: Store(graph[kind]) for kind in kinds})

    def to(self, device: torch.device) -> "GraphTensors":
        return GraphTensors(
            {kind: Store({k: v.to(device) for k, v in own.items()}) for kind, own in self.items()}
        )

    def as_hetero_data(self) -> Any:
        from napari_hact.runtime.torch_libraries import HeteroData

        return HeteroData(self)


def n_graphs(graph: GraphTensors) -> int:
    """More than one in a batch."""
    return getattr(graph, "num_graphs", 1)


def hact_graph(hierarchy: Hierarchy, cells: torch.Tensor, tissue: torch.Tensor) -> GraphTensors:
    graph = GraphTensors()
    graph["cell"].x, graph["tissue"].x = cells, tissue
    graph["cell"].pos = cells.new_tensor(hierarchy.cells.positions_um)
    graph["tissue"].pos = cells.new_tensor(hierarchy.tissue.positions_um)
    graph["tissue"].area_um2 = cells.new_tensor(hierarchy.superpixel_areas_um2)
    graph[CELL_EDGES].edge_index = torch.from_numpy(hierarchy.cell_messages)
    graph[TISSUE_EDGES].edge_index = torch.from_numpy(hierarchy.tissue.both_ways)
    assigned = np.flatnonzero(hierarchy.assignment >= 0)
    links = np.stack([assigned, hierarchy.assignment[assigned]])
    graph[ASSIGNMENT].edge_index = torch.from_numpy(links)
    return graph.to(cells.device)


def tile_graph(grid: TileGrid, features: Tensor, composition: Tensor | None = None) -> GraphTensors:
    graph = GraphTensors()
    graph["tile"].x = features.flatten(0, 1)
    graph["tile"].pos = features.new_tensor(grid.graph.positions_um.repeat(N_SCALES, axis=0))
    if composition is not None:
        with_composition(graph, tile=composition.repeat_interleave(N_SCALES, dim=0))
    relations = {NEIGHBOUR_EDGES: grid.neighbour_edges(), SCALE_EDGES: grid.scale_edges()}
    for kind, (edges, relation) in relations.items():
        graph[kind].edge_index = torch.from_numpy(edges)
        graph[kind].edge_type = torch.from_numpy(relation)
    return graph.to(features.device)


def with_composition(graph: GraphTensors, **compositions: Tensor) -> GraphTensors:
    """Add it to each kind of node. It stands beside `x`, which training disturbs and compresses."""
    for kind, each in compositions.items():
        graph[kind].composition = each.to(graph[kind].x)
    return graph


def node_inputs(nodes: Any, settings: CompositionSettings) -> Tensor:
    return torch.hstack([nodes.x, nodes.composition]) if settings.composition else nodes.x


def node_weights(nodes: Any, settings: CompositionSettings) -> Tensor:
    """How much each superpixel or tile counts for in the region."""
    weights = nodes.area_um2 if "area_um2" in nodes else torch.ones_like(nodes.x[:, 0]).float()
    if settings.nuclear_weights:
        return weights * (nuclear_share(nodes.composition) + _LEAST_SHARE)
    return weights


def mean_feature(graph: GraphTensors, settings: CompositionSettings) -> Tensor:
    """Of a graph with dense features: the deepest map's mean over the tissue and the scales."""
    nodes = graph["tile" if "tile" in graph.node_types else "tissue"]
    weights = node_weights(nodes, settings)
    mean = weights @ nodes.x.float() / weights.sum()
    return mean if "tile" in graph.node_types else mean.unflatten(0, (N_SCALES, -1)).mean(dim=0)


def places_um(graph: GraphTensors) -> Floats:
    """The position of each superpixel, or of each tile."""
    positions = graph["tile"].pos[::N_SCALES] if "tile" in graph.node_types else graph["tissue"].pos
    return positions.cpu().numpy()
