"""Small maps whose measurements can be worked out by hand."""

import numpy as np

from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.images.region import Region


def blank(size_um, outline=None, shape=(4, 4)):
    return Region(np.zeros((*shape, 3), np.uint8), size_um, outline=outline)


def typed(*names, confidence=None):
    return Types(np.array(names, str), np.array(confidence or [0.5] * len(names), float))


def boxes(shape, size_um, *corners, types=None):
    """An object for each top, left, height and width, in pixels."""
    labels = np.zeros(shape, np.int32)
    for number, (top, left, height, width) in enumerate(corners, start=1):
        labels[top : top + height, left : left + width] = number
    return Segmentation(labels, size_um, types=types)
