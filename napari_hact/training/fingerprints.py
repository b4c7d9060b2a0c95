"""Recognising an image again, though it is cropped, turned, mirrored, resized or a JPEG."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_hact.images.grids import Indices, Mask, resize
from napari_hact.images.region import Region
from napari_hact.training.landmarks import Landmarks, find_landmarks, overlaps

SIDE = 16

# Unrelated images differ in about 128 signs, give or take 8.
_MAX_DIFFERENT = 64
_ROWS_AT_ONCE = 1024
_SHAPE = 96, 96
_BAND = slice(6, 6 + SIDE)


class Fingerprint(NamedTuple):
    signs: Mask
    """Of 16 x 16 middling frequencies of the whole image. They need no true pixel size."""
    landmarks: Landmarks


Fingerprints = Sequence[Fingerprint]


def fingerprint(image: Region, tissue: Mask) -> Fingerprint:
    small = resize(np.ascontiguousarray(image.pixels[..., 1]), _SHAPE).astype(np.float32)
    # The tissue's edge is left out, or all round cores would look alike.
    inner = cv2.erode(resize(tissue.astype(np.float32), _SHAPE), np.ones((5, 5))) + 0.01
    texture = np.tanh((small - cv2.GaussianBlur(small, (0, 0), 1.5)) / 20) * inner
    return Fingerprint(cv2.dct(texture)[_BAND, _BAND] > 0, find_landmarks(image))


def matches(first: Fingerprints, second: Fingerprints) -> Indices:
    """Two rows: an index into `first` and one into `second`, for each pair that shares tissue."""
    landmarks = ([each.landmarks for each in side] for side in (first, second))
    return np.unique(np.hstack([repeats(first, second), overlaps(*landmarks)]), axis=1)


def stacked_signs(fingerprints: Fingerprints) -> Mask:
    return np.array([each.signs for each in fingerprints], bool).reshape(-1, SIDE, SIDE)


def repeats(first: Fingerprints, second: Fingerprints) -> Indices:
    """The `matches` that are the same whole image."""
    ours, theirs = (2 * stacked_signs(each).astype(np.float32) - 1 for each in (first, second))
    pairs = [np.empty((2, 0), np.int64)]
    for turned, start in product(_orientations(theirs), range(0, len(ours), _ROWS_AT_ONCE)):
        agreement = np.tensordot(ours[start : start + _ROWS_AT_ONCE], turned, ((1, 2), (1, 2)))
        rows, columns = np.nonzero(agreement >= SIDE**2 - 2 * _MAX_DIFFERENT)
        pairs.append(np.stack([start + rows, columns]))
    return np.hstack(pairs)


def _orientations(signs: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """Mirroring an image negates its odd frequencies."""
    flips = np.ones(SIDE, np.float32), np.resize([1, -1], SIDE).astype(np.float32)
    for turned, down, across in product((signs, signs.mT), flips, flips):
        yield turned * np.outer(down, across)
