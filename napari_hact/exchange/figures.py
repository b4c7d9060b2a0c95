"""Pictures of results, for the report and a scan's maps."""

from collections.abc import Mapping

import numpy as np
from PIL import ImageColor

from napari_hact.analysis.maps import Maps
from napari_hact.entities.segmentation import Types
from napari_hact.images.grids import RGB, Labels, Shape, resize, resize_nearest
from napari_hact.images.picture import Box
from napari_hact.review.colouring import (
    HEAT_OPACITY,
    RGBA,
    TISSUE_COLOURS,
    type_colours,
)

TISSUE_OPACITY = 0.25


def overlaid(pixels: RGB, colours: RGBA, strength: float = HEAT_OPACITY) -> RGB:
    """Lay a map of any resolution over the pixels that it spans."""
    colours = resize_nearest(colours, (pixels.shape[0], pixels.shape[1]))
    opacity = colours[..., 3:] * np.float32(strength / 255)
    return (pixels * (1 - opacity) + colours[..., :3] * opacity).round().astype(np.uint8)


def with_types(pixels: RGB, maps: Maps) -> RGB:
    """Solid nuclei over a wash of the tissue classes. The stain is greyed so as not to tint it."""
    pixels = (128 + pixels[..., 1:2] // 2).repeat(3, axis=2).astype(np.uint8)
    if maps.superpixels is not None and maps.tissue_classes:
        wash = _coloured(maps.superpixels.labels, maps.tissue_classes, TISSUE_COLOURS)
        pixels = overlaid(pixels, wash, TISSUE_OPACITY)
    if maps.nuclei is not None and (types := maps.nuclei.types):
        pixels = overlaid(pixels, _coloured(maps.nuclei.labels, types, type_colours(types)), 1)
    return pixels


def _coloured(labels: Labels, types: Types, colours: Mapping[str, str]) -> RGBA:
    opaque = {name: ImageColor.getcolor(colour, "RGBA") for name, colour in colours.items()}
    return np.array([(0, 0, 0, 0), *map(opaque.get, types.names.tolist())], np.uint8)[labels]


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
