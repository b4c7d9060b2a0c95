"""Finding nuclei: the network's maps, then a watershed."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, special
from skimage.segmentation import watershed

from napari_hact.backbone.building import NucleiNetwork
from napari_hact.backbone.nuclei_net import TypeBranch
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.images.grids import Floats, Labels, Mask, resize_nearest
from napari_hact.images.labels import group_means, keep_labels, labelled_pixels, pixel_counts
from napari_hact.images.region import Region
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.preprocessing import NUCLEUS_TYPES, NucleiSettings

_MIN_MARKER_PIXELS = 6
_STRIP_PIXELS, _STRIP_HALO = 2_000_000, 64
_HOVER_APERTURE = 21
_HOVER_MARKER_PIXELS = 10
_HOVER_MARKER_EDGE = 0.4


def find_nuclei(
    region: Region,
    tissue: Mask,
    network: NucleiNetwork,
    settings: NucleiSettings,
    *,
    progress: Progress = silent,
) -> Segmentation:
    logit, vertical, horizontal, types, type_logits = network.maps(region.at(network.MPP), progress)
    threshold = math.log(settings.threshold / (1 - settings.threshold))
    probability = _by_strips(partial(_as_bytes, threshold=threshold), logit)
    probability *= resize_nearest(tissue, logit.shape) & region.inside(logit.shape)
    if settings.hover:
        labels = split_as_hover_net(probability >= 128, vertical, horizontal)
    else:
        edge = _by_strips(edges, vertical, horizontal)
        del logit, vertical, horizontal  # They are the largest arrays of an analysis.
        labels = split_nuclei(probability >= 128, edge, settings.max_edge)
    owners = labels[is_nucleus := labels > 0] - 1
    areas = np.bincount(owners)
    unshifted = special.expit(special.logit(np.arange(256) / 255) + threshold)
    means = np.bincount(owners, unshifted[probability[is_nucleus]]) / areas.clip(min=1)
    is_large = areas * network.MPP**2 >= max(settings.min_area_um2, 1e-9)
    labels = keep_labels(labels, is_large & (means >= settings.min_probability))
    names = settings.hover.types if settings.hover else ()
    typed = _voted(labels, types, names) if names and types is not None else None
    if type_logits is not None and settings.keeps_types:
        typed = _likeliest(labels, type_logits)
    return Segmentation(labels, region.size_um, probability, typed)


def split_nuclei(mask: Mask, edge: Floats, max_edge: float) -> Labels:
    """Separate touching nuclei. The threshold is absolute, so the rest of the image has no say."""
    markers = _components(mask & (edge < max_edge))
    markers = keep_labels(markers, pixel_counts(markers) >= _MIN_MARKER_PIXELS)
    labels = _by_strips(_flooded, markers, edge, mask)
    del markers
    unmarked = _components(mask & (labels == 0))
    labels[unmarked > 0] = unmarked[unmarked > 0] + labels.max()
    return labels


def _flooded(markers: Labels, edge: Floats, mask: Mask) -> Labels:
    # Flooding only has to start from the markers' rims, which is several times faster.
    undecided = (mask & (markers == 0)).view(np.uint8)
    rim = cv2.dilate(undecided, np.ones((3, 3))).view(bool) & mask
    return np.maximum(markers, watershed(edge, markers, mask=rim))


def _as_bytes(logit: Floats, threshold: float) -> NDArray[np.uint8]:
    return np.rint(127.5 + 127.5 * np.tanh((_as_float(logit) - threshold) / 2)).astype(np.uint8)


def _as_float(values: Floats) -> Floats:
    """NumPy is slow at half precision."""
    return torch.from_numpy(values).float().numpy()


def _by_strips(local: Callable[..., NDArray[Any]], *maps: NDArray[Any]) -> NDArray[Any]:
    """In bounded memory, for work that looks no further than a nucleus is wide."""
    (height, width), whole = maps[0].shape, None
    rows = max(_STRIP_PIXELS // width, 4 * _STRIP_HALO)
    for top in range(0, height, rows):
        start = max(0, top - _STRIP_HALO)
        strips = (np.ascontiguousarray(each[start : top + rows + _STRIP_HALO]) for each in maps)
        found = local(*strips)[top - start :][:rows]
        whole = np.empty((height, width), found.dtype) if whole is None else whole
        whole[top : top + rows] = found
    assert whole is not None
    return whole


def split_as_hover_net(mask: Mask, vertical: Floats, horizontal: Floats) -> Labels:
    """The published watershed, whose slopes are relative to the steepest in the region."""

    def scaled(values: Floats) -> Floats:
        return (values - values.min()) / max(float(np.ptp(values)), 1e-12)

    slopes = (
        scaled(cv2.Sobel(scaled(offsets), cv2.CV_32F, *order, ksize=_HOVER_APERTURE))
        for offsets, order in ((vertical, (0, 1)), (horizontal, (1, 0)))
    )
    flatness = np.minimum(*slopes) * mask
    cores = ndimage.binary_fill_holes(flatness > 1 - _HOVER_MARKER_EDGE).view(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    markers = _components(cv2.morphologyEx(cores, cv2.MORPH_OPEN, disc).view(bool))
    markers = keep_labels(markers, pixel_counts(markers) >= _HOVER_MARKER_PIXELS)
    labels: Labels = watershed(-cv2.GaussianBlur(flatness, (3, 3), 0), markers, mask=mask)
    return labels


def _voted(labels: Labels, types: NDArray[np.uint8], names: tuple[str, ...]) -> Types:
    """The commonest type of each nucleus's pixels, where 0 is none."""
    inside, choices = labels > 0, 1 + len(names)
    ballots = (labels[inside].astype(np.int64) - 1) * choices + types[inside]
    votes = np.bincount(ballots, minlength=labels.max() * choices).reshape(-1, choices)
    winners = np.where(votes[:, 1:].any(axis=1), 1 + votes[:, 1:].argmax(axis=1), 0)
    shares = votes[np.arange(len(votes)), winners] / votes.sum(axis=1)
    return Types(np.array(["unknown", *names])[winners], shares.round(3))


def _likeliest(labels: Labels, logits: Floats) -> Types:
    """From the mean of the logits over each nucleus."""
    owners, pixels = labelled_pixels(labels)
    rows, columns = (pixels // TypeBranch.STRIDE).T
    shares = special.softmax(group_means(owners, logits[rows, columns], int(labels.max())), axis=1)
    return Types(np.array(NUCLEUS_TYPES)[shares.argmax(axis=1)], shares.max(axis=1).round(3))


def edges(vertical: Floats, horizontal: Floats) -> Floats:
    """Offsets rise across a nucleus, and fall where the next begins. This is the steepest fall."""
    (vy, vx), (hy, hx) = (
        [cv2.Sobel(offsets, -1, *order, scale=1 / 16) for order in ((0, 1), (1, 0))]
        for offsets in map(_as_float, (vertical, horizontal))
    )
    return cv2.magnitude(vy - hx, vx + hy) - vy - hx


def _components(mask: Mask) -> Labels:
    return np.asarray(cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1], np.int32)
