"""From a region's graph to probabilities and a status."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.special import softmax
from torch import Tensor
from torch_geometric.data import HeteroData

from napari_hact.images.grids import Floats
from napari_hact.models.card import ModelCard
from napari_hact.models.classifier import Classifier
from napari_hact.models.trust import Facts, Signals, Status, judge
from napari_hact.runtime.errors import ModelError


class Verdict(NamedTuple):
    status: Status
    message: str
    probabilities: dict[str, float]


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the networks say, before the card's temperature and thresholds are applied."""

    logits: Floats
    signals: Signals
    attention: Floats | None = None

    def verdict(self, card: ModelCard) -> Verdict:
        probabilities = softmax(self.logits / card.trust.temperature).tolist()
        named = dict(zip(card.classes, probabilities, strict=True))
        return Verdict(*judge(card, max(probabilities), self.signals), named)


@torch.no_grad()
def predict(classifier: Classifier, graph: HeteroData, looks: Tensor, facts: Facts) -> Prediction:
    """`looks` is the region's `appearance`."""
    output = classifier.network(graph)
    if not output.logits.isfinite().all():
        raise ModelError("The model gave scores that are not numbers.")
    novelty, texture = classifier.familiarity.novelties(looks)
    signals = Signals(novelty, texture, *facts)
    attention = None if output.attention is None else output.attention.cpu().numpy()
    return Prediction(output.logits[0].cpu().double().numpy(), signals, attention)
