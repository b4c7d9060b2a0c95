"""Gleason patterns: a linear head that gives each tile its logits, and the map made of them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.graphs.tensors import NEIGHBOUR_EDGES, GraphTensors
from napari_hact.images.grids import Floats
from napari_hact.spec.architectures import PATTERNS
from napari_hact.spec.encoders import N_SCALES

# A pattern is how glands lie together, which one tile is too small to show.
_HOPS = 2, 5
_TISSUE_CLASSES = 6


class TilePatterns(NamedTuple):
    near: Tensor
    """For each tile, the logits of `PATTERNS` in the tissue that it lies in."""
    around: Tensor
    """The same over about 200 µm, as for a small focus."""
    weights: Tensor
    """How much each tile counts. A pattern lies in the epithelium, so stroma counts little."""

    @property
    def probabilities(self) -> Floats:
        return self.near.softmax(dim=1).cpu().numpy()

    @property
    def focus(self) -> float:
        """The highest log odds of cancer in any small part."""
        return float((self.around[:, 1:].logsumexp(dim=1) - self.around[:, 0]).max())


class PatternHead(nn.Module):
    """It learns from labelled places. As buffers, its weights are safe from a core's grade."""

    weight: Tensor
    bias: Tensor
    tissue_weight: Tensor
    tissue_bias: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(len(PATTERNS), N_SCALES * width))
        self.register_buffer("bias", torch.zeros(len(PATTERNS)))
        # A copy of the encoder's tissue head, whose first class is epithelium.
        self.register_buffer("tissue_weight", torch.zeros(_TISSUE_CLASSES, width))
        self.register_buffer("tissue_bias", torch.zeros(_TISSUE_CLASSES))

    def forward(self, graph: GraphTensors) -> TilePatterns:
        by_scale = graph["tile"].x.float().unflatten(0, (-1, N_SCALES))
        logits = functional.linear(by_scale.flatten(1), self.weight, self.bias)
        logits, weights = logits - logits.mean(dim=1, keepdim=True), self.weights(by_scale)
        edges = graph[NEIGHBOUR_EDGES]
        sender, receiver = edges.edge_index[:, edges.edge_type == 0] // N_SCALES
        totals, means = functional.pad(logits, (1, 0), value=1) * weights[:, None], []
        for hops in _HOPS:
            for _ in range(hops):
                totals = totals.index_add(0, receiver, totals[sender])
            means.append(totals[:, 1:] / totals[:, :1])
        return TilePatterns(means[0], means[1], weights)

    def weights(self, by_scale: Tensor) -> Tensor:
        tissue = functional.linear(by_scale[:, 0].float(), self.tissue_weight, self.tissue_bias)
        return tissue.softmax(dim=1)[:, 0].square() + 1e-6
