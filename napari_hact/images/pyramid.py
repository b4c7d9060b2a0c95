"""A slide's pyramid: its levels as lazy arrays, placed on the full-resolution image."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from napari_hact.images.grids import RGB, Floats, Mask, Shape
from napari_hact.images.limits import check_pixel_count
from napari_hact.runtime.errors import naming_errors

type BoxReader = Callable[[int, int, int, int], RGB]
"""Gives the pixels at a top and a left, of a height and a width."""

_BLOCK = 2048
_ROUNDING_PIXELS = 1.5
# Files give a pixel size to three digits or so.
_ROUNDING_SHARE = 0.005
# A level that is made from a padded one is padded twice.
_MOST_PADDING_TILES = 2


class Level:
    """An array that is read only where it is sliced."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, path: Path, shape: Shape, read: BoxReader) -> None:
        self.shape, self.size = (*shape, 3), 3 * prod(shape)
        self._path, self._read = path, read

    def __getitem__(self, key: Any) -> RGB:
        keys: list[Any] = list(key) if isinstance(key, tuple) else [key]
        down, across, channels = keys + [slice(None)] * (3 - len(keys))
        if not (isinstance(down, slice) and isinstance(across, slice)):
            raise IndexError("A slide's level takes slices of its rows and columns.")
        rows, columns = range(self.shape[0])[down], range(self.shape[1])[across]
        check_pixel_count(len(rows), len(columns))
        pixels = np.empty((len(rows), len(columns), 3), np.uint8)
        with naming_errors(self._path):
            for here, ys in _blocks(rows):
                for there, xs in _blocks(columns):
                    block = self._read(ys[0], xs[0], ys[-1] + 1 - ys[0], xs[-1] + 1 - xs[0])
                    pixels[here, there] = block[:: ys.step, :: xs.step]
        return pixels[:, :, channels]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> RGB:
        return np.asarray(self[:], dtype)

    def __deepcopy__(self, _: object) -> Self:
        """It never changes, and an open file cannot be copied."""
        return self


def _blocks(span: range) -> Iterator[tuple[slice, range]]:
    if span.step < 0:
        raise IndexError("A slide's level cannot be read backwards.")
    count = max(1, _BLOCK // span.step)
    for start in range(0, len(span), count):
        yield slice(start, start + count), span[start : start + count]


class StoredLevel(NamedTuple):
    shape: Shape
    tile: Shape
    """Zeros if it has no tiles."""
    downsample: float | None = None
    """Its own pixel size over that of the finest level, if the file gives both."""

    @property
    def in_whole_tiles(self) -> list[bool]:
        sides = zip(self.shape, self.tile, strict=True)
        return [tile > 0 and side % tile == 0 for side, tile in sides]


def placed(finest: Shape, levels: Sequence[StoredLevel]) -> Iterator[tuple[int, Shape]]:
    """The index of each level that can be placed, and how much of it spans the image.

    Some scanners pad their levels unevenly.
    """
    whole, last, last_step, is_padded = np.array(finest), 1.0, 2.0, False
    for index, level in enumerate(levels):
        downsample = float(np.mean(whole / level.shape))
        step, span = downsample / last, None
        # Many writers repeat the finest level's pixel size on every level.
        if level.downsample is not None and not level.downsample <= 1:
            span = _by_pixel_size(whole, level, level.downsample)
        elif all(level.in_whole_tiles):
            # Padding leaves the step from the level before uneven, or shorter than the others.
            exact = whole / 2 ** np.round(np.log2(downsample))
            is_even = (np.abs(exact - level.shape) <= _ROUNDING_PIXELS).all()
            span = level.shape if is_even and step > 0.9 * last_step and not is_padded else None
        elif _near(whole / (whole.max() / level.shape[whole.argmax()]), level.shape).all():
            span = level.shape
        is_padded |= span != level.shape
        if span and (downsample := float(np.mean(whole / span))) > last:
            last, last_step = downsample, downsample / last
            yield index, span


def _by_pixel_size(whole: Floats, level: StoredLevel, downsample: float) -> Shape | None:
    if abs(downsample / np.round(downsample) - 1) < _ROUNDING_SHARE:
        downsample = np.round(downsample)
    span = whole / downsample
    extra = level.shape - span
    is_padded = (extra >= 1) & (extra <= np.multiply(level.tile, _MOST_PADDING_TILES))
    is_padded &= level.in_whole_tiles
    if not (is_padded | _near(span, level.shape)).all():
        return None
    height, width = np.where(is_padded, span.round().clip(min=1), level.shape).astype(int).tolist()
    return height, width


def _near(span: Floats, shape: Shape) -> Mask:
    return np.abs(span - shape) <= _ROUNDING_PIXELS + _ROUNDING_SHARE * span
