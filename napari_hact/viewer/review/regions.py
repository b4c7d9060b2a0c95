"""The tools that draw and import outlines, and the list of the regions that they make."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_hact.analysis.review import ReviewedRegion
from napari_hact.analysis.strokes import strokes_of
from napari_hact.exchange.outlines import OUTLINE_SUFFIXES, read_outlines
from napari_hact.images.outlines import mended
from napari_hact.runtime.errors import InputError
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import picture_of, plane_of
from napari_hact.viewer.state.placement import fly_to
from napari_hact.viewer.widgets.activity import reporting
from napari_hact.viewer.widgets.controls import ask_to_open, button, menu_button, short_list
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import swatch

_TOOLS = {
    "Rectangle": ("add_rectangle", "Drag a rectangle on the image."),
    "Ellipse": ("add_ellipse", "Drag an ellipse on the image."),
    "Polygon": ("add_polygon", "Click each corner, and double-click to finish."),
    "Freehand": ("add_polygon_lasso", "Drag around the lesion."),
}


class OutlineTools(QWidget):
    def __init__(self, session: Session, complain: Callable[[str], None]) -> None:
        super().__init__()
        self._session, self._desk, self._complain = session, session.desk, complain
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
        with reporting(self._complain):
            self._desk.require_review()
            self._session.outlines.draw(mode, cuts_hole=is_hole)

    def choose_whole(self) -> None:
        with reporting(self._complain):
            whole = next((each for each in self._desk.regions if not each.strokes), None)
            self._desk.choose((whole or self._desk.add([("", ())])).id)

    def import_file(self, path: Path) -> None:
        with reporting(self._complain):
            picture = picture_of(self._session.viewer, self._desk.image)
            outlines = read_outlines(path, plane_of(self._session.viewer, self._desk.image))
            here = [each for each in outlines if not each.other_plane]
            areas = [(each.label, mended(each.on(picture))) for each in here]
            inside = [(name, area) for name, area in areas if (area & picture.bounds).area > 0]
            if not here:
                raise InputError(f"The outlines in {path.name} are on other planes of the stack.")
            if not inside:
                raise InputError(
                    f"No outline in {path.name} lies on this image. Is it another slide's?"
                )
            known = [region.strokes for region in self._desk.regions]
            new = [(name, each) for name, area in inside if (each := strokes_of(area)) not in known]
            if new:
                self._desk.add(new)
            if left := len(outlines) - len(inside):
                self._complain(
                    f"Outlines of {path.name} that lie off this image were left out: {left}."
                )

    def _ask_for_file(self) -> None:
        if path := ask_to_open(self, "QuPath, ImageScope or ASAP outlines", OUTLINE_SUFFIXES):
            self.import_file(path)


class RegionList(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._desk = session, session.desk
        self._lines: list[tuple[str, str]] = []
        self.list: QListWidget = short_list("Click a region to go there and see its result.", 3)
        self.remove = button("Remove", "Remove the chosen region.", self._remove)
        self.undo = button("Undo", "Bring back what was last removed.", self._desk.restore_removed)
        fill(self, row(self.list, column(self.remove, self.undo)))
        self.list.currentRowChanged.connect(self._go_to)
        self.list.itemClicked.connect(lambda _: self._go_to(self.list.currentRow()))
        self._desk.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        regions, current = self._desk.regions, self._desk.current
        lines = [self._line(region) for region in regions]
        self.list.blockSignals(True)
        if lines != self._lines:
            self._lines = lines
            self.list.clear()
            for text, colour in lines:
                self.list.addItem(QListWidgetItem(swatch(colour), text))
        self.list.setCurrentRow(next((n for n, each in enumerate(regions) if each is current), -1))
        self.list.blockSignals(False)
        self.remove.setEnabled(bool(regions))
        self.undo.setEnabled(bool(self._desk.removed))
        self.setVisible(bool(regions or self._desk.removed))

    def _line(self, region: ReviewedRegion) -> tuple[str, str]:
        review = self._desk.review
        parts = [review.wording(region) or "Not classified yet"]
        parts += [f"you: {region.diagnosis}"] if region.diagnosis else []
        return f"{region.title}: {'; '.join(parts)}", review.colour(region)

    def _go_to(self, index: int) -> None:
        if not 0 <= index < len(self._desk.regions):
            return
        session, region = self._session, self._desk.regions[index]
        self._desk.choose(region.id)
        if session.results.is_displaced:
            session.results.redraw()
        if (outline := self._desk.review.area_of(region)).area > 0:
            fly_to(session.viewer, self._desk.image, outline.bounds)

    def _remove(self) -> None:
        self._desk.edit(regions=tuple(r for r in self._desk.regions if r is not self._desk.current))
