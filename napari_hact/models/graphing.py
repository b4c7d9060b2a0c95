"""The graph that each architecture reads."""

from collections.abc import Callable, Hashable

import numpy as np
from torch_geometric.data import HeteroData

from napari_hact.graphs.features import hact_graph, tile_graph
from napari_hact.graphs.multiscale import TileGrid, build_tile_grid
from napari_hact.graphs.nodes import Material, node_features, tile_features
from napari_hact.graphs.structure import Hierarchy
from napari_hact.images.grids import Floats, Mask, SizeUm
from napari_hact.models.card import Architecture
from napari_hact.models.tile_networks import TileSettings
from napari_hact.runtime.progress import Progress, silent


def graph_for(
    architecture: Architecture,
    material: Material,
    tissue: Mask,
    hierarchy: Callable[[], Hierarchy],
    progress: Progress = silent,
) -> HeteroData:
    if architecture.kind == "hact":
        features = node_features(architecture.features, hierarchy(), material, progress)
        return hact_graph(hierarchy(), *features)
    grid = grid_for(architecture, tissue, material.image.size_um)
    return tile_graph(grid, tile_features(architecture.features, grid, material, progress))


def grid_for(architecture: TileSettings, tissue: Mask | Floats, size_um: SizeUm) -> TileGrid:
    kept = np.ones_like(tissue) if architecture.keeps_glass else tissue
    return build_tile_grid(kept, size_um, architecture.tile_um)


def graph_key(architecture: Architecture) -> tuple[Hashable, ...]:
    """Architectures with the same key read the same graph."""
    if architecture.kind == "hact":
        return (architecture.features,)
    return architecture.features, architecture.tile_um, architecture.keeps_glass
