"""Finding nuclei: the network's maps, then a watershed."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit, softmax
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
    logit -= (threshold := np.log(settings.threshold / (1 - settings.threshold)))
    probability = np.rint(127.5 + 127.5 * np.tanh(logit / 2)).astype(np.uint8)
    probability *= resize_nearest(tissue, logit.shape) & region.inside(logit.shape)
    if settings.hover:
        labels = split_as_hover_net(probability >= 128, vertical, horizontal)
    else:
        labels = split_nuclei(probability >= 128, vertical, horizontal, settings.max_edge)
    owners, pixels = labelled_pixels(labels)
    areas = np.bincount(owners)
    sureness = np.bincount(owners, expit(logit[*pixels.T] + threshold)) / areas.clip(min=1)
    is_large = areas * network.MPP**2 >= max(settings.min_area_um2, 1e-9)
    labels = keep_labels(labels, is_large & (sureness >= settings.min_probability))
    names = settings.hover.types if settings.hover else ()
    typed = _voted(labels, types, names) if names and types is not None else None
    if type_logits is not None:
        typed = _likeliest(labels, type_logits)
    return Segmentation(labels, region.size_um, probability, typed)


def split_nuclei(mask: Mask, vertical: Floats, horizontal: Floats, max_edge: float) -> Labels:
    """Separate touching nuclei: offsets rise across a nucleus, and drop where the next begins.

    The thresholds are absolute, so a nucleus is cut alike whatever else is in the image.
    """
    edge = -_least_slope(vertical, horizontal)
    markers = _components(mask & (edge < max_edge))
    markers = keep_labels(markers, pixel_counts(markers) >= _MIN_MARKER_PIXELS)
    # Flooding only has to start from the markers' rims, which is several times faster.
    undecided = (mask & (markers == 0)).view(np.uint8)
    rim = cv2.dilate(undecided, np.ones((3, 3))).view(bool) & mask
    labels: Labels = np.maximum(markers, watershed(edge, markers, mask=rim))
    unmarked = _components(mask & (labels == 0))
    return np.where(unmarked > 0, unmarked + labels.max(), labels)


def split_as_hover_net(mask: Mask, vertical: Floats, horizontal: Floats) -> Labels:
    """The published watershed, whose slopes are relative to the steepest in the region."""

    def scaled(values: Floats) -> Floats:
        return (values - values.min()) / max(np.ptp(values), 1e-12)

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
    shares = softmax(group_means(owners, logits[rows, columns], int(labels.max())), axis=1)
    return Types(np.array(NUCLEUS_TYPES)[shares.argmax(axis=1)], shares.max(axis=1).round(3))


def _least_slope(vertical: Floats, horizontal: Floats) -> Floats:
    """How fast the offsets rise in the direction where they rise least, be it a diagonal."""
    (vy, vx), (hy, hx) = (
        [cv2.Sobel(offsets, -1, *order, scale=1 / 16) for order in ((0, 1), (1, 0))]
        for offsets in (vertical, horizontal)
    )
    return vy + hx - cv2.magnitude(vy - hx, vx + hy)


def _components(mask: Mask) -> Labels:
    return np.asarray(cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1], np.int32)
