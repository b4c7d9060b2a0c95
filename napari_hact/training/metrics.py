"""Scores for segmentations and for classes."""

import numpy as np

from napari_hact.images.grids import Floats, Indices, Labels, Mask
from napari_hact.images.labels import overlaps, pixel_counts, renumbered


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
