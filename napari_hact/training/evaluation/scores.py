"""The scores of a classifier, with bootstrap intervals over patients, and of a segmentation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from napari_hact.images.grids import Floats, Indices, Labels, Mask
from napari_hact.images.labels import overlaps, pixel_counts, renumbered

BALANCED_ACCURACY = "balanced_accuracy"
TITLES = {
    BALANCED_ACCURACY: "Balanced accuracy",
    "weighted_f1": "Weighted F1",
    "macro_auc": "Macro AUC",
    "quadratic_kappa": "Quadratic kappa",
    "ok_share": "Share of answers that are ok",
    "ok_accuracy": "Share of ok answers that are right",
    "label_in_among": "Share of labels that are not ruled out",
    "decided_share": "Share of answers that rule out one of the two",
    "decided_accuracy": "Share of those that are right",
}

_RESAMPLES = 1000


class Estimate(NamedTuple):
    """A score with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def score(
    truth: Indices,
    probabilities: Floats,
    groups: Indices,
    classes: Sequence[str],
    *,
    ordered: bool = False,
    shares: Mapping[str, tuple[Mask, Mask]] | None = None,
) -> dict[str, Estimate]:
    """Each score that the cases define. Means are over the classes that have cases.

    `shares` are further scores: how many of the second mask's cases are in the first.
    """
    weights, count = _resampled(groups), len(set(groups.tolist()))
    predicted, n = probabilities.argmax(axis=1), len(classes)
    confusion = np.stack([np.bincount(truth * n + predicted, w, n * n) for w in weights])
    confusion, present = confusion.reshape(-1, n, n), np.unique(truth)
    hits, true, called = confusion.diagonal(0, 1, 2), confusion.sum(axis=2), confusion.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        f1 = 2 * hits / (true + called)
        areas = [_auc(truth == label, probabilities[:, label], weights) for label in present]
        scores = {
            BALANCED_ACCURACY: (hits / true)[:, present].mean(axis=1),
            "weighted_f1": np.nansum(f1 * true, axis=1) / true.sum(axis=1),
            "macro_auc": np.mean(areas, axis=0),
        }
        if ordered:
            cost = np.subtract.outer(range(n), range(n)) ** 2
            by_chance = ((true @ cost) * called).sum(axis=1) / true.sum(axis=1)
            scores["quadratic_kappa"] = 1 - (confusion * cost).sum(axis=(1, 2)) / by_chance
        for name, (counted, of) in (shares or {}).items():
            scores[name] = weights @ (counted & of) / (weights @ of)
    scores |= {f"f1_{classes[label]}": f1[:, label] for label in present.tolist()}
    return {name: _estimate(each, count) for name, each in scores.items() if np.isfinite(each[0])}


def gain(truth: Indices, ours: Indices, theirs: Indices, groups: Indices) -> Estimate:
    """How much higher our balanced accuracy is, on the same cases in each resample."""
    weights, won = _resampled(groups), (ours == truth).astype(int) - (theirs == truth)
    members = truth[:, None] == np.unique(truth)
    with np.errstate(invalid="ignore"):
        gains = ((weights * won) @ members / (weights @ members)).mean(axis=1)
    figures = gains[0], *np.nanquantile(gains, [0.025, 0.975])
    return Estimate(*(round(float(each), 4) for each in figures))


def _resampled(groups: Indices) -> Floats:
    """A row of weights for the cases as they are, and one for each resample."""
    groups = np.unique(groups, return_inverse=True)[1]
    count = groups.max() + 1
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return np.vstack([np.ones(count), drawn])[:, groups]


def _auc(positive: Mask, values: Floats, weights: Floats) -> Floats:
    order = np.argsort(values[~positive])
    negatives = values[~positive][order]
    below = np.pad(weights[:, ~positive][:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    # A tie counts half.
    beaten = sum(below[:, negatives.searchsorted(values[positive], s)] for s in ("left", "right"))
    pairs = weights[:, positive].sum(axis=1) * below[:, -1]
    return (weights[:, positive] * beaten).sum(axis=1) / 2 / pairs


def _estimate(values: Floats, n_groups: int) -> Estimate:
    low, high = np.nanquantile(values, [0.025, 0.975])
    # Resampling cases that are all right, or all wrong, would claim certainty.
    if low == high:
        sure = 0.025 ** (1 / n_groups)
        low, high = low * sure, 1 - (1 - high) * sure
    return Estimate(*(round(float(each), 4) for each in (values[0], low, high)))


def instance_scores(truth: Labels, found: Labels) -> tuple[float, float]:
    """Return the aggregated Jaccard index (Kumar et al., 2017) and the panoptic quality."""
    truth, found = renumbered(truth), renumbered(found)
    if not truth.any() or not found.any():
        return (float(truth.any() == found.any()),) * 2
    true_areas, found_areas = pixel_counts(truth), pixel_counts(found)
    shared = overlaps(truth, found).toarray()
    iou = shared / (true_areas[:, None] + found_areas - shared)
    hit = np.flatnonzero(shared.any(axis=1))
    best = iou[hit].argmax(axis=1)
    intersection = shared[hit, best].sum()
    unused = np.delete(found_areas, best).sum()
    aji = intersection / (true_areas.sum() + found_areas[best].sum() - intersection + unused)
    pq = 2 * iou[iou > 0.5].sum() / sum(iou.shape)
    return float(aji), float(pq)


def confusion_matrix(truth: Indices, predicted: Indices, n_classes: int) -> Indices:
    """Rows are the true classes."""
    return np.bincount(truth * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, -1)


def balanced_accuracy(truth: Indices, predicted: Indices) -> float:
    return float(np.mean([(predicted[truth == label] == label).mean() for label in set(truth)]))


def calibration_error(confidence: Floats, correct: Mask, bins: int = 5) -> float:
    """The mean gap between confidence and accuracy, over bins that hold equally many cases."""
    groups = np.array_split(np.argsort(confidence), bins)
    return float(sum(abs((confidence - correct)[group].sum()) for group in groups) / len(correct))


def matched_points(truth_um: Floats, found_um: Floats, within_um: float = 3.0) -> int:
    """How many points can be paired, each with one other, within the distance."""
    is_close = csr_array(cdist(truth_um, found_um) <= within_um)
    return int((maximum_bipartite_matching(is_close) >= 0).sum())
