"""Pictures of results, for the report and a scan's maps."""

import numpy as np

from napari_hact.images.grids import RGB, Shape, resize, resize_nearest
from napari_hact.images.picture import Box
from napari_hact.review.colouring import HEAT_OPACITY, RGBA


def overlaid(pixels: RGB, colours: RGBA) -> RGB:
    """Lay a map of any resolution over the pixels that it spans."""
    colours = resize_nearest(colours, (pixels.shape[0], pixels.shape[1]))
    opacity = colours[..., 3:] * np.float32(HEAT_OPACITY / 255)
    return (pixels * (1 - opacity) + colours[..., :3] * opacity).round().astype(np.uint8)


def overview_with_map(overview: RGB, shape: Shape, box: Box, colours: RGBA) -> RGB:
    """`box` is where the map lies on a slide of this `shape`."""
    down, across = np.divide(overview.shape[:2], shape)
    rows = slice(int(box.top * down), int(np.ceil(box.bottom * down)))
    columns = slice(int(box.left * across), int(np.ceil(box.right * across)))
    pixels = overview.copy()
    pixels[rows, columns] = overlaid(pixels[rows, columns], colours)
    return pixels


def at_most(pixels: RGB, side: int) -> RGB:
    shrink = max(1, max(pixels.shape[:2]) / side)
    return resize(
        pixels, (round(pixels.shape[0] / shrink) or 1, round(pixels.shape[1] / shrink) or 1)
    )
