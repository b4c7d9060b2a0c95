"""A model's graph network and out-of-distribution detector, and what they predict for a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from scipy.special import softmax
from torch import nn

from napari_hact.graphs.tensors import GraphTensors
from napari_hact.images.grids import Floats
from napari_hact.models.embeddings import Embeddings, OutOfDistribution
from napari_hact.models.hact_net import HactNet
from napari_hact.models.ms_rgcn import AttentionMil, EncoderAlone, MsRgcn
from napari_hact.models.network import GraphNetwork, Output, Tree
from napari_hact.models.quality import Quality
from napari_hact.models.trust import Signals, judge
from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import ModelError
from napari_hact.spec.answer import Answer
from napari_hact.spec.architectures import Architecture
from napari_hact.spec.card import ModelCard
from napari_hact.spec.task import Question, Task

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


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the networks say, before the card's temperature and thresholds are applied."""

    logits: Floats
    signals: Signals
    attention: Floats | None = None
    patterns: Floats | None = None

    def answer(self, card: ModelCard) -> Answer:
        return judge(card, _probabilities(self.logits, card), self.signals)


@torch.no_grad()
def predict(
    classifier: Classifier,
    graph: GraphTensors,
    embeddings: Embeddings,
    quality: Quality,
    task: Task,
    output: Output | None = None,
) -> Prediction:
    """`output` is the network's for this graph, if it has been run already."""
    output = _checked_output(classifier, graph, output)
    novelties = classifier.detector.novelties(embeddings.tiles.to(device_of(classifier)))
    foci, patterns = embeddings.foci(task), None
    if output.patterns is not None:
        patterns = output.patterns.probabilities
        foci = {list(task.classes)[-1]: output.patterns.focus}
    signals = Signals(
        *novelties,
        **quality._asdict(),
        other_organ=embeddings.other_organ(task),
        foci=foci,
        organ=embeddings.organ(),
    )
    attention = None if output.attention is None else output.attention.cpu().numpy()
    return Prediction(
        output.logits[0].detach().cpu().double().numpy(), signals, attention, patterns
    )


@torch.no_grad()
def answer_for_stored(classifier: Classifier, graph: GraphTensors, card: ModelCard) -> Answer:
    """For a graph that was built elsewhere."""
    logits = _checked_output(classifier, graph).logits[0].cpu().double().numpy()
    doubt = "Graph files hold no pixels, so the tissue and the preprocessing were not checked."
    named = _probabilities(logits, card)
    return Answer(
        status="uncertain",
        message=f"{doubt} {card.scope}",
        probabilities=named,
        among=tuple(named),
        n_nuclei=len(graph["cell"].x) if "cell" in graph.node_types else None,
    )


def _checked_output(
    classifier: Classifier, graph: GraphTensors, known: Output | None = None
) -> Output:
    output: Output = known or classifier.network(graph.to(device_of(classifier)))
    if not output.logits.isfinite().all():
        raise ModelError("The model gave scores that are not numbers.")
    return output


def _probabilities(logits: Floats, card: ModelCard) -> dict[str, float]:
    return dict(zip(card.classes, softmax(logits / card.trust.temperature).tolist(), strict=True))
