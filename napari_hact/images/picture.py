"""A whole image, from which regions are cut."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_hact.images import limits
from napari_hact.images.colour import as_rgb
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError, MissingPixelSizeError

PixelSize = tuple[float, float]
"""Micrometres per pixel, down and across."""


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Any
    """Rows, columns and perhaps channels. It may be lazy: only a region's pixels are read."""
    pixel_size: PixelSize | None = None

    def __post_init__(self) -> None:
        shape = tuple(self.pixels.shape)
        if len(shape) not in (2, 3) or shape[2:] > (4,) or 0 in shape:
            raise InputError(f"An image has the shape (rows, columns, 3), not {shape}.")

    def region(self, mpp: float | None = None, outline: BaseGeometry | None = None) -> Region:
        """Cut out everything, or `outline` in (x, y) pixels. `mpp` overrides the pixel size."""
        pixel_size = self.pixel_size if mpp is None else (float(mpp), float(mpp))
        if pixel_size is None:
            raise MissingPixelSizeError(
                "The image does not give its pixel size. Pass --mpp (in Python, mpp=) in "
                "micrometres per pixel: about 0.25 for a 40x scan and 0.5 for 20x."
            )
        for length in pixel_size:
            limits.check_mpp(length)
        whole = shapely.box(0, 0, self.pixels.shape[1], self.pixels.shape[0])
        outline = whole if outline is None else _area_within(outline, whole)
        left, top = (int(np.floor(edge)) for edge in outline.bounds[:2])
        right, bottom = (int(np.ceil(edge)) for edge in outline.bounds[2:])
        size_um = (bottom - top) * pixel_size[0], (right - left) * pixel_size[1]
        limits.check_area(size_um[0] * size_um[1] / 1e6)
        limits.check_pixel_count(bottom - top, right - left)
        outline_um = shapely.transform(outline, lambda xy: (xy - (left, top)) * pixel_size[::-1])
        return Region(
            as_rgb(np.array(self.pixels[top:bottom, left:right])),
            size_um,
            origin=(top, left),
            outline=None if outline.equals(outline.envelope) else outline_um,
        )


def _area_within(outline: BaseGeometry, image: BaseGeometry) -> BaseGeometry:
    corners = shapely.get_coordinates(outline)
    if len(corners) > limits.MAX_VERTICES:
        raise InputError(f"The outline is over the limit of {limits.MAX_VERTICES:,} vertices.")
    if not np.isfinite(corners).all():
        raise InputError("The outline has coordinates that are not numbers.")
    # A freehand outline often crosses itself; all that it goes around is meant.
    mended = shapely.make_valid(outline, method="structure", keep_collapsed=False)
    if mended.area == 0:
        raise InputError("The outline encloses no area.")
    pieces = [piece for piece in shapely.get_parts(mended & image) if piece.area > 0]
    if not pieces:
        raise InputError("The outline lies outside the image.")
    return shapely.union_all(pieces)
