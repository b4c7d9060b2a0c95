"""What a model learnt from its own cases: the graph network, and what they looked like."""

from collections.abc import Sequence

from torch import nn

from napari_hact.models.card import Architecture
from napari_hact.models.familiarity import Familiarity
from napari_hact.models.hact_net import HactNet, HactSettings
from napari_hact.models.ms_rgcn import MsRgcn
from napari_hact.models.task import Question
from napari_hact.models.tree import Tree

GraphNetwork = HactNet | MsRgcn | Tree


class Classifier(nn.Module):
    def __init__(self, network: GraphNetwork, familiarity: Familiarity) -> None:
        super().__init__()
        self.network = network
        self.familiarity = familiarity


def blank_classifier(
    architecture: Architecture, classes: Sequence[str], questions: Sequence[Question] = ()
) -> Classifier:
    """With random weights, to be trained or loaded."""

    def network(n_classes: int) -> HactNet | MsRgcn:
        if isinstance(architecture, HactSettings):
            return HactNet(architecture, n_classes)
        return MsRgcn(architecture, n_classes)

    if questions:
        return Classifier(Tree([network(2) for _ in questions], questions, classes), Familiarity())
    return Classifier(network(len(classes)), Familiarity())
