"""Graphs with their features as tensors, which is how the networks take them."""

import numpy as np
import torch

from napari_hact.graphs.multiscale import TileGrid
from napari_hact.graphs.structure import Hierarchy
from napari_hact.images.grids import Floats
from napari_hact.runtime.torch_libraries import HeteroData
from napari_hact.spec.encoders import N_SCALES

CELL_EDGES = "cell", "near", "cell"
TISSUE_EDGES = "tissue", "touches", "tissue"
ASSIGNMENT = "cell", "in", "tissue"
NEIGHBOUR_EDGES = "tile", "beside", "tile"
SCALE_EDGES = "tile", "within", "tile"


def hact_graph(hierarchy: Hierarchy, cells: torch.Tensor, tissue: torch.Tensor) -> HeteroData:
    graph = HeteroData()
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


def tile_graph(grid: TileGrid, features: torch.Tensor) -> HeteroData:
    graph = HeteroData()
    graph["tile"].x = features.flatten(0, 1)
    graph["tile"].pos = features.new_tensor(grid.graph.positions_um.repeat(N_SCALES, axis=0))
    relations = {NEIGHBOUR_EDGES: grid.neighbour_edges(), SCALE_EDGES: grid.scale_edges()}
    for kind, (edges, relation) in relations.items():
        graph[kind].edge_index = torch.from_numpy(edges)
        graph[kind].edge_type = torch.from_numpy(relation)
    return graph.to(features.device)


def mean_feature(graph: HeteroData) -> torch.Tensor:
    """Of a graph with dense features: the deepest map's mean over the tissue and the scales."""
    if "tile" in graph.node_types:
        return graph["tile"].x.float().mean(dim=0)
    x, areas = graph["tissue"].x.float(), graph["tissue"].area_um2
    return (areas @ x / areas.sum()).unflatten(0, (N_SCALES, -1)).mean(dim=0)


def places_um(graph: HeteroData) -> Floats:
    """The position of each superpixel, or of each tile."""
    positions = graph["tile"].pos[::N_SCALES] if "tile" in graph.node_types else graph["tissue"].pos
    return positions.cpu().numpy()
