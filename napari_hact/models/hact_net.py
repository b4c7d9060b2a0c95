"""HACT-Net (Pati, Jaume et al., 2022): a cell network whose output feeds a tissue network."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import JumpingKnowledge
from torch_geometric.utils import scatter

from napari_hact.graphs.features import ASSIGNMENT, CELL_EDGES, TISSUE_EDGES
from napari_hact.graphs.nodes import NodeFeatures, node_widths
from napari_hact.models.layers import GinLayer, Norm, PnaLayer
from napari_hact.models.output import Output
from napari_hact.runtime.device import without_onednn
from napari_hact.runtime.settings import Settings

_SUPERPIXEL_UM2 = 500
_TITLES = {
    "hierarchy": "HACT-Net",
    "cells": "CG-GNN",
    "tissue": "TG-GNN",
    "concat": "CONCAT-GNN",
}


class HactSettings(Settings):
    kind: Literal["hact"] = "hact"
    cell_width: int = Field(default=32, ge=2, le=1024, multiple_of=2)
    tissue_width: int = Field(default=64, ge=2, le=1024, multiple_of=2)
    layers: int = Field(default=3, ge=1, le=16)
    levels: Literal["hierarchy", "cells", "tissue", "concat"] = "hierarchy"
    layer: Literal["pna", "gin"] = "pna"
    jumping: Literal["lstm", "concat", "none"] = "lstm"
    features: NodeFeatures = "dense"
    norm: Norm = "layer"
    smooth_std: bool = False
    """Whether PNA adds a little to each variance, instead of rounding a small one to zero."""
    neighbours: Literal["sum", "mean"] = "sum"
    """How GIN gathers them."""
    assignment: Literal["per-area", "sum"] = "per-area"
    readout: Literal["mean", "sum"] = "mean"
    head_width: int = Field(default=128, ge=2, le=4096)

    @property
    def title(self) -> str:
        return _TITLES[self.levels]

    @property
    def node_types(self) -> tuple[str, ...]:
        return {"cells": ("cell",), "tissue": ("tissue",)}.get(self.levels, ("cell", "tissue"))


class Stack(nn.Module):
    """Layers of message passing, whose outputs are joined for each node."""

    def __init__(self, inputs: int, width: int, settings: HactSettings) -> None:
        super().__init__()
        depth, jumping = settings.layers, settings.jumping
        self.layers = nn.ModuleList(
            PnaLayer(each, width, settings.norm, smooth_std=settings.smooth_std)
            if settings.layer == "pna"
            else GinLayer(each, width, settings.norm, settings.neighbours)
            for each in [inputs, *[width] * (depth - 1)]
        )
        mode = "cat" if jumping == "concat" else jumping
        self.jumping_knowledge = None if mode == "none" else JumpingKnowledge(mode, width, depth)
        self.width = width * depth if jumping == "concat" else width

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> tuple[Tensor, list[Tensor]]:
        graph_sizes, outputs = batch.bincount()[batch, None], []
        for layer in self.layers:
            x = layer(x, edge_index, graph_sizes)
            outputs.append(x)
        # oneDNN keeps a plan and its buffers for each node count that its LSTM meets.
        with without_onednn():
            return self.jumping_knowledge(outputs) if self.jumping_knowledge else x, outputs


class HactNet(nn.Module):
    def __init__(self, settings: HactSettings, n_classes: int, widths: Sequence[int]) -> None:
        """`widths` are those of the encoder's maps."""
        super().__init__()
        self.settings, embedding = settings, 0
        cell_inputs, tissue_inputs = node_widths(settings.features, widths)
        if "cell" in settings.node_types:
            self.cells = Stack(cell_inputs, settings.cell_width, settings)
            embedding = self.cells.width
        if settings.levels == "hierarchy":
            tissue_inputs, embedding = tissue_inputs + embedding, 0
        if "tissue" in settings.node_types:
            self.tissue = Stack(tissue_inputs, settings.tissue_width, settings)
            embedding += self.tissue.width
        hidden = settings.head_width
        self.head = nn.Sequential(
            nn.Linear(embedding, hidden), nn.ReLU(), nn.Linear(hidden, n_classes)
        )

    def forward(self, graph: HeteroData) -> Output:
        settings, n_graphs = self.settings, getattr(graph, "num_graphs", 1)
        nodes: dict[str, Tensor] = {}
        layers: dict[str, list[Tensor]] = {"cell": [], "tissue": []}
        readouts = []
        for kind in settings.node_types:
            stack, edges = (
                (self.cells, CELL_EDGES) if kind == "cell" else (self.tissue, TISSUE_EDGES)
            )
            x = graph[kind].x
            batch = graph[kind].get("batch", x.new_zeros(len(x), dtype=torch.long))
            if (settings.levels, kind) == ("hierarchy", "tissue"):
                x = torch.hstack([self._assigned(nodes["cell"], graph), x])
            nodes[kind], layers[kind] = stack(x, graph[edges].edge_index, batch)
            if (settings.levels, kind) != ("hierarchy", "cell"):
                readouts.append(scatter(nodes[kind], batch, 0, n_graphs, settings.readout))
        return Output(self.head(torch.hstack(readouts)), layers["cell"], layers["tissue"])

    def _assigned(self, cells: Tensor, graph: HeteroData) -> Tensor:
        (cell, region), tissue = graph[ASSIGNMENT].edge_index, graph["tissue"]
        summed = scatter(cells[cell], region, dim_size=len(tissue.x))
        if self.settings.assignment == "sum":
            return summed
        # A sum per unit of area does not grow with how many superpixels happened to merge.
        return summed / (tissue.area_um2[:, None] / _SUPERPIXEL_UM2).clamp(min=1)
