"""Finding nuclei: the network's maps, then a watershed."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from pydantic import Field
from skimage.segmentation import watershed

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import Floats, Labels, Mask, resize_nearest
from napari_hact.images.labels import keep_labels, pixel_counts
from napari_hact.images.region import Region
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.settings import Settings

if TYPE_CHECKING:
    from napari_hact.entities.nuclei_net import NucleiNet

_MIN_MARKER_PIXELS = 6
_MAX_MARKER_EDGE = 0.005


class NucleiSettings(Settings):
    min_area_um2: float = Field(default=6.0, ge=0, le=200)
    threshold: float = Field(default=0.5, ge=0.05, le=0.95)


def find_nuclei(
    region: Region,
    tissue: Mask,
    network: "NucleiNet",
    settings: NucleiSettings,
    *,
    progress: Progress = silent,
) -> Segmentation:
    logit, vertical, horizontal = network.maps(region.at(network.MPP), progress)
    logit -= np.log(settings.threshold / (1 - settings.threshold))
    probability = np.rint(127.5 + 127.5 * np.tanh(logit / 2)).astype(np.uint8)
    probability *= resize_nearest(tissue, logit.shape) & region.inside(logit.shape)
    labels = split_nuclei(probability >= 128, vertical, horizontal)
    large = pixel_counts(labels) * network.MPP**2 >= max(settings.min_area_um2, 1e-9)
    return Segmentation(keep_labels(labels, large), region.size_um, probability)


def split_nuclei(mask: Mask, vertical: Floats, horizontal: Floats) -> Labels:
    """Separate touching nuclei: offsets rise across a nucleus, and drop where the next begins.

    The thresholds are absolute, so a nucleus is cut alike whatever else is in the image.
    """
    edge = -_least_slope(vertical, horizontal)
    markers = _components(mask & (edge < _MAX_MARKER_EDGE))
    markers = keep_labels(markers, pixel_counts(markers) >= _MIN_MARKER_PIXELS)
    # Flooding only has to start from the markers' rims, which is several times faster.
    undecided = (mask & (markers == 0)).view(np.uint8)
    rim = cv2.dilate(undecided, np.ones((3, 3))).view(bool) & mask
    labels: Labels = np.maximum(markers, watershed(edge, markers, mask=rim))
    unmarked = _components(mask & (labels == 0))
    return np.where(unmarked > 0, unmarked + labels.max(), labels)


def _least_slope(vertical: Floats, horizontal: Floats) -> Floats:
    """How fast the offsets rise in the direction where they rise least, be it a diagonal."""
    (vy, vx), (hy, hx) = (
        [cv2.Sobel(offsets, -1, *order, scale=1 / 16) for order in ((0, 1), (1, 0))]
        for offsets in (vertical, horizontal)
    )
    return vy + hx - cv2.magnitude(vy - hx, vx + hy)


def _components(mask: Mask) -> Labels:
    return np.asarray(cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1], np.int32)
