"""What a model learnt from its own cases: the graph network, and their distribution."""

from collections.abc import Sequence
from typing import cast

from torch import nn

from napari_hact.models.embeddings import OutOfDistribution
from napari_hact.models.hact_net import HactNet
from napari_hact.models.ms_rgcn import AttentionMil, EncoderAlone, MsRgcn
from napari_hact.models.network import GraphNetwork, Tree
from napari_hact.spec.architectures import Architecture
from napari_hact.spec.task import Question

_DETECTOR = "familiarity"
"""Its name in weight files."""


class Classifier(nn.Module):
    def __init__(self, network: GraphNetwork, detector: OutOfDistribution) -> None:
        super().__init__()
        self.network = network
        self.add_module(_DETECTOR, detector)

    @property
    def detector(self) -> OutOfDistribution:
        return cast(OutOfDistribution, self.get_submodule(_DETECTOR))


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
    return Classifier(
        blank_network(architecture, widths, classes, questions), OutOfDistribution(widths)
    )


def _network(architecture: Architecture, n_classes: int, widths: Sequence[int]) -> GraphNetwork:
    if architecture.kind == "hact":
        return HactNet(architecture, n_classes, widths)
    if architecture.kind == "ms-rgcn":
        return MsRgcn(architecture, n_classes, widths)
    baseline = AttentionMil if architecture.pooling == "attention" else EncoderAlone
    return baseline(architecture, n_classes, widths)
