"""Scores for segmentations and for classes."""

import numpy as np

from napari_hact.images.grids import Labels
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
