"""Image quality: measures of focus, scale and size that need no classifier."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_hact.images.grids import Floats, Mask, resize, resize_nearest, shape_at
from napari_hact.images.region import Region

_ENOUGH_NUCLEI = 10
_BLOCK_UM = 48
_SOFTEST_SHARE = 0.3


class Quality(NamedTuple):
    """What can be measured of a region without a classifier."""

    fine_detail: float
    nucleus_um2: float | None
    tissue_mm2: float
    mpp: float
    softest_detail: float = 0.0
    n_nuclei: int | None = None


class Sharpness(NamedTuple):
    """Log ratios of contrast at about 1 µm to that at about 4 µm. Blur lowers them."""

    whole: float
    softest: float
    """What the softest three tenths of the tissue stay under."""


def sharpness(region: Region, tissue: Mask) -> Sharpness:
    green = region.at(1.0)[..., 1].astype(np.float32)
    inside = resize_nearest(tissue, (green.shape[0], green.shape[1]))
    bands = [
        cv2.GaussianBlur(green, (0, 0), sigma) - cv2.GaussianBlur(green, (0, 0), 2 * sigma)
        for sigma in (0.7, 2.8)
    ]
    blocks = shape_at(region.size_um, _BLOCK_UM)
    fine, coarse = (np.sqrt(resize(np.square(each) * inside, blocks)) for each in bands)
    # Lumens and smooth stroma have too little contrast to tell.
    telling = coarse >= 0.25 * coarse.max()
    return Sharpness(
        float(_log_ratio(*(each[inside].std() for each in bands))),
        float(np.quantile(_log_ratio(fine, coarse)[telling], _SOFTEST_SHARE)),
    )


def typical_nucleus_um2(areas_um2: Floats) -> float | None:
    """The median area, if there are enough nuclei to tell. Too small a pixel size lowers it."""
    return float(np.median(areas_um2)) if len(areas_um2) >= _ENOUGH_NUCLEI else None


def _log_ratio(fine: Floats, coarse: Floats) -> Floats:
    return np.log((fine + 1e-3) / (coarse + 1e-3))
