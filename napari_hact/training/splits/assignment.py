"""Assigning cases to splits and folds by seed, with each patient, slide and tissue in only one."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_hact.images.grids import Indices, Mask
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.near_duplicates import Signatures, near_duplicates

TRAIN, VALIDATION, TEST, UNASSIGNED, LEFT_OUT = range(5)
"""The splits as numbers. A lower one is nearer to training."""
SPLIT_NAMES = {TRAIN: "train", VALIDATION: "validation", TEST: "test", LEFT_OUT: "left out"}
UNNAMED = -1
"""In place of a group's number, for a case whose patient is not known."""

_HELD_OUT_SHARE = 0.15


def related_groups(cases: Sequence[Case], signatures: Signatures) -> Indices:
    """Number the sets of cases that a patient, a slide or shared tissue connects."""
    pairs = [near_duplicates(signatures, signatures)]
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


def spread_over_groups(splits: Indices, groups: Indices) -> Indices:
    """Give each case the split nearest to training that any case of its group has."""
    lowest = np.full(groups.max(initial=0) + 1, UNASSIGNED)
    np.minimum.at(lowest, groups, splits)
    return lowest[groups]


def assign_splits(
    labels: Indices,
    groups: Indices,
    given: Indices,
    earlier: Indices,
    *,
    seed: int,
    min_groups: int,
) -> Indices:
    """Return each case's split.

    `given` is the dataset's own assignment. A split that it lacks is drawn from the other cases, of
    the classes that have `min_groups` groups. `earlier` is where the starting model had each case:
    what that was fitted or tuned to is never drawn for a stricter split.
    """
    strictest = np.full(groups.max() + 1, -1)
    np.maximum.at(strictest, groups, np.where(given == UNASSIGNED, -1, given))
    splits = np.where(given == UNASSIGNED, strictest[groups].clip(min=TRAIN), given)
    # Dropping from the training split keeps a published test set whole.
    splits[splits < strictest[groups]] = LEFT_OUT
    earlier, rng = spread_over_groups(earlier, groups), np.random.default_rng(seed)
    counts = np.zeros((groups.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (groups, labels), splits != LEFT_OUT)
    share = np.maximum(1, (_HELD_OUT_SHARE * counts.sum(axis=0)).round())
    quota = share * ((counts > 0).sum(axis=0) >= min_groups)
    missing = [split for split in (TEST, VALIDATION) if split not in splits]
    for split in missing if quota.any() else ():
        splits[(splits == TRAIN) & (earlier == split)] = split
    for done, split in enumerate(missing):
        free = np.unique(groups[(splits == TRAIN) & (earlier >= split)])
        have = counts[np.unique(groups[splits == split])].sum(axis=0)
        spare = (counts[np.unique(groups[splits == TRAIN])] > 0).sum(axis=0) - len(missing) + done
        splits[np.isin(groups, free[_draw(counts[free], have, quota, spare, rng)])] = split
    return splits


def assign_folds(labels: Indices, groups: Indices, count: int, seed: int) -> Indices:
    """Put whole groups into folds that have similar numbers of each class."""
    counts = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(counts, (groups, labels), 1)
    counts /= counts.sum(axis=0).clip(min=1)
    order = np.random.default_rng(seed).permutation(len(counts))
    folds, held = np.zeros(len(counts), np.int64), np.zeros((count, counts.shape[1]))
    for group in order[np.argsort(-counts[order].sum(axis=1), kind="stable")]:
        folds[group] = (held @ counts[group]).argmin()
        held[folds[group]] += counts[group]
    return folds[groups]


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
