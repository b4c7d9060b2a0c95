"""MS-RGCN: relational graph convolutions over three magnifications."""

from typing import Literal

import torch
from pydantic import Field
from torch import nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import LayerNorm, RGCNConv, global_add_pool
from torch_geometric.utils import softmax

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.features import NEIGHBOUR_EDGES, SCALE_EDGES
from napari_hact.graphs.multiscale import N_SCALE_RELATIONS, N_SCALES
from napari_hact.models.output import Output
from napari_hact.runtime.settings import Settings


class MsRgcnSettings(Settings):
    kind: Literal["ms-rgcn"] = "ms-rgcn"
    tile_um: float = Field(default=64, ge=16, le=1024)
    width: int = Field(default=128, ge=4, le=1024)


class MsRgcn(nn.Module):
    def __init__(self, settings: MsRgcnSettings, n_classes: int) -> None:
        super().__init__()
        width = settings.width
        self.first = RGCNConv(Encoder.WIDTHS[-1], width, N_SCALES)
        self.second = RGCNConv(width, width, N_SCALES)
        self.across_scales = RGCNConv(width, width, N_SCALE_RELATIONS)
        self.across_scales_norm = LayerNorm(width)
        self.fourth = RGCNConv(width, 128, N_SCALES)
        self.fourth_norm = LayerNorm(128)
        self.fifth = RGCNConv(128, 32, N_SCALES)
        joined = 32 * N_SCALES
        self.attention = nn.Sequential(nn.Linear(joined, 128), nn.Tanh(), nn.Linear(128, 1))
        self.head = nn.Sequential(nn.Linear(joined, 128), nn.ReLU(), nn.Linear(128, n_classes))

    def forward(self, graph: HeteroData) -> Output:
        x = graph["tile"].x
        batch = graph["tile"].get("batch", x.new_zeros(len(x), dtype=torch.long))
        neighbours, scales = (
            (graph[kind].edge_index, graph[kind].edge_type)
            for kind in (NEIGHBOUR_EDGES, SCALE_EDGES)
        )
        x = self.second(self.first(x, *neighbours), *neighbours)
        x = self.across_scales_norm(self.across_scales(x, *scales), batch).relu()
        x = self.fourth_norm(self.fourth(x, *neighbours), batch).relu()
        tiles = self.fifth(x, *neighbours).reshape(len(x) // N_SCALES, -1)
        attention = softmax(self.attention(tiles), batch[::N_SCALES])
        logits = self.head(global_add_pool(attention * tiles, batch[::N_SCALES]))
        return Output(logits, attention=attention[:, 0])
