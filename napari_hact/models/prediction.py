"""From a region's graph to probabilities and a status."""

from dataclasses import dataclass

import torch
from scipy.special import softmax

from napari_hact.images.grids import Floats
from napari_hact.models.classifier import Classifier
from napari_hact.models.embeddings import Embeddings
from napari_hact.models.network import Output
from napari_hact.models.quality import Quality
from napari_hact.models.trust import Signals, judge
from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import ModelError
from napari_hact.runtime.torch_libraries import HeteroData
from napari_hact.spec.answer import Answer
from napari_hact.spec.card import ModelCard
from napari_hact.spec.task import Task


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the networks say, before the card's temperature and thresholds are applied."""

    logits: Floats
    signals: Signals
    attention: Floats | None = None

    def answer(self, card: ModelCard) -> Answer:
        return judge(card, _probabilities(self.logits, card), self.signals)


@torch.no_grad()
def predict(
    classifier: Classifier,
    graph: HeteroData,
    embeddings: Embeddings,
    quality: Quality,
    task: Task,
) -> Prediction:
    output = _checked_output(classifier, graph)
    novelties = classifier.detector.novelties(embeddings.tiles.to(device_of(classifier)))
    signals = Signals(
        *novelties,
        **quality._asdict(),
        other_organ=embeddings.other_organ(task),
        foci=embeddings.foci(task),
    )
    attention = None if output.attention is None else output.attention.cpu().numpy()
    return Prediction(output.logits[0].cpu().double().numpy(), signals, attention)


@torch.no_grad()
def answer_for_stored(classifier: Classifier, graph: HeteroData, card: ModelCard) -> Answer:
    """For a graph that was built elsewhere."""
    logits = _checked_output(classifier, graph).logits[0].cpu().double().numpy()
    doubt = "Graph files hold no pixels, so the tissue and the preprocessing were not checked."
    named = _probabilities(logits, card)
    return Answer(
        status="uncertain",
        message=f"{doubt} {card.scope}",
        probabilities=named,
        among=tuple(named),
        n_nuclei=graph["cell"].num_nodes if "cell" in graph.node_types else None,
    )


def _checked_output(classifier: Classifier, graph: HeteroData) -> Output:
    output: Output = classifier.network(graph.to(device_of(classifier)))
    if not output.logits.isfinite().all():
        raise ModelError("The model gave scores that are not numbers.")
    return output


def _probabilities(logits: Floats, card: ModelCard) -> dict[str, float]:
    return dict(zip(card.classes, softmax(logits / card.trust.temperature).tolist(), strict=True))
