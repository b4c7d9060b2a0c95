"""A piece of an image with a physical size."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_hact.images.grids import RGB, Floats, Mask, Shape, SizeUm, pixel_size, resize, shape_at

_SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Region:
    """Pixels that each stage can ask for at its own resolution."""

    pixels: RGB
    size_um: SizeUm
    origin: tuple[int, int] = (0, 0)
    """The row and column of the source image at which the region starts."""
    outline: BaseGeometry | None = None
    """Only what lies inside counts. In (x, y) micrometres from the region's corner."""
    source_shape: Shape | None = None
    """How many of the source image's pixels it spans, if `pixels` may be coarser."""
    _resampled: dict[Shape, RGB] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> Shape:
        """In the source image's pixels."""
        return self.source_shape or (self.pixels.shape[0], self.pixels.shape[1])

    @property
    def mpp(self) -> float:
        """Micrometres per source pixel, along the coarser axis if they differ."""
        return float(pixel_size(self.size_um, self.shape).max())

    @property
    def area_mm2(self) -> float:
        """Within the outline."""
        whole = self.size_um[0] * self.size_um[1]
        return (whole if self.outline is None else self.outline.area) / 1e6

    def at(self, mpp: float) -> RGB:
        shape = shape_at(self.size_um, mpp)
        if shape not in self._resampled:
            self._resampled[shape] = resize(self.pixels, shape)
        return self._resampled[shape]

    def around(self, centre_um: Floats, side_um: float) -> RGB:
        """A square of the pixels, moved inwards where it would reach past their edge."""
        shape = self.pixels.shape[:2]
        step = pixel_size(self.size_um, shape)
        size = np.minimum(np.ceil(side_um / step), shape).astype(int)
        top, left = (centre_um / step - size / 2).clip(0, shape - size).astype(int)
        return self.pixels[top : top + size[0], left : left + size[1]]

    def lies_as(self, other: "Region") -> bool:
        places = [(each.size_um, each.origin, each.shape, each.outline) for each in (self, other)]
        return places[0] == places[1]

    def reduced_to(self, resolutions: Sequence[float]) -> "Region":
        """A smaller copy that still gives exactly these pixels at these resolutions."""
        copy = Region(self.at(min(resolutions)), self.size_um)
        copy._resampled.update({shape_at(self.size_um, mpp): self.at(mpp) for mpp in resolutions})
        return copy

    def inside(self, shape: tuple[int, ...]) -> Mask:
        """Mark the pixels within the outline, on a grid of the given shape."""
        if self.outline is None:
            return np.ones(shape[:2], bool)
        if self.outline.is_empty:
            return np.zeros(shape[:2], bool)
        step: Floats = pixel_size(self.size_um, shape)[::-1]
        rings = [
            np.round((shapely.get_coordinates(ring) / step - 0.5) * 2**_SUBPIXEL_BITS)
            for ring in shapely.get_rings(shapely.get_parts(self.outline))
        ]
        mask = np.zeros(shape[:2], np.uint8)
        cv2.fillPoly(mask, [ring.astype(np.int32) for ring in rings], (1,), shift=_SUBPIXEL_BITS)
        return mask.view(bool)
