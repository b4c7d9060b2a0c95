"""Deciding whether an answer can be relied on, and saying why not."""

import math
from typing import Literal, NamedTuple

from napari_hact.models.card import ModelCard

Status = Literal["ok", "uncertain", "unfamiliar", "refused", "failed"]

_ROOM_FOR_NUCLEI_MM2 = 0.03


class Facts(NamedTuple):
    """What can be measured of a region without a classifier."""

    fine_detail: float
    nucleus_um2: float | None
    tissue_mm2: float
    mpp: float


class Signals(NamedTuple):
    """What is held against the card's `trust` thresholds, besides the top probability."""

    novelty: float
    texture_novelty: float
    fine_detail: float
    nucleus_um2: float | None
    tissue_mm2: float
    mpp: float


def judge(card: ModelCard, confidence: float, signals: Signals) -> tuple[Status, str]:
    trust = card.trust
    oddities = {
        "The image is out of focus, or its pixel size is set too large.": (
            signals.fine_detail < trust.min_fine_detail
        ),
        "The nuclei are very small, so the pixel size may be set too small.": (
            signals.nucleus_um2 is not None and signals.nucleus_um2 < trust.min_nucleus_um2
        ),
        "This is unlike the tissue that the model learnt from.": (
            signals.novelty > trust.unfamiliar_novelty
        ),
    }
    if reasons := [reason for reason, holds in oddities.items() if holds]:
        advice = "Only breast models are bundled: other tissue needs a model trained on it."
        return "unfamiliar", " ".join([*reasons, card.scope, advice])
    doubts = {
        "This model has not been shown to be reliable.": trust.min_confidence == 1,
        "Hardly any nuclei were found.": (
            signals.nucleus_um2 is None
            and "cell" in (kinds := card.architecture.node_types)
            and (signals.tissue_mm2 > _ROOM_FOR_NUCLEI_MM2 or kinds == ("cell",))
        ),
        "No class is likely enough to rely on.": confidence < trust.min_confidence < 1,
        "Little of the training data looked like this.": (
            signals.novelty > trust.doubtful_novelty
            or signals.texture_novelty > trust.doubtful_texture
            or (signals.nucleus_um2 or math.inf) < trust.doubtful_nucleus_um2
        ),
        f"The model was checked on {trust.min_tissue_mm2:g} to {trust.max_tissue_mm2:g} mm² "
        f"of tissue, and this is {signals.tissue_mm2:.3g} mm².": (
            not trust.min_tissue_mm2 <= signals.tissue_mm2 <= trust.max_tissue_mm2
        ),
        f"The model was not checked on pixels coarser than {trust.max_mpp:g} µm.": (
            signals.mpp > trust.max_mpp
        ),
    }
    reasons = [reason for reason, holds in doubts.items() if holds]
    return "uncertain" if reasons else "ok", " ".join([*reasons, card.scope])
