"""The networks on tiles: MS-RGCN (Bazargani et al., 2024), and the baselines that use no edges."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from napari_hact.graphs.composition import N_COMPOSITION
from napari_hact.graphs.structure import N_SCALE_RELATIONS
from napari_hact.graphs.tensors import (
    NEIGHBOUR_EDGES,
    SCALE_EDGES,
    GraphTensors,
    n_graphs,
    node_inputs,
    node_weights,
)
from napari_hact.models.layers import GraphLayerNorm, aggregate, padded, softmax_within
from napari_hact.models.network import Output
from napari_hact.models.patterns import PatternHead, TilePatterns
from napari_hact.runtime.errors import TooLargeError
from napari_hact.spec.architectures import PATTERNS, BaselineSettings, MsRgcnSettings, TileSettings
from napari_hact.spec.encoders import N_SCALES

_HIDDEN = 128
MAX_GLOBAL_TILES = 5000

type _Edges = tuple[Tensor, Tensor]
"""Their ends, and their relations."""
type _Convolve = Callable[["RelationalLayer", Tensor], Tensor]


def graph_of_each_tile(graph: GraphTensors) -> Tensor:
    x = graph["tile"].x
    return graph["tile"].get("batch", x.new_zeros(len(x), dtype=torch.long))[::N_SCALES]


class AttentionPooled(nn.Module):
    """A network that ends in attention over its tiles (Ilse et al., 2018)."""

    def add_head(self, width: int, n_classes: int) -> None:
        self.attention = nn.Sequential(nn.Linear(width, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, 1))
        self.head = nn.Sequential(
            nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, n_classes)
        )

    def pooled(
        self,
        tiles: Tensor,
        graph: GraphTensors,
        settings: TileSettings,
        patterns: TilePatterns | None = None,
    ) -> Output:
        batch, prior = graph_of_each_tile(graph), node_weights(graph["tile"], settings)[::N_SCALES]
        prior = prior if patterns is None else prior * patterns.weights
        attention = softmax_within(self.attention(tiles) + prior.log()[:, None], batch)
        logits = self.head(aggregate(attention * tiles, batch, n_graphs(graph)))
        return Output(logits, attention=attention[:, 0], patterns=patterns)


class RelationalLayer(nn.Module):
    """The relational graph convolution (Schlichtkrull et al., 2018), for all relations at once."""

    def __init__(self, inputs: int, width: int, relations: int) -> None:
        super().__init__()
        bound = (6 / (inputs + width)) ** 0.5  # Glorot's
        self.weight = nn.Parameter(torch.empty(relations, inputs, width).uniform_(-bound, bound))
        self.root = nn.Parameter(torch.empty(inputs, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        (sender, receiver), count = edge_index, len(self.weight)
        sent = torch.einsum("nc,rcd->nrd", x, self.weight)[sender, edge_type]
        heard = aggregate(sent, receiver * count + edge_type, len(x) * count, "mean")
        return heard.unflatten(0, (len(x), count)).sum(dim=1) + x @ self.root + self.bias


class MsRgcn(AttentionPooled):
    def __init__(self, settings: MsRgcnSettings, n_classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        beside, within = (1, 1) if settings.one_relation else (N_SCALES, N_SCALE_RELATIONS)
        self.patterns = PatternHead(widths[-1]) if settings.patterns else None
        more = N_COMPOSITION * settings.composition + 2 * len(PATTERNS) * settings.patterns
        self.first = RelationalLayer(widths[-1] + more, width, beside)
        self.second = RelationalLayer(width, width, beside)
        if settings.crosses_scales:
            self.across_scales = RelationalLayer(width, width, within)
            self.across_scales_norm = GraphLayerNorm(width)
        self.fourth = RelationalLayer(width, 128, beside)
        self.fourth_norm = GraphLayerNorm(128)
        self.fifth = RelationalLayer(128, 32, beside)
        self.add_head(32 * len(settings.scales), n_classes)

    def forward(self, graph: GraphTensors) -> Output:
        settings, tile_batch = self.settings, graph_of_each_tile(graph)
        x, neighbours, scales = self._chosen_scales(graph)
        batch = tile_batch.repeat_interleave(len(settings.scales))
        patterns = self.patterns(graph) if self.patterns else None
        if patterns is not None:
            told = torch.hstack([patterns.near, patterns.around])
            x = torch.hstack([x, told.repeat_interleave(len(settings.scales), 0)])
        beside: _Convolve = (
            self._over_half_the_region(graph["tile"].pos[::N_SCALES], tile_batch)
            if settings.neighbours == "global"
            else lambda layer, x: layer(x, *neighbours)
        )
        for layer in (self.first, self.second):
            x = beside(layer, x).relu() if settings.early_relu else beside(layer, x)
        if settings.crosses_scales:
            x = self.across_scales_norm(self.across_scales(x, *scales), batch).relu()
        x = self.fourth_norm(beside(self.fourth, x), batch).relu()
        tiles = beside(self.fifth, x).reshape(len(tile_batch), -1)
        return self.pooled(tiles, graph, settings, patterns)

    def _chosen_scales(self, graph: GraphTensors) -> tuple[Tensor, _Edges, _Edges]:
        """The features, the neighbour edges and the scale edges that these settings use."""
        settings, x = self.settings, node_inputs(graph["tile"], self.settings)
        nodes = torch.arange(len(x), device=x.device)
        neighbours, scales = (
            (graph[kind].edge_index, graph[kind].edge_type)
            for kind in (NEIGHBOUR_EDGES, SCALE_EDGES)
        )
        if settings.self_loops:
            neighbours = _both(neighbours, (nodes.expand(2, -1), nodes % N_SCALES))
        if len(settings.scales) < N_SCALES:
            kept = torch.isin(nodes % N_SCALES, nodes.new_tensor(settings.scales))
            neighbours, scales = _among(kept, neighbours), _among(kept, scales)
            x = x[kept]
        if settings.one_relation:
            ends, relations = _both(neighbours, scales) if settings.scale_edges else neighbours
            neighbours = scales = ends, torch.zeros_like(relations)
        return x, neighbours, scales

    def _over_half_the_region(self, places: Tensor, batch: Tensor) -> _Convolve:
        """The same convolution as a product of matrices, as there are too many edges to list."""
        places, is_tile = padded(places, batch)
        if (count := places.shape[1]) > MAX_GLOBAL_TILES:
            raise TooLargeError(
                f"{count:,} tiles are over the limit of {MAX_GLOBAL_TILES:,} for global edges."
            )
        pairs = is_tile[:, None] & is_tile[..., None]
        distances = torch.cdist(places, places, compute_mode="donot_use_mm_for_euclid_dist") * pairs
        # On a grid, rounding would decide about the tiles at just half.
        near = pairs & (distances < 0.4999 * distances.amax(dim=(1, 2), keepdim=True))
        near.diagonal(0, 1, 2).fill_(self.settings.self_loops)
        means, scales = near / near.sum(dim=2, keepdim=True).clamp(min=1), self.settings.scales

        def convolve(layer: RelationalLayer, x: Tensor) -> Tensor:
            by_scale = x.unflatten(0, (len(batch), -1))
            sent = torch.einsum("tsc,scd->tsd", by_scale, layer.weight[list(scales)])
            heard = (means @ padded(sent.flatten(1), batch)[0])[is_tile]
            return heard.reshape(len(x), -1) + x @ layer.root + layer.bias

        return convolve


def _among(kept: Tensor, edges: _Edges) -> _Edges:
    """Those between the `kept` nodes, which are numbered afresh."""
    ends, relations = edges
    stays = kept[ends].all(dim=0)
    return (kept.cumsum(dim=0) - 1)[ends[:, stays]], relations[stays]


def _both(first: _Edges, second: _Edges) -> _Edges:
    return torch.hstack([first[0], second[0]]), torch.cat([first[1], second[1]])


class AttentionMil(AttentionPooled):
    def __init__(self, settings: BaselineSettings, n_classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.settings = settings
        self.embed = nn.Sequential(nn.Linear(_joined_width(settings, widths), _HIDDEN), nn.ReLU())
        self.add_head(_HIDDEN, n_classes)

    def forward(self, graph: GraphTensors) -> Output:
        return self.pooled(self.embed(_joined(graph, self.settings)), graph, self.settings)


class EncoderAlone(nn.Module):
    """A linear classifier on the mean of the tiles."""

    def __init__(self, settings: BaselineSettings, n_classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.settings, width = settings, _joined_width(settings, widths)
        # Standardised features let one layer converge in as few steps as the other networks get.
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, n_classes))

    def forward(self, graph: GraphTensors) -> Output:
        batch, weights = graph_of_each_tile(graph), node_weights(graph["tile"], self.settings)
        weights = weights[::N_SCALES, None]
        sums = aggregate(weights * _joined(graph, self.settings), batch, n_graphs(graph))
        return Output(self.head(sums / aggregate(weights, batch, n_graphs(graph))))


def _joined(graph: GraphTensors, settings: TileSettings) -> Tensor:
    by_scale = node_inputs(graph["tile"], settings).unflatten(0, (-1, N_SCALES))
    return by_scale[:, list(settings.scales)].flatten(1)


def _joined_width(settings: TileSettings, widths: Sequence[int]) -> int:
    return len(settings.scales) * (widths[-1] + N_COMPOSITION * settings.composition)
