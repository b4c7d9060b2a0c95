"""What clicking on the tissue and hovering over it do."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely
from napari.viewer import ViewerModel
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from napari_hact.analysis.maps import Maps
from napari_hact.spec.answer import percent
from napari_hact.spec.preprocessing import TISSUE_CLASSES
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.overlays import Overlays, Subject
from napari_hact.viewer.layers.retyping import Retyper
from napari_hact.viewer.state.placement import object_at, pixel_at
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import plain_tip

_CLICK_PIXELS = 4


class Pointer:
    def __init__(
        self, viewer: ViewerModel, state: ReviewState, overlays: Overlays, retyper: Retyper
    ) -> None:
        self._viewer, self._state, self._overlays, self._retyper = viewer, state, overlays, retyper
        self._selected: object = None
        self._tile: object = None
        self._tip = ""

    def click(self, world: Sequence[float]) -> None:
        """Choose the region at a position. Within the chosen one, highlight a superpixel."""
        if self._retyper.type:
            self._retyper.click(world)
            return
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
        index = object_at(subject.image, subject.maps.region, subject.maps.superpixels, world)
        clicked = subject.maps, index
        self._selected = None if index is None or self._selected == clicked else clicked
        if self._selected is None or index is None:
            self._overlays.erase(drawing.SELECTION)
        else:
            self._overlays.draw(subject.image, drawing.selection(subject.maps, index))

    def description(self, world: Sequence[float]) -> str:
        """Describe the nucleus at a position, or else the superpixel while those are shown."""
        if (subject := self._overlays.subject) is None:
            return ""
        image, maps, _ = subject
        if (index := object_at(image, maps.region, maps.nuclei, world)) is not None:
            return _nucleus_in_words(subject, index)
        is_shown = any(map(self._overlays.is_shown, (drawing.SUPERPIXELS, drawing.TISSUE_GRAPH)))
        index = object_at(image, maps.region, maps.superpixels, world) if is_shown else None
        return "" if index is None else f"Superpixel {_numbered_class(maps, index)}"

    def follow_tile(self, world: Sequence[float]) -> None:
        """Move the multi-scale graph to the tile at a position."""
        subject = self._overlays.subject
        if subject and self._overlays.is_shown(drawing.MULTISCALE_GRAPH):
            region, tiles = subject.maps.region, subject.maps.tiles
            index = object_at(subject.image, region, tiles, world)
            if tiles and index is not None and (tiles, index) != self._tile:
                self._tile = tiles, index
                self._overlays.update(drawing.tile_neighbours(region, tiles, index))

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
        if is_hovering:
            self.follow_tile(event.position)
        tip = self.description(event.position) if is_hovering else ""
        if tip != self._tip:
            self._tip = tip
            QToolTip.showText(QCursor.pos(), tip and plain_tip(tip))


def _nucleus_in_words(subject: Subject, index: int) -> str:
    maps = subject.maps
    assert maps.nuclei is not None
    area = maps.nuclei.areas_um2[index]
    lines = [f"Nucleus {index + 1}", f"{area:.0f} µm², {2 * (area / np.pi) ** 0.5:.1f} µm across"]
    if types := maps.nuclei.types:
        lines.append(f"Type: {types.names[index]} ({percent(types.confidence[index])})")
    if maps.hierarchy:
        owner = maps.hierarchy.assignment[index]
        lines.append(
            f"In superpixel {_numbered_class(maps, owner)}" if owner >= 0 else "In no superpixel"
        )
    if subject.evidence_for:
        value = maps.evidence[subject.evidence_for].nuclei[index]
        lines.append(f"Evidence for {subject.evidence_for}: {value:.2f} of 1")
    return "\n".join(lines)


def _numbered_class(maps: Maps, index: int) -> str:
    if (classes := maps.tissue_classes) is None:
        return str(index + 1)
    title = TISSUE_CLASSES.get(name := str(classes.names[index]), name).lower()
    return f"{index + 1}: {title} ({percent(classes.confidence[index])})"
