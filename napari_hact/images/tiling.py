"""Cutting an image into tiles that overlap."""

from collections.abc import Iterator
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

from napari_hact.images.grids import Shape

type Window = tuple[slice, slice]


class Tile(NamedTuple):
    core: Window
    """Cores cover the image once."""
    context: Window
    """The core and the halo around it, as far as the image goes."""


def tiles(shape: Shape, *, size: int, halo: int, align: int) -> list[Tile]:
    """Cut `shape` into even tiles of at most `size`, whose edges are multiples of `align`."""

    def spans(length: int) -> Iterator[tuple[slice, slice]]:
        step = ceil(length / ceil(length / size) / align) * align
        for start, stop in pairwise([*range(0, length, step), length]):
            yield slice(start, stop), slice(max(0, start - halo), min(length, stop + halo))

    return [
        Tile((rows[0], columns[0]), (rows[1], columns[1]))
        for rows, columns in product(spans(shape[0]), spans(shape[1]))
    ]
