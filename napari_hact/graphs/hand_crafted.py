"""The HACT paper's hand-crafted features, for nuclei and superpixels alike."""

import cv2
import numpy as np
from scipy.special import entr

from napari_hact.entities.concepts import concepts, texture_measures
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import RGB, Floats, Labels, resize
from napari_hact.images.labels import group_means

N_HAND_CRAFTED = 15

_RIM_UM = 2.0
_GREY_BINS = 32


def hand_crafted(objects: Segmentation, image: RGB) -> Floats:
    """Fixed scalings bring each near the range of ±2, so none needs the training set."""
    if not len(objects):
        return np.empty((0, N_HAND_CRAFTED))
    measures = concepts(objects, texture_measures(objects, image))
    contrast, spread, skewness, entropy = _intensity(objects, image)
    sizes = {"area_um2": 25, "major_axis_um": 7, "minor_axis_um": 5, "perimeter_um": 20}
    return np.column_stack(
        [
            *(contrast / 30, spread / 15 - 1.5, skewness.clip(-4, 4), 2 * (entropy - 2)),
            measures["dissimilarity"] / 6 - 2,
            10 * measures["homogeneity"] - 1,
            np.log(measures["energy"].clip(min=1e-3) / 0.1),
            np.log(measures["asm"].clip(min=1e-6) / 0.01) / 2,
            *(np.log(measures[name] / typical) for name, typical in sizes.items()),
            5 * (measures["eccentricity"] - 0.7),
            5 * (measures["solidity"] - 0.9),
            measures["orientation_deg"] / 90,
        ]
    )


def _intensity(objects: Segmentation, image: RGB) -> tuple[Floats, Floats, Floats, Floats]:
    """How much darker than its rim each object is, and the moments and entropy of its greys."""
    labels, count = objects.labels, len(objects)
    grey = resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (labels.shape[0], labels.shape[1]))
    owners, inner = labels[labels > 0].astype(np.int64) - 1, grey[labels > 0].astype(np.int64)
    mean = group_means(owners, inner[:, None], count)[:, 0]
    offsets = inner - mean[owners]
    second, third = group_means(owners, np.column_stack([offsets**2, offsets**3]), count).T
    bins = np.bincount(owners * _GREY_BINS + inner * _GREY_BINS // 256, None, count * _GREY_BINS)
    shares = bins.reshape(count, -1) / np.bincount(owners)[:, None]
    rim_owners, rim_greys = _rims(labels, grey, max(1, round(_RIM_UM / objects.pixel_size.mean())))
    contrast = group_means(rim_owners, (rim_greys - mean[rim_owners])[:, None], count)[:, 0]
    return contrast, np.sqrt(second), third / (second + 1) ** 1.5, entr(shares).sum(axis=1)


def _rims(labels: Labels, grey: RGB, reach: int) -> tuple[Labels, RGB]:
    """The pixels that lie `reach` beside an object without being in it, and that object."""
    ahead, behind = slice(reach, None), slice(None, -reach)
    owners, greys = [], []
    for each, shades in ((labels, grey), (labels.T, grey.T)):
        for own, other in ((ahead, behind), (behind, ahead)):
            beside = (each[own] > 0) & (each[own] != each[other])
            owners.append(each[own][beside] - 1)
            greys.append(shades[other][beside])
    return np.concatenate(owners), np.concatenate(greys)
