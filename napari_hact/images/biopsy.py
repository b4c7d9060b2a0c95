"""Reading a biopsy slide, which is mostly glass, with its tissue packed into one region."""

from math import ceil, sqrt
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from skimage.measure import block_reduce

from napari_hact.images.grids import RGB, Indices
from napari_hact.images.limits import MAX_BIOPSY_MM2, check_area
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.runtime.errors import RefusedError

_TILE = 512
_THUMBNAIL_TILE = 16
_MIN_TISSUE_SHARE = 0.05


def packed_biopsy(path: Path, pixel_size: PixelSize | None) -> Region:
    picture = read_picture(path)
    down, across = picture.extent(pixel_size).pixel_size
    corners = _tissue_tiles(picture)
    check_area(len(corners) * _TILE**2 * down * across / 1e6, MAX_BIOPSY_MM2)
    pixels = _mosaic(picture, corners, 255)
    return Region(pixels, (pixels.shape[0] * down, pixels.shape[1] * across))


def packed_mask(path: Path, slide: Path) -> NDArray[np.uint8]:
    """The first channel of a slide's mask, packed like the slide, at a quarter of its size."""
    return _mosaic(read_picture(path), _tissue_tiles(read_picture(slide)), 0)[::4, ::4, 0].copy()


def _tissue_tiles(picture: Picture) -> Indices:
    """The (y, x) corners of the tiles that hold tissue, row by row."""
    small = picture.extent(1).glance(_TILE / _THUMBNAIL_TILE).pixels
    # Both stains absorb green most, which glass, shadow and most ink do not.
    stained = small[..., ::2].mean(axis=2) - small[..., 1] > 12
    share = block_reduce(stained, _THUMBNAIL_TILE, np.mean)
    if share.max() < _MIN_TISSUE_SHARE:
        raise RefusedError("There is no tissue here, only glass or an even background.")
    return _TILE * np.argwhere(share >= _MIN_TISSUE_SHARE)


def _mosaic(picture: Picture, corners: Indices, blank: int) -> RGB:
    columns = ceil(sqrt(len(corners)))
    pixels = np.full((ceil(len(corners) / columns) * _TILE, columns * _TILE, 3), blank, np.uint8)
    for number, (y, x) in enumerate(corners.tolist()):
        top, left = _TILE * np.array(divmod(number, columns))
        tile = picture.pixels[y : y + _TILE, x : x + _TILE]
        pixels[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return pixels
