"""One level of a slide's pyramid, as an array that is read only where it is sliced."""

from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_hact.images.grids import RGB, Shape
from napari_hact.images.limits import check_pixel_count
from napari_hact.runtime.errors import naming_errors

BoxReader = Callable[[int, int, int, int], RGB]
"""Gives the pixels at a top and a left, of a height and a width."""

_BLOCK = 2048


class Level:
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
