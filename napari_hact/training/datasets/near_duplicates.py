"""Finding near-duplicates: the same tissue, though cropped, turned, mirrored, resized or a JPEG.

An image's signature has two parts. A perceptual hash finds copies of the whole image, and keypoints
at its darkest spots find images that overlap only in part.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from napari_hact.images.grids import Floats, Indices, Mask, pixel_size, resize
from napari_hact.images.region import Region

_HASH_SIZE = 16
_HASHED_SHAPE = 96, 96
_BAND = slice(6, 6 + _HASH_SIZE)
# The hashes of unrelated images differ in about 128 bits, give or take 8.
_MAX_DIFFERENT = 64
_ROWS_AT_ONCE = 1024

_SPOTS = 5
_PAIRS = np.triu_indices(_SPOTS, 1)
_MPP = 1.2
_SPOT_UM, _APART_UM = 3.0, 7.0
_FAINTEST = 1.5
_MOST = 200
_STEP_UM = 0.5
_DESCRIPTOR_STEPS, _POSITION_STEPS = 2.5, 4
_SEPARATE_STEPS = 30
_CANDIDATES = 16


class Keypoints(NamedTuple):
    """A row for each keypoint, in steps of half a micrometre."""

    positions: NDArray[np.int16] = np.empty((0, 2), np.int16)
    descriptors: NDArray[np.uint8] = np.empty((0, len(_PAIRS[0])), np.uint8)
    """The distances between its five nearest spots, which survive turning and mirroring."""


class Signature(NamedTuple):
    phash: Mask
    """The signs of 16 x 16 middling frequencies of the image. They need no true pixel size."""
    keypoints: Keypoints


type Signatures = Sequence[Signature]


def signature_of(image: Region, tissue: Mask) -> Signature:
    small = resize(np.ascontiguousarray(image.pixels[..., 1]), _HASHED_SHAPE).astype(np.float32)
    # The tissue's edge is left out, or all round cores would look alike.
    inner = cv2.erode(resize(tissue.astype(np.float32), _HASHED_SHAPE), np.ones((5, 5))) + 0.01
    texture = np.tanh((small - cv2.GaussianBlur(small, (0, 0), 1.5)) / 20) * inner
    return Signature(cv2.dct(texture)[_BAND, _BAND] > 0, _keypoints(image))


def near_duplicates(first: Signatures, second: Signatures) -> Indices:
    """Two rows: an index into `first` and one into `second`, for each pair that shares tissue."""
    keypoints = ([each.keypoints for each in images] for images in (first, second))
    return np.unique(np.hstack([duplicates(first, second), _overlapping(*keypoints)]), axis=1)


def duplicates(first: Signatures, second: Signatures) -> Indices:
    """The `near_duplicates` that are the same whole image."""
    ours, theirs = (2 * stacked_hashes(each).astype(np.float32) - 1 for each in (first, second))
    pairs = [np.empty((2, 0), np.int64)]
    for turned, start in product(_orientations(theirs), range(0, len(ours), _ROWS_AT_ONCE)):
        agreement = np.tensordot(ours[start : start + _ROWS_AT_ONCE], turned, ((1, 2), (1, 2)))
        rows, columns = np.nonzero(agreement >= _HASH_SIZE**2 - 2 * _MAX_DIFFERENT)
        pairs.append(np.stack([start + rows, columns]))
    return np.hstack(pairs)


def stacked_hashes(signatures: Signatures) -> Mask:
    return np.array([each.phash for each in signatures], bool).reshape(-1, _HASH_SIZE, _HASH_SIZE)


def stacked_keypoints(images: Sequence[Keypoints]) -> tuple[Keypoints, Indices]:
    """The keypoints of all the images, and the index of each row's image."""
    owners = np.repeat(np.arange(len(images)), [len(each.positions) for each in images])
    return Keypoints(*map(np.vstack, zip(Keypoints(), *images, strict=True))), owners


def _orientations(hashes: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """Mirroring an image negates its odd frequencies."""
    flips = np.ones(_HASH_SIZE, np.float32), np.resize([1, -1], _HASH_SIZE).astype(np.float32)
    for turned, down, across in product((hashes, hashes.mT), flips, flips):
        yield turned * down[:, None] * across


def _keypoints(image: Region) -> Keypoints:
    """The clearest keypoints. Each depends only on its own surroundings."""
    spots_um, clarity = _spots(image)
    if len(spots := spots_um / _STEP_UM) < _SPOTS:
        return Keypoints()
    members = KDTree(spots).query(spots, _SPOTS)[1]
    members = members[np.argsort(-clarity[members].min(axis=1), kind="stable")[:_MOST]]
    positions = spots[members[:, 0]].round()
    offsets = np.subtract(*(spots[members[:, n]] for n in _PAIRS))
    descriptors = np.linalg.norm(offsets, axis=-1).round()
    fits = (positions < 2**15).all(axis=1) & (descriptors < 2**8).all(axis=1)
    return Keypoints(positions[fits].astype(np.int16), descriptors[fits].astype(np.uint8))


def _spots(image: Region) -> tuple[Floats, Floats]:
    """The darkest spots in micrometres, and how far each stands out from those around it."""
    green = image.at(_MPP)[..., 1].astype(np.float32)
    inner, outer = (cv2.GaussianBlur(green, (0, 0), n * _SPOT_UM / _MPP) for n in (1, 2))
    dark, side = outer - inner, 2 * round(_APART_UM / _MPP) + 1
    darkest = cv2.dilate(dark, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
    peaks = np.argwhere(((dark == darkest) & (dark > _FAINTEST))[1:-1, 1:-1]) + 1
    # The top of a parabola through each peak and its neighbours.
    top = dark[*peaks.T]
    before, after = (
        np.array([dark[*(peaks + s).T] for s in n * np.eye(2, dtype=int)]) for n in (-1, 1)
    )
    shifts = (after - before) / (2 * (2 * top - before - after) + 1e-6)
    usual = cv2.blur(np.abs(dark), (4 * side, 4 * side))[*peaks.T]
    return (peaks + shifts.T + 0.5) * pixel_size(image.size_um, green.shape), top / usual


def _overlapping(first: Sequence[Keypoints], second: Sequence[Keypoints]) -> Indices:
    """The `near_duplicates` that have keypoints in common."""
    (ours, our_images), (theirs, their_images) = stacked_keypoints(first), stacked_keypoints(second)
    gaps, nearest = KDTree(theirs.descriptors).query(
        ours.descriptors, _CANDIDATES, p=np.inf, distance_upper_bound=_DESCRIPTOR_STEPS, workers=-1
    )
    here, there = np.isfinite(gaps).nonzero()[0], nearest[np.isfinite(gaps)]
    images = np.stack([our_images[here], their_images[there]])
    pairs, counts = np.unique(images, axis=1, return_counts=True)
    order, ends, shared = np.lexsort(images[::-1]), counts.cumsum(), []
    for pair in np.flatnonzero(counts >= 3):
        some = order[ends[pair] - counts[pair] : ends[pair]][:_MOST]
        if _agree_in_geometry(ours.positions[here[some]], theirs.positions[there[some]]):
            shared.append(pair)
    return pairs[:, shared]


def _agree_in_geometry(here: NDArray[np.int16], there: NDArray[np.int16]) -> bool:
    """Single keypoints are alike by chance. Three that form the same triangle are not."""
    apart = cdist(here, here)
    agrees = (np.abs(apart - cdist(there, there)) <= _POSITION_STEPS) & (apart >= _SEPARATE_STEPS)
    links = agrees.astype(np.float32)
    return bool((links @ links)[agrees].any())
