"""Graphs with features, as the networks take them."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch_geometric.data import HeteroData

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.multiscale import N_SCALES, TileGrid
from napari_hact.graphs.pooling import ORIENTATIONS, Views, encode, pool
from napari_hact.graphs.structure import Footprints, Graph, Hierarchy
from napari_hact.images.grids import Floats, Indices
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.runtime.settings import Settings

CELL_EDGES = "cell", "near", "cell"
TISSUE_EDGES = "tissue", "touches", "tissue"
ASSIGNMENT = "cell", "in", "tissue"
NEIGHBOUR_EDGES = "tile", "beside", "tile"
SCALE_EDGES = "tile", "within", "tile"

Pyramid = Sequence[Sequence[Views]]
"""The views of a region at each scale, finest first."""


class Scale(Settings):
    mpp: float = Field(ge=0.25, le=16)
    views: int = Field(ge=1, le=8)
    """How many turned and mirrored copies are encoded and averaged."""


class FeatureSettings(Settings):
    scales: tuple[Scale, Scale, Scale] = (
        Scale(mpp=1.2, views=4),
        Scale(mpp=2, views=8),
        Scale(mpp=3.2, views=8),
    )


def build_pyramid(
    image: Region, encoder: Encoder, settings: FeatureSettings, progress: Progress = silent
) -> Pyramid:
    return [
        encode(
            image.at(scale.mpp),
            image.size_um,
            encoder,
            ORIENTATIONS[: scale.views],
            progress=part(progress, done / N_SCALES, (done + 1) / N_SCALES),
        )
        for done, scale in enumerate(settings.scales)
    ]


def hact_graph(hierarchy: Hierarchy, pyramid: Pyramid) -> HeteroData:
    """Nuclei get the finest map and their shape; regions get the deepest map of every scale."""
    if not hierarchy.tissue:
        raise InputError("The labels give no tissue region within the outline.")
    cells = hierarchy.cells
    at_centroids = Footprints(cells.positions_um, np.arange(len(cells)), len(cells))
    looks = pool(pyramid[0], 0, at_centroids)
    graph = HeteroData()
    graph["cell"].x = torch.hstack([looks, looks.new_tensor(hierarchy.cell_shapes)])
    graph["cell"].pos = looks.new_tensor(cells.positions_um)
    graph["tissue"].x = torch.hstack([pool(v, -1, hierarchy.region_footprints) for v in pyramid])
    graph["tissue"].pos = looks.new_tensor(hierarchy.tissue.positions_um)
    graph["tissue"].area_um2 = looks.new_tensor(hierarchy.region_areas_um2)
    graph[CELL_EDGES].edge_index = torch.from_numpy(_both_ways(cells))
    graph[TISSUE_EDGES].edge_index = torch.from_numpy(_both_ways(hierarchy.tissue))
    assigned = np.flatnonzero(hierarchy.assignment >= 0)
    links = np.stack([assigned, hierarchy.assignment[assigned]])
    graph[ASSIGNMENT].edge_index = torch.from_numpy(links)
    return graph.to(looks.device)


def multiscale_graph(grid: TileGrid, pyramid: Pyramid) -> HeteroData:
    return tile_graph(grid, tile_features(grid, pyramid))


def tile_features(grid: TileGrid, pyramid: Pyramid) -> torch.Tensor:
    """By tile, scale and channel."""
    features = [pool(views, -1, grid.footprints(scale)) for scale, views in enumerate(pyramid)]
    return torch.stack(features, dim=1)


def tile_graph(grid: TileGrid, features: torch.Tensor) -> HeteroData:
    graph = HeteroData()
    graph["tile"].x = features.flatten(0, 1)
    graph["tile"].pos = features.new_tensor(grid.graph.positions_um.repeat(N_SCALES, axis=0))
    relations = {NEIGHBOUR_EDGES: grid.neighbour_edges(), SCALE_EDGES: grid.scale_edges()}
    for kind, (edges, relation) in relations.items():
        graph[kind].edge_index = torch.from_numpy(edges)
        graph[kind].edge_type = torch.from_numpy(relation)
    return graph.to(features.device)


def places_um(graph: HeteroData) -> Floats:
    """The position of each tissue region, or of each tile."""
    positions = graph["tile"].pos[::N_SCALES] if "tile" in graph.node_types else graph["tissue"].pos
    return positions.cpu().numpy()


def _both_ways(graph: Graph) -> Indices:
    return np.hstack([graph.edges, graph.edges[::-1]])
