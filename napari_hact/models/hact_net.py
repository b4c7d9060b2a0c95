"""HACT-Net (Pati, Jaume et al., 2022): a cell network whose output feeds a tissue network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from napari_hact.graphs.composition import N_COMPOSITION, nuclear_share
from napari_hact.graphs.features import node_widths
from napari_hact.graphs.tensors import (
    ASSIGNMENT,
    CELL_EDGES,
    TISSUE_EDGES,
    GraphTensors,
    n_graphs,
    node_inputs,
    node_weights,
)
from napari_hact.models.layers import JumpingKnowledge, NodeBatchNorm, aggregate
from napari_hact.models.network import Output
from napari_hact.spec.architectures import HactSettings, Norm
from napari_hact.spec.preprocessing import NUCLEUS_TYPES

_SUPERPIXEL_UM2 = 500
_TYPICAL_LOG_DEGREE = math.log(5)
_SMOOTHING = 1e-5


def _norm(kind: Norm, width: int) -> nn.Module:
    if kind == "layer":
        return nn.LayerNorm(width)
    if kind == "none":
        return nn.Identity()
    return NodeBatchNorm(width)


def _by_graph_size(kind: Norm, x: Tensor, graph_sizes: Tensor) -> Tensor:
    return x * graph_sizes.rsqrt() if kind == "graph-batch" else x


class PnaLayer(nn.Module):
    """Principal neighbourhood aggregation (Corso et al., 2020)."""

    def __init__(self, inputs: int, width: int, norm: Norm, *, smooth_std: bool) -> None:
        super().__init__()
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
        (sender, receiver), count = edge_index, len(x)
        sent = self.sender(x).index_select(0, sender)
        messages = (sent + self.receiver(x).index_select(0, receiver)).relu()
        mean, most, least = (
            aggregate(messages, receiver, count, how) for how in ("mean", "amax", "amin")
        )
        variance = aggregate(messages.square(), receiver, count, "mean") - mean.square()
        degrees = receiver.bincount(minlength=count)[:, None].to(x.dtype)
        if self.smooth_std:
            spread = (variance.relu() + _SMOOTHING).sqrt() * (degrees > 0)
        else:
            spread = variance.clamp(min=_SMOOTHING).sqrt() * (variance > _SMOOTHING)
        heard = torch.hstack([mean, most, least, spread])
        scale = degrees.clamp(min=1).log1p() / _TYPICAL_LOG_DEGREE
        updated = self.combine[:2](torch.hstack([x, heard, heard * scale, heard / scale]))
        return self.combine[2:](_by_graph_size(self.norm, updated, graph_sizes))


class GinLayer(nn.Module):
    """The graph isomorphism layer (Xu et al., 2019), without an epsilon."""

    def __init__(self, inputs: int, width: int, norm: Norm, neighbours: str) -> None:
        super().__init__()
        self.norm, self.neighbours = norm, neighbours
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.normalise = _norm(norm, width)

    def forward(self, x: Tensor, edge_index: Tensor, graph_sizes: Tensor) -> Tensor:
        # The first map is linear, so it can narrow the messages before they are sent.
        (sender, receiver), own = edge_index, x @ self.first.weight.T
        heard = aggregate(own.index_select(0, sender), receiver, len(x), self.neighbours)
        updated = self.second((own + heard + self.first.bias).relu())
        return self.normalise(_by_graph_size(self.norm, updated.relu(), graph_sizes))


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
        self.jumping = jumping
        self.jumping_knowledge = JumpingKnowledge(width, depth) if jumping == "lstm" else None
        self.width = width * depth if jumping == "concat" else width

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> tuple[Tensor, list[Tensor]]:
        graph_sizes, outputs = batch.bincount()[batch, None], []
        for layer in self.layers:
            x = layer(x, edge_index, graph_sizes)
            outputs.append(x)
        if self.jumping_knowledge:
            return self.jumping_knowledge(outputs), outputs
        return torch.hstack(outputs) if self.jumping == "concat" else x, outputs


class HactNet(nn.Module):
    def __init__(self, settings: HactSettings, n_classes: int, widths: Sequence[int]) -> None:
        """`widths` are those of the encoder's maps."""
        super().__init__()
        self.settings, embedding = settings, 0
        cell_inputs, tissue_inputs = node_widths(settings.features, widths)
        if settings.composition:
            cell_inputs += len(NUCLEUS_TYPES)
            tissue_inputs += N_COMPOSITION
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

    def forward(self, graph: GraphTensors) -> Output:
        settings, count = self.settings, n_graphs(graph)
        nodes: dict[str, Tensor] = {}
        layers: dict[str, list[Tensor]] = {"cell": [], "tissue": []}
        readouts, density = [], None
        for kind in settings.node_types:
            stack, edges = (
                (self.cells, CELL_EDGES) if kind == "cell" else (self.tissue, TISSUE_EDGES)
            )
            x = node_inputs(graph[kind], settings)
            batch = graph[kind].get("batch", x.new_zeros(len(x), dtype=torch.long))
            if (settings.levels, kind) == ("hierarchy", "tissue"):
                x = torch.hstack([self._assigned(nodes["cell"], graph), x])
            nodes[kind], layers[kind] = stack(x, graph[edges].edge_index, batch)
            if kind == "tissue" and settings.nuclear_weights:
                weights = node_weights(graph[kind], settings)[:, None]
                total = aggregate(weights, batch, count)
                readouts.append(aggregate(weights * nodes[kind], batch, count) / total)
                density = nuclear_share(graph[kind].composition)
            elif (settings.levels, kind) != ("hierarchy", "cell"):
                readouts.append(aggregate(nodes[kind], batch, count, settings.readout))
        logits = self.head(torch.hstack(readouts))
        return Output(logits, layers["cell"], layers["tissue"], density=density)

    def _assigned(self, cells: Tensor, graph: GraphTensors) -> Tensor:
        (cell, superpixel), tissue = graph[ASSIGNMENT].edge_index, graph["tissue"]
        summed = aggregate(cells[cell], superpixel, len(tissue.x))
        if self.settings.assignment == "sum":
            return summed
        # A sum per unit of area does not grow with how many superpixels happened to merge.
        return summed / (tissue.area_um2[:, None] / _SUPERPIXEL_UM2).clamp(min=1)
