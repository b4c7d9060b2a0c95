"""HACT-Net's two kinds of message passing."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch_geometric.nn import BatchNorm, MessagePassing
from torch_geometric.utils import degree

from napari_hact.runtime.geometric import allow_message_passing

allow_message_passing()

Norm = Literal["layer", "graph-batch", "batch", "none"]
"""`graph-batch` divides by the root of the graph's node count, before a batch norm."""

_TYPICAL_LOG_DEGREE = math.log(5)
_SMOOTHING = 1e-5


def _norm(kind: Norm, width: int) -> nn.Module:
    if kind == "layer":
        return nn.LayerNorm(width)
    return nn.Identity() if kind == "none" else BatchNorm(width, allow_single_element=True)


def _by_graph_size(kind: Norm, x: Tensor, graph_sizes: Tensor) -> Tensor:
    return x * graph_sizes.rsqrt() if kind == "graph-batch" else x


class PnaLayer(MessagePassing):
    """Principal neighbourhood aggregation (Corso et al., 2020)."""

    def __init__(self, inputs: int, width: int, norm: Norm, *, smooth_std: bool) -> None:
        super().__init__(aggr=["mean", "max", "min", "var" if smooth_std else "std"])
        self.norm, self.smooth_std = norm, smooth_std
        # One linear map of [sender, receiver], split so that it runs per node and not per edge.
        self.sender = nn.Linear(inputs, width)
        self.receiver = nn.Linear(inputs, width, bias=False)
        self.combine = nn.Sequential(
            nn.Linear(inputs + 12 * width, width),
            nn.ReLU(),
            _norm(norm, width),
            nn.Linear(width, width),
            nn.LeakyReLU(),
        )

    def forward(self, x: Tensor, edge_index: Tensor, graph_sizes: Tensor) -> Tensor:
        heard = self.propagate(edge_index, sent=self.sender(x), own=self.receiver(x))
        degrees = degree(edge_index[1], len(x))[:, None]
        if self.smooth_std:
            *others, variance = heard.chunk(4, dim=1)
            heard = torch.hstack([*others, (variance.relu() + _SMOOTHING).sqrt() * (degrees > 0)])
        scale = degrees.clamp(min=1).log1p() / _TYPICAL_LOG_DEGREE
        updated = self.combine[:2](torch.hstack([x, heard, heard * scale, heard / scale]))
        return self.combine[2:](_by_graph_size(self.norm, updated, graph_sizes))

    def message(self, sent_j: Tensor, own_i: Tensor) -> Tensor:
        return (sent_j + own_i).relu()


class GinLayer(MessagePassing):
    """The graph isomorphism layer (Xu et al., 2019), without an epsilon."""

    def __init__(self, inputs: int, width: int, norm: Norm, neighbours: str) -> None:
        super().__init__(aggr=neighbours)
        self.norm = norm
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.normalise = _norm(norm, width)

    def forward(self, x: Tensor, edge_index: Tensor, graph_sizes: Tensor) -> Tensor:
        # The first map is linear, so it can narrow the messages before they are sent.
        own = x @ self.first.weight.T
        updated = self.second((own + self.propagate(edge_index, x=own) + self.first.bias).relu())
        return self.normalise(_by_graph_size(self.norm, updated.relu(), graph_sizes))
