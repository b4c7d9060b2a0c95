"""How outlines are shown: the colour and width of each, and the tag above it."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
from napari.layers import Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, QRect, Qt
from qtpy.QtWidgets import QLabel

from napari_hact.analysis.review import Review, ReviewedRegion
from napari_hact.images.grids import Floats
from napari_hact.viewer.state.placement import canvas_widget, to_canvas, to_world, transformed
from napari_hact.viewer.state.review import Desk
from napari_hact.viewer.text import text_label
from napari_hact.viewer.worker import soon

UNCLASSIFIED = "#00305a"
NEW_SHAPE = {"row": -1}

_SCREEN_PIXELS, _CHOSEN_SCREEN_PIXELS = 2.0, 3.5
_WORDED_SCREEN_PIXELS = 90
_WRAPPED_SCREEN_PIXELS = 130
_MOST = 60


def outline_colour(review: Review, region: ReviewedRegion) -> str:
    return review.colour(region) if region.result else UNCLASSIFIED


class RegionStyle:
    def __init__(self, viewer: ViewerModel, desk: Desk) -> None:
        self._viewer, self._desk = viewer, desk
        self._applied: object = None

    def forget(self) -> None:
        self._applied = None

    def apply(self, layer: Shapes, regions: Sequence[UUID | None]) -> None:
        """`regions` has the one that each shape belongs to."""
        pixel = 1 / self._viewer.scene.camera.zoom / np.linalg.norm(to_world(layer)[:2, 0])
        looks: dict[UUID | None, tuple[str, float]]
        looks = {region.id: self._look(region) for region in self._desk.regions}
        styles = [looks.get(region, (UNCLASSIFIED, _SCREEN_PIXELS)) for region in regions]
        if (styles, pixel) == self._applied:
            return
        self._applied = styles, pixel
        if styles:
            layer.edge_color = [colour for colour, _ in styles]
            layer.edge_width = [width * pixel for _, width in styles]
        with layer.block_update_properties():
            layer.current_edge_color = UNCLASSIFIED
            layer.current_edge_width = _SCREEN_PIXELS * pixel
        layer.feature_defaults = NEW_SHAPE
        layer.refresh(thumbnail=False)

    def _look(self, region: ReviewedRegion) -> tuple[str, float]:
        width = _CHOSEN_SCREEN_PIXELS if region is self._desk.current else _SCREEN_PIXELS
        return outline_colour(self._desk.review, region), width


class RegionTags(QObject):
    def __init__(self, viewer: ViewerModel, desk: Desk) -> None:
        super().__init__()
        self._viewer, self._desk = viewer, desk
        self._layer: Shapes | None = None
        self._labels: list[QLabel] = []
        self._placer = soon(self, self._place)
        canvas_widget(viewer).destroyed.connect(self._on_closed)
        views = viewer.scene.camera, viewer.dims, viewer.canvas, viewer.canvas.grid
        for each in views:
            each.events.connect(self._on_view)

    @property
    def shown(self) -> list[QLabel]:
        return [label for label in self._labels if not label.isHidden()]

    def follow(self, layer: Shapes | None) -> None:
        """The tags are on show while this layer of outlines is."""
        if layer is not None:
            for event in (layer.events.visible, layer.text.events.visible):
                event.connect(self._on_view)
        self._layer = layer
        self._placer.start()

    def _on_view(self, _: Any) -> None:
        self._placer.start()

    def _on_closed(self) -> None:
        self._layer, self._labels = None, []

    def _place(self) -> None:
        taken: list[QRect] = []
        for region, (top, left), (_, right) in self._in_view():
            label, review = self._label(len(taken)), self._desk.review
            wording = review.wording(region) if right - left > _WORDED_SCREEN_PIXELS else ""
            style = (
                "color: black; background: white; font-size: 12px; padding: 0 2px; "
                f"border-left: 5px solid {outline_colour(review, region)};"
            )
            if style != label.styleSheet():
                label.setStyleSheet(style)
            label.setText(f"{region.number}  {wording}".strip())
            _fit(label, max(right - left, _WRAPPED_SCREEN_PIXELS))
            # Cut off at the canvas's edge, a set of classes would read as its first.
            left = min(left, self._viewer.canvas.size[1] - label.width())
            label.move(int(max(left, 0)), int(max(top - label.height() - 2, 0)))
            if not any(label.geometry().intersects(each) for each in taken):
                taken.append(label.geometry())
        for index, label in enumerate(self._labels):
            label.setVisible(index < len(taken))

    def _in_view(self) -> list[tuple[ReviewedRegion, Floats, Floats]]:
        """The regions with their corners on the canvas, the chosen one first."""
        viewer, layer, desk = self._viewer, self._layer, self._desk
        is_on = layer is not None and layer.visible and layer.text.visible
        if not is_on or (matrix := to_canvas(viewer, layer)) is None:
            return []
        found = []
        for region in sorted(desk.regions, key=lambda each: each is not desk.current):
            if region.strokes:
                corners = transformed(matrix, np.array(region.strokes[0].corners)[:, ::-1] - 0.5)
                low, high = corners.min(axis=0), corners.max(axis=0)
                if (high > 0).all() and (low < viewer.canvas.size).all():
                    found.append((region, low, high))
        return found[:_MOST]

    def _label(self, index: int) -> QLabel:
        if index == len(self._labels):
            label = text_label()
            label.setParent(canvas_widget(self._viewer))
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            self._labels.append(label)
        return self._labels[index]


def _fit(label: QLabel, width: float) -> None:
    """A tag that is wider than its region would hide its neighbour's."""
    label.setWordWrap(False)
    label.adjustSize()
    if label.width() > width:
        label.setWordWrap(True)
        label.resize(int(width), label.heightForWidth(int(width)))
