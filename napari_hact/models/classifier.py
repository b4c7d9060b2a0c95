"""What a model learnt from its own cases: the graph network, and what they looked like."""

from collections.abc import Sequence

from torch import nn

from napari_hact.models.card import Architecture
from napari_hact.models.familiarity import Familiarity
from napari_hact.models.hact_net import HactNet
from napari_hact.models.ms_rgcn import MsRgcn
from napari_hact.models.task import Question
from napari_hact.models.tile_networks import AttentionMil, EncoderAlone
from napari_hact.models.tree import Tree

GraphNetwork = nn.Module
"""It takes a graph or a batch of them, and gives an `Output`."""


class Classifier(nn.Module):
    def __init__(self, network: GraphNetwork, familiarity: Familiarity) -> None:
        super().__init__()
        self.network = network
        self.familiarity = familiarity


def blank_network(
    architecture: Architecture,
    widths: Sequence[int],
    classes: Sequence[str],
    questions: Sequence[Question] = (),
) -> GraphNetwork:
    """With random weights, for an encoder whose maps have these `widths`."""
    if questions:
        networks = [_network(architecture, 2, widths) for _ in questions]
        return Tree(networks, questions, classes)
    return _network(architecture, len(classes), widths)


def blank_classifier(
    architecture: Architecture,
    widths: Sequence[int],
    classes: Sequence[str],
    questions: Sequence[Question] = (),
) -> Classifier:
    return Classifier(blank_network(architecture, widths, classes, questions), Familiarity(widths))


def _network(architecture: Architecture, n_classes: int, widths: Sequence[int]) -> GraphNetwork:
    if architecture.kind == "hact":
        return HactNet(architecture, n_classes, widths)
    if architecture.kind == "ms-rgcn":
        return MsRgcn(architecture, n_classes, widths)
    baseline = AttentionMil if architecture.pooling == "attention" else EncoderAlone
    return baseline(architecture, n_classes, widths)
