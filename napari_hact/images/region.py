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
    _resampled: dict[Shape, RGB] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def mpp(self) -> float:
        """Micrometres per pixel, along the coarser axis if they differ."""
        return float(pixel_size(self.size_um, self.shape).max())

    @property
    def area_mm2(self) -> float:
        """Within the outline."""
        return (self.outline.area if self.outline else self.size_um[0] * self.size_um[1]) / 1e6

    def at(self, mpp: float) -> RGB:
        shape = shape_at(self.size_um, mpp)
        if shape not in self._resampled:
            self._resampled[shape] = resize(self.pixels, shape)
        return self._resampled[shape]

    def reduced_to(self, resolutions: Sequence[float]) -> "Region":
        """A smaller copy that still gives exactly these pixels at these resolutions."""
        copy = Region(self.at(min(resolutions)), self.size_um)
        copy._resampled.update({shape_at(self.size_um, mpp): self.at(mpp) for mpp in resolutions})
        return copy

    def inside(self, shape: tuple[int, ...]) -> Mask:
        """Mark the pixels within the outline, on a grid of the given shape."""
        if self.outline is None:
            return np.ones(shape[:2], bool)
        step: Floats = pixel_size(self.size_um, shape)[::-1]
        rings = [
            np.round((shapely.get_coordinates(ring) / step - 0.5) * 2**_SUBPIXEL_BITS)
            for ring in shapely.get_rings(shapely.get_parts(self.outline))
        ]
        mask = np.zeros(shape[:2], np.uint8)
        cv2.fillPoly(mask, [ring.astype(np.int32) for ring in rings], (1,), shift=_SUBPIXEL_BITS)
        return mask.view(bool)
