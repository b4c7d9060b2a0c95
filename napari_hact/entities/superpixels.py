"""The tissue graph's nodes: SLIC superpixels, merged where neighbours have the same colours."""

import cv2
import numpy as np
from skimage.color import rgb2lab
from skimage.segmentation import slic

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import RGB, Floats, Indices, Labels, Mask, resize_nearest
from napari_hact.images.labels import keep_labels, pixel_counts, touching, unique_pairs
from napari_hact.images.region import Region
from napari_hact.spec.preprocessing import SuperpixelSettings

_MPP = 1.0
_MIN_TISSUE_SHARE = 0.1
_BINS = 4


def find_superpixels(region: Region, tissue: Mask, settings: SuperpixelSettings) -> Segmentation:
    image = region.at(_MPP)
    wanted = image.shape[0] * image.shape[1] * (_MPP / settings.superpixel_um) ** 2
    darkest, span = int(image.min()), max(int(np.ptp(image)), 1)
    colours = rgb2lab((image - darkest).astype(np.float32) / span)
    # SLIC's own blur takes as long as its clustering. It scales any image to a range of one.
    colours = cv2.GaussianBlur(colours, (17, 17), 2, borderType=cv2.BORDER_REFLECT)
    superpixels = slic(
        colours,
        n_segments=max(1, round(wanted)),
        compactness=settings.compactness / max(float(np.ptp(colours)), 1e-3),
        max_num_iter=4,
        convert2lab=False,
    ).astype(np.int32)
    areas = pixel_counts(superpixels)
    superpixels *= region.inside(image.shape)
    covered = pixel_counts(superpixels * resize_nearest(tissue, superpixels.shape), len(areas))
    share = covered / areas
    superpixels = keep_labels(superpixels, share >= np.clip(share.max(), 1e-9, _MIN_TISSUE_SHARE))
    merged = merge_by_colour(
        superpixels, image, settings.merge_below, settings.max_area_um2 / _MPP**2
    )
    return Segmentation(merged, region.size_um)


def merge_by_colour(labels: Labels, image: RGB, threshold: float, max_pixels: float) -> Labels:
    """Merge in rounds, each joining all the neighbours that are each other's closest."""
    totals = _colour_totals(labels, image)
    pairs = touching(labels)
    merged_into = np.arange(len(totals))

    def measure(candidates: Indices) -> Floats:
        first, second = totals[candidates]
        pixels = (first + second)[:, -_BINS:].sum(axis=1)
        return np.where(pixels <= max_pixels, _colour_distance(first, second), np.inf)

    distance = measure(pairs)
    while (close := np.flatnonzero(distance < threshold)).size:
        kept, absorbed = _mutually_closest(pairs[:, close[distance[close].argsort()]], len(totals))
        totals[kept] += totals[absorbed]
        step = np.arange(len(totals))
        step[absorbed] = kept
        merged_into = step[merged_into]
        stale = np.isin(step[pairs], kept).any(axis=0)
        fresh = unique_pairs(*step[pairs[:, stale]])
        pairs = np.hstack([pairs[:, ~stale], fresh])
        distance = np.append(distance[~stale], measure(fresh))
    numbers = np.unique(merged_into, return_inverse=True)[1] + 1
    return np.pad(numbers, (1, 0)).astype(np.int32)[labels]


def _mutually_closest(sorted_pairs: Indices, count: int) -> Indices:
    rank = np.arange(sorted_pairs.shape[1])
    best = np.full(count, len(rank))
    for side in sorted_pairs:
        np.minimum.at(best, side, rank)
    return sorted_pairs[:, (best[sorted_pairs] == rank).all(axis=0)]


def _colour_totals(labels: Labels, image: RGB) -> Floats:
    """Each superpixel's summed RGB and its channels' histograms. Both add up on merging."""
    owners, count = labels.ravel().astype(np.int64), int(labels.max()) + 1
    channels = image.reshape(-1, 3).T
    sums = [np.bincount(owners, channel, count) for channel in channels]
    histograms = [
        np.bincount(owners * _BINS + channel // (256 // _BINS), minlength=count * _BINS)
        for channel in channels
    ]
    return np.column_stack([*sums, *(counts.reshape(count, _BINS) for counts in histograms)])[1:]


def _colour_distance(first: Floats, second: Floats) -> Floats:
    def gap(a: Floats, b: Floats) -> Floats:
        a, b = (v / np.linalg.norm(v, axis=-1, keepdims=True).clip(min=1e-9) for v in (a, b))
        half: Floats = np.linalg.norm(a - b, axis=-1) / 2
        return half

    histograms = (totals[:, 3:].reshape(-1, 3, _BINS) for totals in (first, second))
    distance: Floats = (gap(first[:, :3], second[:, :3]) + gap(*histograms).mean(axis=1)) / 2
    return distance
