"""Building a slide of any size from real tissue, quickly: each distinct tile is encoded once."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from napari_hact.images.grids import resize

CELL, TILE = 2048, 512
GLASS = -1


def write_slide(
    path: Path, pieces: Sequence[np.ndarray], layout: np.ndarray, mpp: float, *, aperio: bool
) -> None:
    """`layout` gives each cell of 2,048 pixels a piece's index, or `GLASS`."""
    cells = [np.pad(each, ((0, CELL), (0, CELL), (0, 0)), "reflect") for each in pieces]
    cells = [each[:CELL, :CELL] for each in cells] + [np.full((CELL, CELL, 3), 243, np.uint8)]
    shape = np.multiply(layout.shape, CELL)
    description = f"Aperio Image Library|AppMag = 20|MPP = {mpp}" if aperio else None
    common = {"tile": (TILE, TILE), "compression": "jpeg", "photometric": "ycbcr", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 4, 16, 64):
            side = CELL // shrink
            small = np.array([resize(cell, (side, side)) for cell in cells])
            options = common | {"description": description, "resolutionunit": "centimeter"}
            options |= {
                "resolution": (1e4 / mpp / shrink,) * 2,
                "subfiletype": int(shrink > 1 and not aperio),
            }
            if side >= TILE:
                size = (*(shape // shrink).tolist(), 3)
                tiff.write(_tiles(small, layout), shape=size, dtype=np.uint8, **options)
            else:
                level = small[layout].swapaxes(1, 2).reshape(*shape // shrink, 3)
                tiff.write(level, **options | {"photometric": "rgb"})


def _tiles(cells: np.ndarray, layout: np.ndarray):
    each = cells.shape[1] // TILE

    @cache
    def encoded(piece: int, row: int, column: int) -> bytes:
        tile = cells[piece, row * TILE :, column * TILE :][:TILE, :TILE]
        return imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), level=85, subsampling=(2, 2))

    for row, column in product(*(range(each * count) for count in layout.shape)):
        yield encoded(layout[row // each, column // each], row % each, column % each)
