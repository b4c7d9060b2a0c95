"""A scan's windows joined into one map of the slide, and the connected lesions on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import pi, prod, sqrt
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.measurements import SUSPECTED, diameter_mm
from napari_hact.images.grids import Floats, Mask, Shape, resize
from napari_hact.images.outlines import shared_area
from napari_hact.review.scan import GLANCED, Scan, Window

MAX_LESIONS = 200
_SMALLEST_MM2 = 0.005
# In the map's pixels of about 25 µm. Infiltrating cells leave gaps, which must not split a lesion.
_BRIDGE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_MARGIN = 2
_MANY_CORNERS = 5000
_LEAST_REGION = 0.4
"""Of a window's area."""


@dataclass(frozen=True, eq=False)
class Lesion:
    outline: BaseGeometry
    """In (x, y) pixels of the slide."""
    extent_mm: float
    area_mm2: float
    windows: tuple[Window, ...]
    """Those that it lies in, by how much of it they hold."""
    answer: Window | None
    """The gravest of them that was classified in detail."""

    @property
    def n_in_detail(self) -> int:
        return sum(not each.is_glanced for each in self.windows)


class Finding(NamedTuple):
    """A lesion or a window, as a line of the list of places to look at."""

    caption: str
    wording: str
    note: str
    outline: BaseGeometry
    """Of a region that would hold it, in (x, y) pixels of the slide."""
    answer: Window | None
    lesion: Lesion | None = None


@dataclass(frozen=True, eq=False)
class SlideMap:
    """Its maps span the scan's box."""

    scan: Scan

    @cached_property
    def tissue(self) -> Mask:
        return self._joined(self.scan.tissue_of, self.scan.fine_cells, bool)

    @cached_property
    def lesion(self) -> Floats | None:
        """The probability of a severe class, if the model maps it."""
        if not any(each.lesion for each in self.scan.windows):
            return None
        coarse = self._joined(self.scan.lesion_of, self.scan.cells, np.float32)
        return resize(coarse, (self.tissue.shape[0], self.tissue.shape[1])) * self.tissue

    @cached_property
    def lesions(self) -> list[Lesion]:
        """Those with a grave answer first, and otherwise the longest."""
        if self.lesion is None:
            return []
        suspected = (self.lesion >= SUSPECTED).astype(np.uint8)
        joined = cv2.morphologyEx(suspected, cv2.MORPH_CLOSE, _BRIDGE) & self.tissue
        rings, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        largest = sorted(rings, key=cv2.contourArea, reverse=True)[:MAX_LESIONS]
        windows = {each.place: each for each in self.scan.windows}
        found = filter(None, (self._lesion(ring, suspected, windows) for ring in largest))
        return sorted(
            found, key=lambda each: (not self.scan.is_grave(each.answer), -each.extent_mm)
        )

    def findings(self, count: int = 10) -> list[Finding]:
        """All lesions, the top windows outside them, and then windows that were not judged."""
        scan = self.scan
        taken = {window.place for each in self.lesions for window in each.windows}
        others = tuple(each for each in scan.windows if each.place not in taken)
        found = [self._finding(n, each) for n, each in enumerate(self.lesions, start=1)]
        for caption, window in scan.model_copy(update={"windows": others}).listing(count):
            box = shapely.box(*scan.box_of(window))
            found.append(Finding(caption, scan.wording(window), window.message, box, window))
        return sorted(found, key=lambda each: not self.scan.is_grave(each.answer))

    def wording(self, lesion: Lesion) -> str:
        """A mild answer does not speak for the parts that it did not cover."""
        if lesion.answer is None:
            return GLANCED
        is_partial = not all(each.is_meaningful for each in lesion.windows)
        is_mild = self.scan.is_mild(lesion.answer)
        return "In part: " * (is_mild and is_partial) + self.scan.wording(lesion.answer)

    @property
    def _step(self) -> Floats:
        """The slide's pixels across and down one of the map's."""
        return np.divide(self.scan.box.shape, self.tissue.shape)[::-1]

    def _joined(self, of: Callable[[Window], Any], cells: Shape, kind: type) -> NDArray[Any]:
        rows, columns = self.scan.grid
        whole: NDArray[Any] = np.zeros((rows, cells[0], columns, cells[1]), kind)
        for window in self.scan.windows:
            if (own := of(window)) is not None:
                whole[window.row, :, window.column] = own
        return whole.reshape(rows * cells[0], columns * cells[1])

    def _lesion(
        self, ring: NDArray[Any], suspected: NDArray[Any], windows: dict[tuple[int, int], Window]
    ) -> Lesion | None:
        left, top, width, height = cv2.boundingRect(ring)
        inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [ring - (left, top)], (1,))
        own = np.argwhere(inside & suspected[top : top + height, left : left + width])
        step_um = self._step * self.scan.pixel_size[::-1]
        if (area_mm2 := float(len(own) * step_um.prod() / 1e6)) < _SMALLEST_MM2:
            return None
        # The ring runs through the centres of the outermost pixels.
        line = shapely.LineString(np.vstack([ring[:, 0], ring[:1, 0]]) + 0.5)
        line = line.simplify(max(0.7, len(ring) / _MANY_CORNERS), preserve_topology=False)
        shape = shapely.Polygon(line.buffer(0.5, quad_segs=2).exterior)
        places, sizes = np.unique(
            (own + np.array([top, left])) // self.scan.fine_cells, axis=0, return_counts=True
        )
        held = tuple(windows[row, column] for row, column in places[np.argsort(-sizes)].tolist())
        answer = max((each for each in held if not each.is_glanced), key=self._rank, default=None)
        outline = shapely.transform(shape, lambda xy: xy * self._step + self.scan.box[:2])
        extent_mm = diameter_mm(shapely.transform(shape, lambda xy: xy * step_um))
        return Lesion(outline, extent_mm, area_mm2, held, answer)

    def _finding(self, number: int, lesion: Lesion) -> Finding:
        step, window = self._step.max(), prod(self.scan.box.shape) / prod(self.scan.grid)
        # A model cannot tell from too little tissue, so a small lesion gets more of a margin.
        lacking = sqrt(_LEAST_REGION * window / pi) - sqrt(lesion.outline.area / pi)
        around = lesion.outline.buffer(max(_MARGIN * step, lacking)).simplify(step / 2)
        note = (
            f"{lesion.area_mm2:.2g} mm² is suspected. Windows classified in detail: "
            f"{lesion.n_in_detail:,} of {len(lesion.windows):,}."
        )
        if lesion.answer:
            note += f" The answer is the gravest window's. {lesion.answer.message}"
        return Finding(
            f"Lesion {number}, {lesion.extent_mm:.{1 + (lesion.extent_mm < 0.095)}f} mm",
            self.wording(lesion),
            note,
            shared_area(around, shapely.box(*self.scan.box)),
            lesion.answer,
            lesion,
        )

    def _rank(self, window: Window) -> tuple[bool, bool, float]:
        return self.scan.is_grave(window), window.is_meaningful, self.scan.suspicion(window) or 0
