"""HACT-Net (Pati, Jaume et al., 2022): a cell network whose output feeds a tissue network."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import JumpingKnowledge, MessagePassing, global_mean_pool
from torch_geometric.utils import degree, scatter

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.features import ASSIGNMENT, CELL_EDGES, TISSUE_EDGES
from napari_hact.graphs.multiscale import N_SCALES
from napari_hact.graphs.structure import N_SHAPE_FEATURES
from napari_hact.models.output import Output
from napari_hact.runtime.settings import Settings

_TYPICAL_LOG_DEGREE = math.log(5)
_SUPERPIXEL_UM2 = 500


class HactSettings(Settings):
    kind: Literal["hact"] = "hact"
    cell_width: int = Field(default=32, ge=2, le=1024, multiple_of=2)
    tissue_width: int = Field(default=64, ge=2, le=1024, multiple_of=2)
    layers: int = Field(default=3, ge=1, le=16)


class PnaLayer(MessagePassing):
    """Principal neighbourhood aggregation (Corso et al., 2020)."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(aggr=["mean", "max", "min", "std"])
        # One linear map of [sender, receiver], split so that it runs per node and not per edge.
        self.sender = nn.Linear(inputs, width)
        self.receiver = nn.Linear(inputs, width, bias=False)
        self.combine = nn.Sequential(
            nn.Linear(inputs + 12 * width, width),
            nn.ReLU(),
            nn.LayerNorm(width),
            nn.Linear(width, width),
            nn.LeakyReLU(),
        )

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        heard = self.propagate(edge_index, sent=self.sender(x), own=self.receiver(x))
        scale = degree(edge_index[1], len(x)).clamp(min=1).log1p()[:, None] / _TYPICAL_LOG_DEGREE
        updated: Tensor = self.combine(torch.hstack([x, heard, heard * scale, heard / scale]))
        return updated

    def message(self, sent_j: Tensor, own_i: Tensor) -> Tensor:
        return (sent_j + own_i).relu()


class PnaStack(nn.Module):
    """PNA layers, whose outputs an LSTM weighs for each node."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(PnaLayer(width if n else inputs, width) for n in range(depth))
        self.jumping_knowledge = JumpingKnowledge("lstm", width, depth)

    def forward(self, x: Tensor, edge_index: Tensor) -> tuple[Tensor, list[Tensor]]:
        outputs = []
        for layer in self.layers:
            x = layer(x, edge_index)
            outputs.append(x)
        return self.jumping_knowledge(outputs), outputs


class HactNet(nn.Module):
    def __init__(self, settings: HactSettings, n_classes: int) -> None:
        super().__init__()
        cell_inputs = Encoder.WIDTHS[0] + N_SHAPE_FEATURES
        tissue_inputs = N_SCALES * Encoder.WIDTHS[-1] + settings.cell_width
        self.cells = PnaStack(cell_inputs, settings.cell_width, settings.layers)
        self.tissue = PnaStack(tissue_inputs, settings.tissue_width, settings.layers)
        self.head = nn.Sequential(
            nn.Linear(settings.tissue_width, 128), nn.ReLU(), nn.Linear(128, n_classes)
        )

    def forward(self, graph: HeteroData) -> Output:
        tissue = graph["tissue"]
        cells, cell_layers = self.cells(graph["cell"].x, graph[CELL_EDGES].edge_index)
        cell, region = graph[ASSIGNMENT].edge_index
        # A sum per unit of area does not grow with how many superpixels happened to merge.
        area = (tissue.area_um2[:, None] / _SUPERPIXEL_UM2).clamp(min=1)
        summed = scatter(cells[cell], region, dim_size=len(tissue.x)) / area
        regions, tissue_layers = self.tissue(
            torch.hstack([summed, tissue.x]), graph[TISSUE_EDGES].edge_index
        )
        logits = self.head(global_mean_pool(regions, tissue.get("batch")))
        return Output(logits, cell_layers, tissue_layers)
