"""Where there is no stain. The viewer asks too, so this does not import torch."""

import cv2
import numpy as np

from napari_hact.images.grids import Mask, resize_nearest
from napari_hact.images.region import Region

CLEAR_MPP = 2.0
_CLEAR, _EVEN = 0.84, 7


def find_clear(region: Region, tissue: Mask, mpp: float = CLEAR_MPP) -> Mask:
    """Mark what holds no stain: lumens, glass and the insides of fat cells."""
    green = region.at(mpp)[..., 1]
    if not (inside := resize_nearest(tissue, green.shape)).any():
        return ~inside
    # Eosin absorbs green, and collagen is never as even as glass.
    is_even = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3))) <= _EVEN
    is_clear = is_even & (green >= _CLEAR * np.percentile(green[inside], 99.5))
    # The evenness was judged by a pixel's neighbours, which are clear too.
    return cv2.dilate(is_clear.view(np.uint8), np.ones((3, 3))).view(bool) | ~inside
