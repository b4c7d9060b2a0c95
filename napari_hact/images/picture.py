"""A whole image or slide, and the parts of it from which regions are read."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, floor, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_hact.images import limits
from napari_hact.images.colour import as_rgb
from napari_hact.images.grids import RGB, Shape, SizeUm, resize, shape_at
from napari_hact.images.outlines import area_within, shared_area
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError, MissingPixelSizeError

type PixelSize = tuple[float, float]
"""Micrometres per pixel, down and across."""

FINEST_MPP = 0.5
"""No stage of the bundled models looks closer than this."""
EVERY_PIXEL = 0.0
"""The `mpp` that reads an image as finely as it is stored."""
_LEVEL_SLACK = 1.05
_GLANCE_PIXELS = 48_000_000
_COPIED_PIXELS = 64_000_000
_OVERVIEW_SIDE = 1024


class Box(NamedTuple):
    """In full-resolution pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    def part(self, grid: Shape, rows: slice, columns: slice) -> "Box":
        """Some cells of a grid that spans the box."""
        down, across = np.divide(self.shape, grid)
        edges = columns.start * across, rows.start * down, columns.stop * across, rows.stop * down
        return Box(*(np.round(edges).astype(int) + self[:2] * 2).tolist())


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Any
    """Rows, columns and perhaps channels. It may be lazy: only a region's pixels are read."""
    pixel_size: PixelSize | None = None
    coarser: tuple[Any, ...] = ()
    """The further levels of a pyramid. Each spans the whole picture."""
    offset: tuple[int, int] = (0, 0)
    """The (x, y) of its corner in the file, where a slide has an unscanned margin."""

    reopen: Callable[[], "Picture"] | None = None
    """Reads it from its file again, which is how it reaches a worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        if self.reopen:
            return self.reopen, ()
        return Picture, (self.pixels, self.pixel_size, self.coarser, self.offset)

    def __post_init__(self) -> None:
        shape = tuple(self.pixels.shape)
        if len(shape) not in (2, 3) or shape[2:] > (4,) or 0 in shape:
            raise InputError(f"An image has the shape (rows, columns, 3), not {shape}.")

    @property
    def shape(self) -> Shape:
        return int(self.pixels.shape[0]), int(self.pixels.shape[1])

    @property
    def bounds(self) -> BaseGeometry:
        return shapely.box(0, 0, *self.shape[::-1])

    @cached_property
    def overview(self) -> RGB:
        whole = Box(0, 0, *self.shape[::-1])
        shrink = max(1, max(self.shape) / _OVERVIEW_SIDE)
        return Extent(self, (1, 1), whole, self.bounds).glance(shrink).pixels

    @cached_property
    def fingerprint(self) -> str:
        """The same wherever the file is, and whatever it is called."""
        return hashlib.sha256(repr(self.shape).encode() + self.overview.tobytes()).hexdigest()[:32]

    def region(self, mpp: float | None = None, outline: BaseGeometry | None = None) -> Region:
        return self.extent(mpp, outline).read()

    def extent(
        self, mpp: float | PixelSize | None = None, outline: BaseGeometry | None = None
    ) -> "Extent":
        """Everything, or `outline` in (x, y) pixels. `mpp` overrides the pixel size."""
        pixel_size = self.pixel_size if mpp is None else mpp
        if not isinstance(pixel_size, tuple | None):
            with suppress(TypeError, ValueError):  # It is named below.
                pixel_size = float(pixel_size)
            pixel_size = pixel_size, pixel_size
        if pixel_size is None:
            raise MissingPixelSizeError(
                "The image does not give its pixel size. Pass --mpp (in Python, mpp=) in "
                "micrometres per pixel: about 0.25 for a 40x scan and 0.5 for 20x."
            )
        for length in pixel_size:
            limits.check_mpp(length)
        outline = self.bounds if outline is None else area_within(outline, self.bounds)
        left, top, right, bottom = outline.bounds
        box = Box(floor(left), floor(top), ceil(right), ceil(bottom))
        return Extent(self, pixel_size, box, outline)


@dataclass(frozen=True, eq=False)
class Extent:
    """A part of a picture, of any size, whose pixels have not been read."""

    picture: Picture
    pixel_size: PixelSize
    box: Box
    outline: BaseGeometry
    """In (x, y) pixels of the picture."""

    @property
    def size_um(self) -> SizeUm:
        return self._size_um(self.box)

    @property
    def span_mm2(self) -> float:
        return prod(self.size_um) / 1e6

    def part(self, grid: Shape, rows: slice, columns: slice) -> "Extent":
        box = self.box.part(grid, rows, columns)
        return replace(self, box=box, outline=shared_area(self.outline, shapely.box(*box)))

    def read(self, mpp: float = FINEST_MPP) -> Region:
        """From the coarsest level that is about as fine as `mpp`."""
        limits.check_area(self.span_mm2)
        return self._region(*self._cut(mpp))

    def glance(self, mpp: float) -> Region:
        """At just `mpp`, in bounded memory. Its edges are true to a pixel of that size."""
        pixels, _ = self._cut(mpp, _GLANCE_PIXELS)
        return self._region(resize(pixels, shape_at(self.size_um, mpp)), self.box)

    def _cut(self, mpp: float, most_pixels: int | None = None) -> tuple[RGB, Box]:
        shape, level = np.array(self.picture.shape), self.picture.pixels
        for coarser in self.picture.coarser:
            if (shape / coarser.shape[:2] * self.pixel_size).max() <= _LEVEL_SLACK * mpp:
                level = coarser
        # The box grows to whole pixels of the level, so that they span it exactly.
        corners = np.reshape(self.box, (2, 2))[:, ::-1] * level.shape[:2]
        first, last = corners[0] // shape, -(-corners[1] // shape)
        skip = ceil(sqrt((last - first).prod() / most_pixels)) if most_pixels else 1
        limits.check_pixel_count(*((last - first) // skip).tolist())
        pixels = np.asarray(level[first[0] : last[0] : skip, first[1] : last[1] : skip])
        grown = np.round(np.array([first, last]) * shape / level.shape[:2]).astype(int)
        box = Box(*grown[:, ::-1].ravel().tolist())
        wanted = shape_at(self._size_um(box), mpp) if mpp != EVERY_PIXEL else box.shape
        # A copy of so many pixels, finer than any stage looks, would only take up memory.
        if prod(pixels.shape[:2]) > max(_COPIED_PIXELS, prod(wanted)):
            return resize(as_rgb(pixels), wanted), box
        return as_rgb(pixels.copy()), box

    def _region(self, pixels: RGB, box: Box) -> Region:
        outline, step = self.outline, self.pixel_size[::-1]
        is_box = outline.equals(outline.envelope) and np.allclose(outline.bounds, self.box, 0, 1)
        return Region(
            pixels,
            self._size_um(box),
            origin=(box.top, box.left),
            outline=None
            if is_box
            else shapely.transform(outline, lambda xy: (xy - box[:2]) * step),
            source_shape=box.shape,
        )

    def _size_um(self, box: Box) -> SizeUm:
        return box.shape[0] * self.pixel_size[0], box.shape[1] * self.pixel_size[1]
