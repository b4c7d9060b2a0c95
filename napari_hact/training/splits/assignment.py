"""Seeded splits that keep each patient, each slide and shared tissue on one side."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_hact.images.grids import Indices, Mask
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.near_duplicates import Fingerprints, matches

TRAIN, VALIDATION, TEST, UNASSIGNED, LEFT_OUT = range(5)
SIDE_NAMES = {TRAIN: "train", VALIDATION: "validation", TEST: "test", LEFT_OUT: "left out"}

_HELD_OUT_SHARE = 0.15


def related_groups(cases: Sequence[Case], fingerprints: Fingerprints) -> Indices:
    """Number the sets of cases that a patient, a slide or shared tissue connects."""
    pairs = [matches(fingerprints, fingerprints)]
    first: dict[tuple[int, str], int] = {}
    for index, case in enumerate(cases):
        for kind, name in enumerate((case.patient, case.slide, case.cluster)):
            if name:
                # A spreadsheet turns 007 into 7.
                key = kind, name.casefold().lstrip("0")
                pairs.append(np.array([[index], [first.setdefault(key, index)]]))
    edges = np.hstack(pairs)
    links = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (len(cases),) * 2)
    return connected_components(links, directed=False)[1].astype(np.int64)


def spread(sides: Indices, groups: Indices) -> Indices:
    """Give each case the side nearest to training that any case of its group has."""
    lowest = np.full(groups.max(initial=0) + 1, UNASSIGNED)
    np.minimum.at(lowest, groups, sides)
    return lowest[groups]


def split(
    labels: Indices,
    groups: Indices,
    given: Indices,
    earlier: Indices,
    *,
    seed: int,
    min_groups: int,
) -> Indices:
    """Return each case's side.

    `given` is the dataset's own split. A side that it lacks is drawn from the other cases, from
    the classes that have `min_groups` groups. `earlier` is where the starting model had each case:
    what that was fitted or tuned to is never drawn for a stricter side.
    """
    strictest = np.full(groups.max() + 1, -1)
    np.maximum.at(strictest, groups, np.where(given == UNASSIGNED, -1, given))
    sides = np.where(given == UNASSIGNED, strictest[groups].clip(min=TRAIN), given)
    # Dropping from the training side keeps a published test set whole.
    sides[sides < strictest[groups]] = LEFT_OUT
    earlier, rng = spread(earlier, groups), np.random.default_rng(seed)
    counts = np.zeros((groups.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (groups, labels), sides != LEFT_OUT)
    share = np.maximum(1, (_HELD_OUT_SHARE * counts.sum(axis=0)).round())
    quota = share * ((counts > 0).sum(axis=0) >= min_groups)
    missing = [side for side in (TEST, VALIDATION) if side not in sides]
    for side in missing:
        sides[(sides == TRAIN) & (earlier == side)] = side
    for done, side in enumerate(missing):
        free = np.unique(groups[(sides == TRAIN) & (earlier >= side)])
        have = counts[np.unique(groups[sides == side])].sum(axis=0)
        spare = (counts[np.unique(groups[sides == TRAIN])] > 0).sum(axis=0) - len(missing) + done
        sides[np.isin(groups, free[_draw(counts[free], have, quota, spare, rng)])] = side
    return sides


def folds(labels: Indices, groups: Indices, count: int, seed: int) -> Indices:
    """Deal whole groups into folds with similar numbers of each class."""
    counts = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(counts, (groups, labels), 1)
    counts /= counts.sum(axis=0).clip(min=1)
    order = np.random.default_rng(seed).permutation(len(counts))
    dealt, held = np.zeros(len(counts), np.int64), np.zeros((count, counts.shape[1]))
    for group in order[np.argsort(-counts[order].sum(axis=1), kind="stable")]:
        dealt[group] = (held @ counts[group]).argmin()
        held[dealt[group]] += counts[group]
    return dealt[groups]


def _draw(counts: Indices, have: Indices, quota: Indices, spare: Indices, rng: Generator) -> Mask:
    """Choose groups that come near each class's quota, and take at most its `spare` groups."""

    def miss(total: Indices) -> float:
        absent = (total == 0) & (quota > 0)
        return float((np.abs(total - quota) / quota.clip(min=1)).sum() + 1000 * absent.sum())

    def attempt() -> tuple[float, Mask]:
        chosen, total, left = np.zeros(len(counts), bool), have, spare
        for group in rng.permutation(len(counts)):
            present = counts[group] > 0
            if (left[present] > 0).all() and miss(total + counts[group]) < miss(total):
                chosen[group], total, left = True, total + counts[group], left - present
        return miss(total), chosen

    attempts = [attempt() for _ in range(np.clip(5000 // max(1, len(counts)), 1, 50))]
    return min(attempts, key=lambda each: each[0])[1]
