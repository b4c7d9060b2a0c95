"""What clicking on the tissue and hovering over a nucleus do."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely
from napari.viewer import ViewerModel
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import values_at
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.overlays import Overlays, Subject
from napari_hact.viewer.state.placement import micrometres_to_image, pixel_at, to_world, transformed
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import plain_tip

_CLICK_PIXELS = 4


class Pointer:
    def __init__(self, viewer: ViewerModel, state: ReviewState, overlays: Overlays) -> None:
        self._viewer, self._state, self._overlays = viewer, state, overlays
        self._selected: object = None
        self._tip = ""

    def click(self, world: Sequence[float]) -> None:
        """Choose the region at a position. Within the chosen one, highlight a superpixel."""
        state = self._state
        if state.rois:
            point = shapely.Point(pixel_at(state.image, world))
            around = [each for each in state.rois if point.within(each.outline)]
            if around and not any(each is state.current for each in around):
                state.choose(around[-1].id)
                return
        subject = self._overlays.subject
        if subject is None or subject.maps.hierarchy is None:
            return
        index = _object_at(subject, subject.maps.superpixels, world)
        clicked = subject.maps, index
        self._selected = None if index is None or self._selected == clicked else clicked
        if self._selected is None or index is None:
            self._overlays.erase(drawing.SELECTION)
        else:
            self._overlays.draw(subject.image, drawing.selection(subject.maps, index))

    def description(self, world: Sequence[float]) -> str:
        """Describe the nucleus at a position, if there is one."""
        subject = self._overlays.subject
        if subject is None or (nuclei := subject.maps.nuclei) is None:
            return ""
        maps, index = subject.maps, _object_at(subject, nuclei, world)
        if index is None:
            return ""
        area = nuclei.areas_um2[index]
        lines = [
            f"Nucleus {index + 1}",
            f"{area:.0f} µm², {2 * (area / np.pi) ** 0.5:.1f} µm across",
        ]
        if types := nuclei.types:
            lines.append(f"Type: {types.names[index]} ({types.confidence[index]:.0%} of it)")
        if maps.hierarchy:
            number = maps.hierarchy.assignment[index] + 1
            lines.append(f"In superpixel {number}" if number else "In no superpixel")
        if subject.evidence_for:
            value = maps.evidence[subject.evidence_for].nuclei[index]
            lines.append(f"Evidence for {subject.evidence_for}: {value:.2f} of 1")
        return "\n".join(lines)

    def _has_no_tool(self) -> bool:
        active = self._viewer.layers.selection.active
        return active is None or active.mode == "pan_zoom"

    def on_press(self, _: ViewerModel, event: Any) -> Iterator[None]:
        pressed_at = np.array(event.pos)
        if event.button != 1 or not self._has_no_tool():
            return
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(np.array(event.pos) - pressed_at).max() <= _CLICK_PIXELS:
            self.click(event.position)

    def on_move(self, _: ViewerModel, event: Any) -> None:
        is_hovering = self._has_no_tool() and not event.is_dragging
        tip = self.description(event.position) if is_hovering else ""
        if tip != self._tip:
            self._tip = tip
            QToolTip.showText(QCursor.pos(), tip and plain_tip(tip))


def _object_at(subject: Subject, found: Segmentation | None, world: Sequence[float]) -> int | None:
    if found is None:
        return None
    region = subject.maps.region
    to_um = np.linalg.inv(to_world(subject.image) @ micrometres_to_image(region))
    point = transformed(to_um, np.array([world[-2:]]))
    within = ((point >= 0) & (point < region.size_um)).all()
    label = int(values_at(found.labels, region.size_um, point)[0]) if within else 0
    return label - 1 if label else None
