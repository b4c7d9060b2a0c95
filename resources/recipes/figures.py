"""Thresholds and scores, from the records of `trials.py`."""

from collections import Counter

import numpy as np
from scipy.special import softmax
from scipy.stats import binomtest

from napari_hact.models.card import ModelCard, Score, Trust
from napari_hact.models.trust import Signals, judge
from napari_hact.training import metrics

UNCALIBRATED = Trust(
    temperature=1,
    min_confidence=0,
    doubtful_novelty=2,
    unfamiliar_novelty=2,
    min_fine_detail=-0.95,
    min_nucleus_um2=14.5,
    min_tissue_mm2=0.1,
    max_tissue_mm2=2.25,
    max_mpp=1.02,
)
SAME_TISSUE = "rotated", "mirrored", "resampled", "JPEG"
# New patients are harder than these folds, and at least half of them should still be `ok`.
OK_SHARE = 0.66


def fit_trust(name: str, records: list[dict]) -> Trust:
    usual = [
        each
        for each in records
        if each["kind"] in ("whole", "0.11 mm²", "0.25 mm²") and name in each
    ]
    temperature = metrics.fit_temperature(_column(usual, name), _column(usual, "label"))
    whole = [each for each in usual if each["kind"] == "whole"]
    novelty = np.array([Signals(*each["signals"]).novelty for each in whole])
    doubtful, unfamiliar = np.quantile(novelty, [0.85, 0.95])
    confidence = softmax(_column(whole, name) / temperature, axis=1).max(axis=1)
    fitted = {
        "temperature": temperature,
        "min_confidence": np.quantile(confidence * (novelty <= doubtful), 1 - OK_SHARE),
        "doubtful_novelty": doubtful,
        "unfamiliar_novelty": unfamiliar,
    }
    return UNCALIBRATED.model_copy(update={key: round(float(v), 4) for key, v in fitted.items()})


def judged(card: ModelCard, records: list[dict], trust: Trust) -> list[dict]:
    results, card = [], card.model_copy(update={"trust": trust})
    for each in records:
        if card.name not in each:
            results.append(each | {"status": "refused", "predicted": -1})
            continue
        p = softmax(np.divide(each[card.name], trust.temperature))
        status = judge(card, p.max(), Signals(*each["signals"]))[0]
        results.append(each | {"status": status, "predicted": p.argmax(), "confidence": p.max()})
    return results


def cross_judged(card: ModelCard, folds: list[list[dict]]) -> list[dict]:
    """Judge each fold by thresholds that were fitted on the other folds."""
    results = []
    for fold in folds:
        trust = fit_trust(
            card.name, [each for other in folds if other is not fold for each in other]
        )
        results += judged(card, fold, trust)
    return results


def scores(card: ModelCard, folds: list[list[dict]]) -> tuple[Score, ...]:
    whole = [each for each in cross_judged(card, folds) if each["kind"] == "whole"]
    truth, predicted = _column(whole, "label"), _column(whole, "predicted")
    ok, alone = _column(whole, "status") == "ok", _column(whole, "mean-pooled").argmax(axis=1)
    figures = {
        "Balanced accuracy": _balanced(truth, predicted),
        "Balanced accuracy of the encoder alone": _balanced(truth, alone),
        "Share of answers that are ok": _share(ok),
        "Share of ok answers that are right": _share((truth == predicted)[ok]),
    }
    where = (
        f"{len(whole)} BACH images, each by a model trained in the same way without its fold. "
        "Patients recur across folds, so new patients will score lower."
    )
    return tuple(
        Score(
            name=name,
            value=round(value, 3),
            interval=np.round(interval, 3).tolist(),
            measured_on=where,
        )
        for name, (value, interval) in figures.items()
    )


def print_figures(card: ModelCard, folds: list[list[dict]], others: list[dict]) -> None:
    print(f"\n# {card.name}\n{card.trust}")
    for score in card.scores:
        print(score.name, score.value, score.interval)
    records = cross_judged(card, folds)
    whole = {each["image"]: each for each in records if each["kind"] == "whole"}
    truth, predicted, confidence = (
        _column(whole.values(), key) for key in ("label", "predicted", "confidence")
    )
    print(metrics.confusion_matrix(truth, predicted, len(card.classes)))
    error = metrics.calibration_error(confidence, truth == predicted)
    print(f"Mean confidence {confidence.mean():.3f}, calibration error {error:.3f}")
    records += judged(card, others, card.trust)
    for kind in dict.fromkeys(each["kind"] for each in records):
        group = [each for each in records if each["kind"] == kind]
        right = [each["status"] for each in group if each["predicted"] == each["label"]]
        statuses = dict(Counter(each["status"] for each in group))
        print(
            f"{kind}: {len(group)} {statuses}, right {len(right)}, ok and right {right.count('ok')}"
        )
    pairs = [(whole[each["image"]], each) for each in records if each["kind"] in SAME_TISSUE]
    same = [a["predicted"] == b["predicted"] for a, b in pairs if a["status"] == "ok"]
    print(f"Same class for the same tissue: {sum(same)} of {len(same)} ok cases")
    if card.architecture.kind == "hact":
        cases = np.arange(len(whole)), predicted
        before = softmax(_column(whole.values(), card.name) / card.trust.temperature, axis=1)[cases]
        for removed in ("top", "random"):
            logits = np.array([each["drops"][removed] for each in whole.values()])
            drop = before - softmax(logits / card.trust.temperature, axis=1)[cases]
            margin = 1.96 * drop.std() / len(drop) ** 0.5
            print(f"Removing the {removed} fifth lowers it by {drop.mean():.3f} ± {margin:.3f}")


def _column(records, key: str) -> np.ndarray:
    return np.array([each[key] for each in records])


def _balanced(truth: np.ndarray, predicted: np.ndarray) -> tuple:
    return metrics.balanced_accuracy(truth, predicted), metrics.balanced_accuracy_interval(
        truth, predicted
    )


def _share(hits: np.ndarray) -> tuple:
    return float(hits.mean()), binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
