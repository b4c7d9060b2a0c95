"""The tools that draw and import outlines, and the list of the regions that they make."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, QSignalBlocker
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_hact.exchange.outlines import OUTLINE_SUFFIXES, read_outlines
from napari_hact.images.outlines import mended
from napari_hact.review.marks import strokes_of
from napari_hact.review.review import Roi
from napari_hact.runtime.errors import InputError
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import picture_of, plane_of
from napari_hact.viewer.state.placement import zoom_to
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import (
    ask_to_open,
    button,
    mark_row,
    menu_button,
    short_list,
)
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import swatch
from napari_hact.viewer.worker import single_shot

_TOOLS = {
    "Rectangle": ("add_rectangle", "Drag a rectangle on the image."),
    "Ellipse": ("add_ellipse", "Drag an ellipse on the image."),
    "Polygon": ("add_polygon", "Click each corner, and double-click to finish."),
    "Freehand": ("add_polygon_lasso", "Drag around the lesion."),
}


class OutlineTools(QWidget):
    def __init__(self, session: Session, show_error: Callable[[str], None]) -> None:
        super().__init__()
        self._session, self._state, self._show_error = session, session.state, show_error
        self.tools = {
            name: button(name, tip, partial(self.draw, mode))
            for name, (mode, tip) in _TOOLS.items()
        }
        self.more = menu_button(
            "More",
            "Holes, editing, the whole image, and other tools' outlines.",
            {
                "Cut a hole, freehand": partial(self.draw, "add_polygon_lasso", is_hole=True),
                "Cut a hole, as a polygon": partial(self.draw, "add_polygon", is_hole=True),
                "Move or resize an outline": partial(self.draw, "select"),
                "Move its corners": partial(self.draw, "direct"),
                "Use the whole image": self.choose_whole,
                "Import outlines…": self._ask_for_file,
            },
        )
        fill(self, row(*self.tools.values(), self.more, stretch=None))

    def draw(self, mode: str, *, is_hole: bool = False) -> None:
        with showing_errors(self._show_error):
            self._state.require_review()
            self._session.retyper.stop()
            self._session.outlines.draw(mode, cuts_hole=is_hole)

    def choose_whole(self) -> None:
        with showing_errors(self._show_error):
            whole = next((each for each in self._state.rois if not each.strokes), None)
            self._state.choose((whole or self._state.add([("", ())])).id)

    def import_file(self, path: Path) -> None:
        with showing_errors(self._show_error):
            picture = picture_of(self._session.viewer, self._state.image)
            outlines = read_outlines(path, plane_of(self._session.viewer, self._state.image))
            here = [each for each in outlines if not each.other_plane]
            areas = [(each.label, mended(each.on(picture))) for each in here]
            inside = [(name, area) for name, area in areas if (area & picture.bounds).area > 0]
            if not here:
                raise InputError(f"The outlines in {path.name} are on other planes of the stack.")
            if not inside:
                raise InputError(
                    f"No outline in {path.name} lies on this image. Is it another slide's?"
                )
            known = [roi.strokes for roi in self._state.rois]
            new = [(name, each) for name, area in inside if (each := strokes_of(area)) not in known]
            if new:
                self._state.add(new)
            if left := len(outlines) - len(inside):
                self._show_error(
                    f"Outlines of {path.name} that lie off this image were left out: {left}."
                )

    def _ask_for_file(self) -> None:
        if path := ask_to_open(self, "QuPath, ImageScope or ASAP outlines", OUTLINE_SUFFIXES):
            self.import_file(path)


class RegionList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._state = session, session.state
        self._lines: list[tuple[str, str, bool]] = []
        self.list: QListWidget = short_list("Click a region to go there and see its result.", 2)
        self.remove = button("Remove", "Remove the chosen region.", self._remove)
        self.undo = button("Undo", "Bring back what was last removed.", self._state.restore_removed)
        fill(self, row(self.list, column(self.remove, self.undo)))
        self._fit_timer = single_shot(self, self._fit)
        self.list.viewport().installEventFilter(self)
        self.list.currentRowChanged.connect(self._go_to)
        self.list.itemClicked.connect(lambda _: self._go_to(self.list.currentRow()))
        self._state.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        rois, current = self._state.rois, self._state.current
        lines = [self._line(roi) for roi in rois]
        with QSignalBlocker(self.list):
            if lines != self._lines:
                self._lines = lines
                self.list.clear()
                for text, colour, disagrees in lines:
                    self.list.addItem(item := QListWidgetItem(swatch(colour), text))
                    mark_row(item, disagrees)
                self._fit_timer.start()
            self.list.setCurrentRow(next((n for n, each in enumerate(rois) if each is current), -1))
        self.remove.setEnabled(bool(rois))
        self.undo.setEnabled(bool(self._state.removed))
        self.setVisible(bool(rois or self._state.removed))

    def _line(self, roi: Roi) -> tuple[str, str, bool]:
        review = self._state.review
        reading = review.reading(roi)
        parts = [reading.line]
        if review.is_stale(roi):
            parts.append("Out of date")
        elif not reading.line:
            parts.append("No diagnosis yet" if review.is_withheld else "Not classified yet")
        text = f"{roi.title}: {' · '.join(filter(None, parts))}"
        return text, reading.colour, reading.verdict == "disagrees"

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_timer.start()
        return False

    def _fit(self) -> None:
        """Grow into spare space only as far as the rows reach, so the answer stays beneath them."""
        count, listed = self.list.count(), self.list
        last = listed.visualItemRect(listed.item(count - 1)).bottom() if count else 0
        needed = last + listed.verticalScrollBar().value() + 2 * listed.frameWidth() + 2
        self.setMaximumHeight(max(needed, self.minimumSizeHint().height()))

    def _go_to(self, index: int) -> None:
        if not 0 <= index < len(self._state.rois):
            return
        session, roi = self._session, self._state.rois[index]
        self._state.choose(roi.id)
        if session.results.is_displaced:
            session.results.redraw()
        if (outline := self._state.review.area_of(roi)).area > 0:
            zoom_to(session.viewer, self._state.image, outline.bounds)

    def _remove(self) -> None:
        state = self._state
        state.edit(regions=tuple(roi for roi in state.rois if roi is not state.current))
