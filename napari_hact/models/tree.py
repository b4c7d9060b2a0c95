"""A network for each question of a binary tree, joined into one classifier."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData

from napari_hact.models.output import Output
from napari_hact.models.task import Question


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

    def forward(self, graph: HeteroData) -> Output:
        outputs: list[Output] = [network(graph) for network in self.networks]
        attention = [output.attention for output in outputs if output.attention is not None]
        return Output(
            torch.hstack([output.logits.log_softmax(dim=1) for output in outputs]) @ self.paths,
            [layer for output in outputs for layer in output.cell_layers],
            [layer for output in outputs for layer in output.tissue_layers],
            torch.stack(attention).mean(dim=0) if attention else None,
        )

    def asking(self, index: int) -> nn.Module:
        return self.networks[index]

    def __len__(self) -> int:
        return len(self.networks)
