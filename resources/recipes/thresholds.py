"""The breast models' thresholds, fitted to the answers of both runs on what each left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from trials import BACH, FOCUS, LABORATORY, OTHER_BREAST, OTHER_ORGAN, OUTLINES, PATIENTS, Trial

from napari_hact.models.classifier import Prediction
from napari_hact.spec.answer import Answer
from napari_hact.spec.card import ModelCard, Trust
from napari_hact.training.fit.calibration import fit_temperature, focus_limits, rounded

# Each source counts alike, however many images it has.
SOURCES = [(BACH,), tuple(OUTLINES), (PATIENTS,), (LABORATORY,)]
# The sizes that the trials check, and limits that hardly any training image reaches.
LIMITS = {
    "min_fine_detail": -1.05,
    "min_softest_detail": -1.0,
    "min_nucleus_um2": 12.5,
    "doubtful_nucleus_um2": 14.5,
    "min_tissue_mm2": 0.04,
    "max_tissue_mm2": 2.25,
    "max_mpp": 1.35,
}

# Fitted on so few patients, lower thresholds do far worse on others.
_STEPS = (np.arange(82, 101, 2) / 100).tolist()
_OK_ACCURACY, _SET_ACCURACY = 0.905, 0.93
# A new patient's focus may be fainter than the faintest that was tried.
_FOCUS_MARGIN = 0.4
# Benign lesions of the stroma are called Normal with any confidence.
_NEVER_ALONE = {"Normal": 1.0}


class Tried(NamedTuple):
    trial: Trial
    prediction: Prediction


def fit_trust(card: ModelCard, tried: Sequence[Tried]) -> Trust:
    sources = [[each for each in tried if each.trial.kind in kinds] for kinds in SOURCES]
    trust = card.trust.model_copy(update=LIMITS | _tissue_limits(tried))

    def changed(**fields: object) -> Trust:
        return trust.model_copy(update=fields)

    def hits(limits: Trust, is_counted) -> list[list[bool]]:
        """For each source, whether each counted answer allows its label."""
        judge = card.model_copy(update={"trust": limits})
        judged = [[(each.trial, each.prediction.answer(judge)) for each in s] for s in sources]
        return [[is_right(card, *each) for each in own if is_counted(each[1])] for own in judged]

    even = [each[n % len(each)] for each in sources for n in range(max(map(len, sources)))]
    temperature = fit_temperature(
        np.array([each.prediction.logits for each in even]),
        card.allowed[[list(card.labels).index(each.trial.label) for each in even]],
    )
    trust = changed(temperature=rounded(temperature), by_class=_NEVER_ALONE)
    trust = changed(**_focus_limits(tried))

    def lowest(is_enough) -> float:
        return next(step for step in _STEPS if step == 1 or is_enough(step))

    def is_reliable_everywhere(step: float) -> bool:
        right = hits(changed(min_confidence=step), lambda each: each.status == "ok")
        return all(np.mean(each) >= _OK_ACCURACY for each in right if each)

    trust = changed(min_confidence=lowest(is_reliable_everywhere))

    def decides_reliably(step: float) -> bool:
        right = hits(changed(coverage=step), lambda each: is_decided(card, each))
        return np.mean([np.mean(each) for each in right if each] or [0]) >= _SET_ACCURACY

    return changed(coverage=lowest(decides_reliably))


def is_decided(card: ModelCard, answer: Answer) -> bool:
    """Whether it says if there is carcinoma."""
    return any({*answer.among} <= {*group.classes} for group in card.groups.values())


def is_right(card: ModelCard, trial: Trial, answer: Answer) -> bool:
    return bool({*answer.among} & {*card.labels[trial.label]})


def _tissue_limits(tried: Sequence[Tried]) -> dict[str, float]:
    """The organ's limits are set by other organs, and novelty's by the strangest breast source."""

    def bound(kinds: Sequence[str], name: str, share: float) -> float:
        own = [each.prediction.signals for each in tried if each.trial.kind in kinds]
        return rounded(np.quantile([getattr(each, name) for each in own], share))

    breast = *SOURCES, (OTHER_BREAST,)
    return {
        "doubtful_organ": bound([OTHER_ORGAN], "other_organ", 0.05),
        "unfamiliar_organ": bound([OTHER_ORGAN], "other_organ", 0.2),
        "doubtful_novelty": max(bound(kinds, "novelty", 0.95) for kinds in breast),
        "unfamiliar_novelty": max(bound(kinds, "novelty", 1) for kinds in breast),
        "doubtful_texture": max(bound(kinds, "texture_novelty", 1) for kinds in breast),
    }


def _focus_limits(tried: Sequence[Tried]) -> dict[str, object]:
    """Every pasted invasive focus raises a doubt, and few mild images have a decisive one."""
    whole = [each for each in tried if each.trial.kind in (BACH, PATIENTS)]
    mild = [
        each.prediction.signals.foci
        for each in whole
        if each.trial.label in ("Normal", "Benign", "NoCarcinoma")
    ]
    pasted = [e.prediction.signals.foci["Invasive"] for e in tried if e.trial.kind == FOCUS]
    return {
        "doubtful_foci": focus_limits(mild, 0.9)
        | {"Invasive": rounded(min(pasted) - _FOCUS_MARGIN)},
        "decisive_focus": max(0, focus_limits(mild, 0.94)["Invasive"]),
    }
