"""A region's outline as it was drawn, so that an ellipse can still be edited as one."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator
from shapely.geometry.base import BaseGeometry

from napari_hact.images.limits import MAX_VERTICES
from napari_hact.images.outlines import ellipse, mended, polygon
from napari_hact.runtime.settings import Settings


class Stroke(Settings):
    kind: Literal["rectangle", "ellipse", "polygon"] = "polygon"
    corners: tuple[tuple[float, float], ...] = Field(min_length=2, max_length=MAX_VERTICES)
    """In (x, y) pixels of the slide. An ellipse has those of the rectangle around it."""
    is_hole: bool = False

    @model_validator(mode="after")
    def _has_its_corners(self) -> Self:
        if self.kind != "polygon" and len(self.corners) != 4:
            raise ValueError(f"a {self.kind} has four corners")
        return self

    @property
    def area(self) -> BaseGeometry:
        corners = np.array(self.corners)
        return mended(polygon(ellipse(corners) if self.kind == "ellipse" else corners))


def outline_of(strokes: Sequence[Stroke]) -> BaseGeometry | None:
    """Each stroke adds to or cuts from those before it. No stroke means the whole image."""
    outline = shapely.Polygon() if strokes else None
    for stroke in strokes:
        outline = outline - stroke.area if stroke.is_hole else outline | stroke.area
    return outline


def strokes_of(outline: BaseGeometry) -> tuple[Stroke, ...]:
    """The widest part comes first, so that an island follows the hole that it lies in."""
    parts = shapely.get_parts(shapely.get_parts(mended(outline)))
    return tuple(
        Stroke(corners=shapely.get_coordinates(ring)[:-1].tolist(), is_hole=number > 0)
        for part in sorted(parts, key=lambda each: -each.envelope.area)
        for number, ring in enumerate(shapely.get_rings(part))
    )
