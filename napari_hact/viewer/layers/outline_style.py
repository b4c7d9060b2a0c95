"""How outlines are shown: the colour and width of each, and the tag above it."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
from napari.layers import Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, QRect, Qt
from qtpy.QtWidgets import QLabel

from napari_hact.images.grids import Floats
from napari_hact.review.review import Review, Roi
from napari_hact.viewer.state.placement import canvas_widget, to_canvas, to_world, transformed
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import text_label
from napari_hact.viewer.worker import single_shot

UNCLASSIFIED = "#00305a"
NEW_SHAPE = {"row": -1}

_SCREEN_PIXELS, _CHOSEN_SCREEN_PIXELS = 2.0, 3.5
# A tag's widths, in screen pixels.
_MIN_WIDTH_FOR_CLASS = 90
_MIN_WRAP_WIDTH = 130
_MAX_TAGS = 60


def outline_colour(review: Review, roi: Roi) -> str:
    return review.colour(roi) if roi.result else UNCLASSIFIED


class OutlineStyle:
    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        self._viewer, self._state = viewer, state
        self._applied: object = None

    def invalidate(self) -> None:
        self._applied = None

    def apply(self, layer: Shapes, roi_ids: Sequence[UUID | None]) -> None:
        """Style the shapes for the present zoom. `roi_ids` gives the region of each shape."""
        pixel = 1 / self._viewer.scene.camera.zoom / np.linalg.norm(to_world(layer)[:2, 0])
        known: dict[UUID | None, tuple[str, float]] = {}
        for roi in self._state.rois:
            width = _CHOSEN_SCREEN_PIXELS if roi is self._state.current else _SCREEN_PIXELS
            known[roi.id] = outline_colour(self._state.review, roi), width
        styles = [known.get(roi_id, (UNCLASSIFIED, _SCREEN_PIXELS)) for roi_id in roi_ids]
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


class OutlineTags(QObject):
    """The number and class above each outline. napari's own text is lost against dark tissue."""

    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        super().__init__()
        self._viewer, self._state = viewer, state
        self._layer: Shapes | None = None
        self._labels: list[QLabel] = []
        self._place_timer = single_shot(self, self._place)
        canvas_widget(viewer).destroyed.connect(self._on_closed)
        for each in (viewer.scene.camera, viewer.dims, viewer.canvas, viewer.canvas.grid):
            each.events.connect(self._on_view)

    @property
    def shown(self) -> list[QLabel]:
        return [label for label in self._labels if not label.isHidden()]

    def follow(self, layer: Shapes | None) -> None:
        """Show the tags while this layer of outlines is visible."""
        if layer is not None:
            for event in (layer.events.visible, layer.text.events.visible):
                event.connect(self._on_view)
        self._layer = layer
        self._place_timer.start()

    def _on_view(self, _: Any) -> None:
        self._place_timer.start()

    def _on_closed(self) -> None:
        self._layer, self._labels = None, []

    def _place(self) -> None:
        taken: list[QRect] = []
        for roi, (top, left), (_, right) in self._in_view():
            label, review = self._label(len(taken)), self._state.review
            wording = review.wording(roi) if right - left > _MIN_WIDTH_FOR_CLASS else ""
            style = (
                "color: black; background: white; font-size: 12px; padding: 0 2px; "
                f"border-left: 5px solid {outline_colour(review, roi)};"
            )
            if style != label.styleSheet():
                label.setStyleSheet(style)
            label.setText(f"{roi.number}  {wording}".strip())
            _fit(label, max(right - left, _MIN_WRAP_WIDTH))
            # Cut off at the canvas's edge, a set of classes would read as its first.
            left = min(left, self._viewer.canvas.size[1] - label.width())
            label.move(int(max(left, 0)), int(max(top - label.height() - 2, 0)))
            if not any(label.geometry().intersects(each) for each in taken):
                taken.append(label.geometry())
        for index, label in enumerate(self._labels):
            label.setVisible(index < len(taken))

    def _in_view(self) -> list[tuple[Roi, Floats, Floats]]:
        """Return the visible regions with their corners on the canvas, the chosen one first."""
        viewer, layer, state = self._viewer, self._layer, self._state
        is_on = layer is not None and layer.visible and layer.text.visible
        if not is_on or (matrix := to_canvas(viewer, layer)) is None:
            return []
        found = []
        for roi in sorted(state.rois, key=lambda each: each is not state.current):
            if roi.strokes:
                corners = transformed(matrix, np.array(roi.strokes[0].corners)[:, ::-1] - 0.5)
                low, high = corners.min(axis=0), corners.max(axis=0)
                if (high > 0).all() and (low < viewer.canvas.size).all():
                    found.append((roi, low, high))
        return found[:_MAX_TAGS]

    def _label(self, index: int) -> QLabel:
        if index == len(self._labels):
            label = text_label()
            label.setParent(canvas_widget(self._viewer))
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            self._labels.append(label)
        return self._labels[index]


def _fit(label: QLabel, width: float) -> None:
    """Wrap a tag that is wider than its outline, or it would hide its neighbour's."""
    label.setWordWrap(False)
    label.adjustSize()
    if label.width() > width:
        label.setWordWrap(True)
        label.resize(int(width), label.heightForWidth(int(width)))
