"""Measuring label images without a loop over their objects. Object `i` has the label `i + 1`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_hact.images.grids import Floats, Indices, Labels, Mask


def keep_labels(labels: Labels, keep: Mask) -> Labels:
    """Drop the objects not marked in `keep`, and number the rest from 1."""
    numbers = np.zeros(len(keep) + 1, np.int32)
    numbers[1:][keep] = np.arange(1, keep.sum() + 1)
    return numbers[labels]


def renumbered(labels: NDArray[Any]) -> Labels:
    """Number any labelling from 1 without gaps."""
    result = np.zeros(labels.shape, np.int32)
    labelled = labels != 0
    result[labelled] = np.unique(labels[labelled], return_inverse=True)[1] + 1
    return result


def pixel_counts(labels: Labels, count: int = 0) -> Indices:
    return np.bincount(labels[labels > 0], minlength=count + 1)[1:]


def group_means(owners: NDArray[Any], values: NDArray[Any], count: int) -> Floats:
    """Average the rows of `values` that share an owner, for owners 0 to `count` - 1."""
    sums = [np.bincount(owners, column, minlength=count) for column in values.T]
    return np.column_stack(sums) / np.bincount(owners, minlength=count).clip(min=1)[:, None]


def labelled_pixels(labels: Labels) -> tuple[Indices, Indices]:
    """Return the object and the (row, column) of every labelled pixel."""
    where = np.flatnonzero(labels != 0)
    return labels.take(where).astype(np.int64) - 1, np.column_stack(
        np.divmod(where, labels.shape[1])
    )


def overlaps(first: Labels, second: Labels) -> sparse.csr_array:
    """Count the pixels that each object of `first` (rows) shares with each of `second`."""
    both = (first > 0) & (second > 0)
    pairs = first[both] - 1, second[both] - 1
    shape = int(first.max(initial=0)), int(second.max(initial=0))
    return sparse.coo_array((np.ones(len(pairs[0]), np.int64), pairs), shape=shape).tocsr()


def unique_pairs(first: NDArray[Any], second: NDArray[Any]) -> Indices:
    """Return each unordered pair of different numbers once, as two rows with the lower first."""
    low, high = np.minimum(first, second).astype(np.int64), np.maximum(first, second)
    keys = np.unique((low << 32 | high)[low != high])
    return np.stack([keys >> 32, keys & 0xFFFFFFFF])


def touching(labels: Labels) -> Indices:
    """Return the pairs of objects that touch, by a side or a corner."""
    shifted = [
        (labels[:, :-1], labels[:, 1:]),
        (labels[:-1], labels[1:]),
        (labels[:-1, :-1], labels[1:, 1:]),
        (labels[:-1, 1:], labels[1:, :-1]),
    ]
    borders = [(a[differ], b[differ]) for a, b in shifted for differ in [a != b]]
    pairs = unique_pairs(*(np.concatenate(side) for side in zip(*borders, strict=True)))
    return pairs[:, pairs[0] > 0] - 1
