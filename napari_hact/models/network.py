"""What the graph networks share: their output, aggregation, and a tree of several."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_hact.graphs.tensors import GraphTensors
from napari_hact.models.patterns import TilePatterns
from napari_hact.spec.task import Question

GraphNetwork = nn.Module
"""It takes a graph or a batch of them, and gives an `Output`."""


class Output(NamedTuple):
    logits: Tensor
    cell_layers: Sequence[Tensor] = ()
    tissue_layers: Sequence[Tensor] = ()
    attention: Tensor | None = None
    """For each tile; it sums to one over a graph."""
    density: Tensor | None = None
    """For each superpixel, its weight in the readout for each unit of its area, if that varies."""
    patterns: TilePatterns | None = None


class Tree(nn.Module):
    """A class's probability is the product of the answers on the way to it."""

    paths: Tensor

    def __init__(
        self,
        networks: Sequence[nn.Module],
        questions: Sequence[Question],
        classes: Sequence[str],
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        paths = torch.vstack([torch.tensor(each.members(classes).T).float() for each in questions])
        self.register_buffer("paths", paths, persistent=False)

    def forward(self, graph: GraphTensors) -> Output:
        outputs: list[Output] = [network(graph) for network in self.networks]
        attention = [output.attention for output in outputs if output.attention is not None]
        return Output(
            torch.hstack([output.logits.log_softmax(dim=1) for output in outputs]) @ self.paths,
            [layer for output in outputs for layer in output.cell_layers],
            [layer for output in outputs for layer in output.tissue_layers],
            torch.stack(attention).mean(dim=0) if attention else None,
            outputs[0].density,
            outputs[0].patterns,
        )

    def asking(self, index: int) -> nn.Module:
        return self.networks[index]

    def __len__(self) -> int:
        return len(self.networks)
