"""The panel in the canvas's corner: the minimap, the magnification and Export view."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QFrame, QLayout, QPushButton, QWidget

from napari_hact.images.grids import Floats
from napari_hact.review.scan_colours import LESION_OUTLINE
from napari_hact.viewer.layers.outline_style import outline_colour
from napari_hact.viewer.session import Session
from napari_hact.viewer.slide.figure import write_view
from napari_hact.viewer.slide.minimap import Minimap, Trail
from napari_hact.viewer.state.placement import (
    canvas_widget,
    screen_pixel,
    to_canvas,
    to_world,
    transformed,
    zoom_to,
)
from napari_hact.viewer.text import text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import ask_to_save, button, shortcut
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import single_shot

KEYS = {4: "Ctrl+1", 10: "Ctrl+2", 20: "Ctrl+3", 40: "Ctrl+4"}
FIT_KEY = "Ctrl+0"

# As scanners count, 40x is 0.25 µm to a pixel.
_UM_AT_1X = 10.0
_SMALLEST_SLIDE_UM = 2000
_DWELL_MILLISECONDS = 400
_MARGIN = 6
_STYLE = """
SlideTools { background: #262930; }
QPushButton { padding: 2px 3px; font-size: 11px; min-width: 0; }
QPushButton:checked { background: #0072b2; color: white; }
"""


def slide_tools(session: Session) -> "SlideTools":
    """The canvas has one, which outlives the docks."""
    return canvas_widget(session.viewer).findChild(SlideTools) or SlideTools(session)


class SlideTools(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__(canvas_widget(session.viewer))
        self._session, self._viewer, self._state = session, session.viewer, session.state
        self._trails: dict[str, Trail] = {}
        self._slide: object = None
        self._outlined: object = None
        self.setStyleSheet(_STYLE)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.minimap = Minimap()
        self.readout = text_label("font-weight: bold;", wraps=False)
        self.readout.setToolTip("The magnification, where 40x is 0.25 µm to a screen pixel.")
        self.readout.setMinimumWidth(36)
        self.fit = self._button("Fit", "Show the whole image.", FIT_KEY, self._fit)
        self.objectives = {
            power: self._button(f"{power}x", f"Go to {power}x.", key, partial(self.magnify, power))
            for power, key in KEYS.items()
        }
        self.map_toggle = button("Map", "Show or hide the minimap.", self._show_view)
        self.map_toggle.setCheckable(True)
        self.map_toggle.setChecked(True)
        buttons = self.fit, *self.objectives.values(), self.map_toggle
        for each in buttons:  # The space bar and napari's keys stay with the canvas.
            each.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        fill(self, row(self.readout, *buttons), self.minimap, spacing=2)
        self.layout().setContentsMargins(3, 2, 3, 3)
        self.layout().setAlignment(self.minimap, Qt.AlignmentFlag.AlignHCenter)
        self.layout().setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)

        self._view_timer = single_shot(self, self._show_view)
        self._review_timer = single_shot(self, self._show_review)
        self._dwell_timer = single_shot(self, self._extend_trail, _DWELL_MILLISECONDS)
        self.minimap.pointed_at.connect(self._go_to)
        for source in (self._state.changed, session.scan.changed):
            source.connect(self._review_timer.start)
        viewer = self._viewer
        for each in (viewer.scene.camera, viewer.dims, viewer.canvas, viewer.canvas.grid):
            each.events.connect(self._on_view)
        self.parent().installEventFilter(self)
        self._show_review()

    @property
    def magnification(self) -> float | None:
        state = self._state
        if not (state.is_open and (size := state.review.pixel_size)):
            return None
        return _UM_AT_1X / (size[0] * screen_pixel(self._viewer, state.image))

    @property
    def trail(self) -> Trail:
        if self._state.fingerprint not in self._trails:
            self._trails[self._state.fingerprint] = Trail(self._state.review.slide.shape)
        return self._trails[self._state.fingerprint]

    def magnify(self, power: float) -> None:
        if now := self.magnification:
            self._viewer.scene.camera.zoom *= power / now

    def export_view(self) -> None:
        with showing_errors(self._state.failed.emit):
            copy = self._state.require_review()
            beside = Path(copy.saved_as or copy.slide_path or Path.home() / "review").parent
            name = Path(copy.review.slide.name).stem + "-view.png"
            if path := ask_to_save(self.window(), "Picture of the view", beside / name):
                write_view(self._session, path)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._view_timer.start()
        return False

    def wheelEvent(self, event: QEvent) -> None:
        """Or the canvas would zoom in on what lies under the panel."""
        event.accept()

    def _button(self, text: str, tip: str, key: str, action: Any) -> QPushButton:
        shortcut(self, key, action)
        return button(text, f"{tip} ({key})", action)

    def _corners(self) -> Floats | None:
        """Of the canvas, in the slide's (x, y) pixels."""
        state = self._state
        if not state.is_open or (matrix := to_canvas(self._viewer, state.image)) is None:
            return None
        on_screen = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * self._viewer.canvas.size
        return transformed(np.linalg.inv(matrix), on_screen)[:, ::-1] + 0.5

    def _show_review(self) -> None:
        if self._state.is_open:
            review, lesions = self._state.review, self._session.scan.shown_lesions
            if review.slide is not self._slide:
                self._slide, self._outlined = review.slide, None
                self.minimap.show_slide(review.slide.pixels, review.slide.shape)
                self.minimap.show_trail(self.trail)
            drawn = [each for each in review.regions if each.strokes]
            colours = [outline_colour(review, each) for each in drawn]
            if self._outlined != (now := (lesions, [each.strokes for each in drawn], colours)):
                self._outlined = now
                outlines = [(each.outline, LESION_OUTLINE) for each in lesions]
                outlines += zip((each.outline for each in drawn), colours, strict=True)
                self.minimap.show_outlines(outlines)
        self._show_view()

    def _show_view(self) -> None:
        power, corners = self.magnification, self._corners()
        if power is None or corners is None:
            self.hide()
            return
        self.readout.setText(f"{power:.0f}x" if power >= 9.95 else f"{power:.2g}x")
        review = self._state.review
        is_slide = (
            np.multiply(review.slide.shape, review.pixel_size or 0).max() > _SMALLEST_SLIDE_UM
        )
        self.map_toggle.setVisible(bool(is_slide))
        self.minimap.setVisible(bool(is_slide) and self.map_toggle.isChecked())
        self.minimap.show_view(corners)
        self.layout().activate()
        canvas: QWidget = self.parent()
        self.move(canvas.width() - self.width() - _MARGIN, _MARGIN)
        self.show()
        self.raise_()

    def _extend_trail(self) -> None:
        """Only where the view came to rest."""
        power, corners, image = self.magnification, self._corners(), self._state.image
        if power and corners is not None and image is not None and image.visible:
            self.trail.add(corners, power)
            self.minimap.show_trail(self.trail)

    def _fit(self) -> None:
        if self._state.is_open:
            bounds = 0, 0, *self._state.review.slide.shape[::-1]
            zoom_to(self._viewer, self._state.image, bounds, share=0.97)

    def _go_to(self, x: float, y: float) -> None:
        if self._state.is_open:
            centre = transformed(to_world(self._state.image), np.array([y, x]) - 0.5)
            self._viewer.scene.camera.center = tuple(centre)

    def _on_view(self, _: Any) -> None:
        self._view_timer.start()
        self._dwell_timer.start()
