"""Reading a biopsy slide, which is mostly glass, with its tissue packed into one region."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from openslide import OpenSlide, OpenSlideError

from napari_hact.images.colour import as_rgb
from napari_hact.images.grids import Indices
from napari_hact.images.limits import MAX_BIOPSY_MM2, check_area, check_mpp, check_pixel_count
from napari_hact.images.picture import PixelSize
from napari_hact.images.reading import read_pixel_size
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError, MissingPixelSizeError, RefusedError

_TILE = 512
_THUMBNAIL_TILE = 16
_MIN_TISSUE_SHARE = 0.05


def packed_biopsy(path: Path, pixel_size: PixelSize | None) -> Region:
    pixel_size = pixel_size or read_pixel_size(path)
    if pixel_size is None:
        raise MissingPixelSizeError(f"{path.name} does not give its pixel size. Pass --mpp.")
    check_mpp(max(pixel_size))
    corners = _tissue_tiles(path)
    check_area(len(corners) * _TILE**2 * pixel_size[0] * pixel_size[1] / 1e6, MAX_BIOPSY_MM2)
    pixels = as_rgb(_mosaic(path, corners))
    return Region(pixels, (pixels.shape[0] * pixel_size[0], pixels.shape[1] * pixel_size[1]))


def packed_mask(path: Path, slide: Path) -> NDArray[np.uint8]:
    """The first channel of a slide's mask, packed like the slide, at a quarter of its size."""
    return _mosaic(path, _tissue_tiles(slide))[::4, ::4, 0].copy()


@contextmanager
def _opened(path: Path) -> Iterator[OpenSlide]:
    try:
        with OpenSlide(path) as slide:
            yield slide
    except OpenSlideError as error:
        raise InputError(f"{path.name} cannot be read as a slide: {error}") from error


def _tissue_tiles(path: Path) -> Indices:
    """The (x, y) corners of the tiles that hold tissue, row by row."""
    with _opened(path) as slide:
        width, height = slide.dimensions
        level = slide.get_best_level_for_downsample(_TILE / _THUMBNAIL_TILE)
        check_pixel_count(*slide.level_dimensions[level][::-1])
        columns, rows = ceil(width / _TILE), ceil(height / _TILE)
        step = _TILE / slide.level_downsamples[level]
        view = slide.read_region((0, 0), level, (round(columns * step), round(rows * step)))
    small = as_rgb(np.array(view.resize((columns * _THUMBNAIL_TILE, rows * _THUMBNAIL_TILE))))
    # Both stains absorb green most, which glass, shadow and most ink do not.
    stained = small[..., ::2].mean(axis=2) - small[..., 1] > 12
    share = stained.reshape(rows, _THUMBNAIL_TILE, columns, -1).mean(axis=(1, 3))
    if share.max() < _MIN_TISSUE_SHARE:
        raise RefusedError("There is no tissue here, only glass or an even background.")
    return _TILE * np.argwhere(share >= _MIN_TISSUE_SHARE)[:, ::-1]


def _mosaic(path: Path, corners: Indices) -> NDArray[np.uint8]:
    """RGBA, transparent where there is no tile."""
    columns = ceil(sqrt(len(corners)))
    pixels = np.zeros((ceil(len(corners) / columns) * _TILE, columns * _TILE, 4), np.uint8)
    with _opened(path) as slide:
        for number, corner in enumerate(corners.tolist()):
            top, left = _TILE * np.array(divmod(number, columns))
            tile = slide.read_region(corner, 0, (_TILE, _TILE))
            pixels[top : top + _TILE, left : left + _TILE] = np.asarray(tile)
    return pixels
