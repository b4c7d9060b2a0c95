"""Thresholds and scores of the breast models, from their answers on the trials."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from bach import LIMITS, TASK
from records import Trial, logits_without_a_fifth
from scipy.special import softmax

from napari_hact.models.card import ModelCard, Score, Trust
from napari_hact.models.model import Model
from napari_hact.models.prediction import Prediction
from napari_hact.training.building import card_scores
from napari_hact.training.calibration import calibrated, fit_temperature
from napari_hact.training.encoder import MeanPooled
from napari_hact.training.evaluation import Evaluation, Outcome
from napari_hact.training.metrics import calibration_error

CLASSES = list(TASK.classes)
SAME_TISSUE = "rotated", "mirrored", "resampled", "JPEG"
# New patients are harder than these folds, and at least half of them should still be `ok`.
OK_SHARE = 0.66


class Answer(NamedTuple):
    trial: Trial
    prediction: Prediction


class Judged(NamedTuple):
    kind: str
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class Fold:
    model: Model
    mean_pooled: MeanPooled
    answers: list[Answer]

    @property
    def whole(self) -> list[Answer]:
        return [each for each in self.answers if each.trial.kind == "whole"]


def fit_trust(card: ModelCard, folds: list[Fold]) -> Trust:
    """The limits that `card` has from its own training images stay."""
    whole = [each for fold in folds for each in fold.whole]
    truth = np.array([CLASSES.index(each.trial.case.label) for each in whole])
    trust = calibrated(card.trust, TASK, [each.prediction for each in whole], truth)
    # Users' outlines are smaller and harder than whole images.
    sizes = "whole", "0.11 mm²", "0.25 mm²"
    usual = [each for fold in folds for each in fold.answers if each.trial.kind in sizes]
    temperature = fit_temperature(
        np.array([each.prediction.logits for each in usual]),
        np.array([CLASSES.index(each.trial.case.label) for each in usual]),
    )
    lenient = trust.model_copy(update={"temperature": round(temperature, 2), "min_confidence": 0})
    outcomes = [each.outcome for each in judged(whole, card, lenient)]
    confidence = [max(each.probabilities.values()) * (each.status == "ok") for each in outcomes]
    threshold = round(float(np.quantile(confidence, 1 - OK_SHARE)), 3)
    return lenient.model_copy(update=LIMITS | {"min_confidence": threshold})


def judged(answers: list[Answer], card: ModelCard, trust: Trust) -> list[Judged]:
    card = card.model_copy(update={"trust": trust})
    return [
        Judged(trial.kind, Outcome(trial.case, *prediction.verdict(card)))
        for trial, prediction in answers
    ]


def cross_judged(folds: list[Fold]) -> list[Judged]:
    """Judge each fold by thresholds that were fitted on the other folds."""
    return [
        each
        for fold in folds
        for each in judged(
            fold.answers,
            fold.model.card,
            fit_trust(fold.model.card, [f for f in folds if f is not fold]),
        )
    ]


def scores(folds: list[Fold]) -> tuple[Score, ...]:
    whole = [each.outcome for each in cross_judged(folds) if each.kind == "whole"]
    where = (
        f"{len(whole)} BACH images, each by a model trained in the same way without its fold. "
        "Patients recur across folds, so new patients will score lower."
    )
    alone = [
        Outcome(trial.case, "ok", "", _named(fold.mean_pooled.head(trial.mean_feature).tolist()))
        for fold in folds
        for trial, _ in fold.whole
    ]
    encoder = card_scores(_evaluation(alone), where)[0]
    renamed = encoder.model_copy(update={"name": f"{encoder.name} of the encoder alone"})
    return *card_scores(_evaluation(whole), where), renamed


def print_figures(card: ModelCard, folds: list[Fold], others: list[Answer]) -> None:
    print(f"\n# {card.name}\n{card.trust}")
    for score in card.scores:
        print(score.name, score.value, score.interval)
    results = cross_judged(folds)
    whole = {each.outcome.case.name: each.outcome for each in results if each.kind == "whole"}
    evaluation = _evaluation(list(whole.values()))
    confidence = evaluation.probabilities.max(axis=1)
    error = calibration_error(confidence, evaluation.probabilities.argmax(1) == evaluation.truth)
    print(evaluation.confusion)
    print(f"Mean confidence {confidence.mean():.3f}, calibration error {error:.3f}")
    # Most images from other sources are too small to be `ok`, which would prove nothing.
    results += judged(others, card, card.trust.model_copy(update={"min_tissue_mm2": 0}))
    for kind in dict.fromkeys(each.kind for each in results):
        group = [each.outcome for each in results if each.kind == kind]
        right = [each.status for each in group if each.case and each.prediction == each.case.label]
        statuses = dict(Counter(each.status for each in group))
        print(
            f"{kind}: {len(group)} {statuses}, right {len(right)}, ok and right {right.count('ok')}"
        )
    pairs = [(whole[each.case.name], each) for kind, each in results if kind in SAME_TISSUE]
    same = [a.prediction == b.prediction for a, b in pairs if a.status == "ok"]
    print(f"Same class for the same tissue: {sum(same)} of {len(same)} ok cases")
    if card.architecture.kind == "hact":
        _print_faithfulness(folds, card.trust.temperature)


def _print_faithfulness(folds: list[Fold], temperature: float) -> None:
    drops: dict[str, list[float]] = {}
    for fold in folds:
        for trial, prediction in fold.whole:
            label = int(prediction.logits.argmax())
            for removed, logits in logits_without_a_fifth(trial, fold.model, label).items():
                before, after = softmax(np.array([prediction.logits, logits]) / temperature, axis=1)
                drops.setdefault(removed, []).append(before[label] - after[label])
    for removed, drop in drops.items():
        margin = 1.96 * np.std(drop) / len(drop) ** 0.5
        print(f"{removed}: removing its top fifth lowers p by {np.mean(drop):.3f} ± {margin:.3f}")


def _evaluation(outcomes: list[Outcome]) -> Evaluation:
    return Evaluation("", TASK, [replace(each, group=n) for n, each in enumerate(outcomes)])


def _named(logits: list[float]) -> dict[str, float]:
    return dict(zip(CLASSES, softmax(logits), strict=True))
