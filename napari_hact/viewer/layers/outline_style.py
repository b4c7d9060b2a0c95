"""How outlines are shown: the colour and width of each, and the tag above it."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
from napari.layers import Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import QRect
from qtpy.QtWidgets import QLabel

from napari_hact.images.grids import Floats
from napari_hact.review.colouring import NO_CLASS
from napari_hact.review.diagnoses import UNLIKE
from napari_hact.review.review import Review, Roi
from napari_hact.viewer.layers.tags import TAG_STYLE, Tags
from napari_hact.viewer.state.placement import screen_pixel, transformed
from napari_hact.viewer.state.review import ReviewState

UNCLASSIFIED = "#00305a"
NEW_SHAPE = {"row": -1}

# The grey of "Cannot tell" is as light as stained tissue, so its line is drawn darker.
_ON_TISSUE = {NO_CLASS: "#303030"}
_SCREEN_PIXELS, _CHOSEN_SCREEN_PIXELS = 2.0, 3.5
# A tag's widths, in screen pixels.
_MIN_WIDTH_FOR_CLASS = 90
_MIN_WRAP_WIDTH = 130
_MAX_TAGS = 60
_DISAGREEMENT = " background: #ffe2a8;"


def outline_colour(review: Review, roi: Roi) -> str:
    reading = review.reading(roi)
    return reading.colour if reading.diagnosis or roi.result else UNCLASSIFIED


class OutlineStyle:
    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        self._viewer, self._state = viewer, state
        self._applied: object = None

    def invalidate(self) -> None:
        self._applied = None

    def apply(self, layer: Shapes, roi_ids: Sequence[UUID | None]) -> None:
        """Style the shapes for the present zoom. `roi_ids` gives the region of each shape."""
        pixel = screen_pixel(self._viewer, layer)
        known: dict[UUID | None, tuple[str, float]] = {}
        for roi in self._state.rois:
            width = _CHOSEN_SCREEN_PIXELS if roi is self._state.current else _SCREEN_PIXELS
            colour = outline_colour(self._state.review, roi)
            known[roi.id] = _ON_TISSUE.get(colour, colour), width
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


class OutlineTags(Tags):
    """Above each outline, its number and its diagnosis, or else the model's answer."""

    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        super().__init__(viewer)
        self._state = state

    def _place(self, to_screen: Floats) -> int:
        taken: list[QRect] = []
        for roi, (top, left), (_, right) in self._in_view(to_screen):
            label, review = self._label(len(taken)), self._state.review
            disagrees = review.reading(roi).verdict == "disagrees"
            wording = review.wording(roi).replace(f" {UNLIKE} ", f"\n{UNLIKE} ")
            wording = wording if right - left > _MIN_WIDTH_FOR_CLASS else UNLIKE * disagrees
            style = f"{TAG_STYLE} border-left: 5px solid {outline_colour(review, roi)};"
            style += _DISAGREEMENT * disagrees
            if style != label.styleSheet():
                label.setStyleSheet(style)
            label.setText(f"{roi.number}  {wording}".strip())
            _fit(label, max(right - left, _MIN_WRAP_WIDTH))
            # Cut off at the canvas's edge, a set of classes would read as its first.
            left = min(left, self._viewer.canvas.size[1] - label.width())
            label.move(int(max(left, 0)), int(max(top - label.height() - 2, 0)))
            if not any(label.geometry().intersects(each) for each in taken):
                taken.append(label.geometry())
        return len(taken)

    def _in_view(self, matrix: Floats) -> list[tuple[Roi, Floats, Floats]]:
        """Return the visible regions with their corners on the canvas, the chosen one first."""
        viewer, state = self._viewer, self._state
        found = []
        for roi in sorted(state.rois, key=lambda each: each is not state.current):
            if roi.strokes:
                corners = transformed(matrix, np.array(roi.strokes[0].corners)[:, ::-1] - 0.5)
                low, high = corners.min(axis=0), corners.max(axis=0)
                if (high > 0).all() and (low < viewer.canvas.size).all():
                    found.append((roi, low, high))
        return found[:_MAX_TAGS]


def _fit(label: QLabel, width: float) -> None:
    """Wrap a tag that is wider than its outline, or it would hide its neighbour's."""
    label.setWordWrap(False)
    label.adjustSize()
    if label.width() > width:
        label.setWordWrap(True)
        label.resize(int(width), label.heightForWidth(int(width)))
