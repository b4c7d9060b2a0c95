"""Operations on the nodes of one graph or a batch, with PyTorch Geometric's names for weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.runtime.device import without_onednn


def aggregate(values: Tensor, owners: Tensor, count: int, how: str = "sum") -> Tensor:
    """The `sum`, `mean`, `amax` or `amin` of each owner's rows. It is zero where there are none."""
    zeros, index = values.new_zeros(count, values.shape[1]), owners[:, None].expand_as(values)
    if how in ("amax", "amin"):
        return zeros.scatter_reduce(0, index, values, how, include_self=False)
    sums = zeros.scatter_add(0, index, values)
    return sums / owners.bincount(minlength=count).clamp(min=1)[:, None] if how == "mean" else sums


def softmax_within(scores: Tensor, batch: Tensor) -> Tensor:
    """Over the nodes of each graph."""
    count = int(batch.max()) + 1
    odds = (scores - aggregate(scores.detach(), batch, count, "amax")[batch]).exp()
    return odds / aggregate(odds, batch, count)[batch]


def padded(x: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """The rows by graph and node, and which of those places hold a node."""
    sizes = batch.bincount()
    is_node = torch.arange(int(sizes.max()), device=x.device) < sizes[:, None]
    return x.new_zeros(*is_node.shape, x.shape[1]).index_put((is_node,), x), is_node


class NodeBatchNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.module = nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:
            return self.module(x)
        norm = self.module  # One node has no variance.
        return functional.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)


class GraphLayerNorm(nn.Module):
    """It standardises all the nodes and channels of each graph together."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, batch: Tensor) -> Tensor:
        def mean(values: Tensor) -> Tensor:
            means = values.mean(dim=1, keepdim=True)
            return aggregate(means, batch, int(batch.max()) + 1, "mean")[batch]

        x = x - mean(x)
        return x * (mean(x.square()) + 1e-5).rsqrt() * self.weight + self.bias


class JumpingKnowledge(nn.Module):
    """An LSTM weighs the layers' outputs for each node (Xu et al., 2018)."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        hidden = depth * width // 2
        self.lstm = nn.LSTM(width, hidden, bidirectional=True, batch_first=True)
        self.att = nn.Linear(2 * hidden, 1)

    def forward(self, outputs: Sequence[Tensor]) -> Tensor:
        x = torch.stack(list(outputs), dim=1)
        # oneDNN keeps a plan and its buffers for each node count that its LSTM meets.
        with without_onednn():
            return (x * self.att(self.lstm(x)[0]).softmax(dim=1)).sum(dim=1)
