"""The Scan tab: scanning the slide or a large region, and listing the places to look at."""

from functools import partial

import shapely
from qtpy.QtCore import QEvent, QSignalBlocker
from qtpy.QtWidgets import QLabel, QListWidgetItem, QWidget

from napari_hact.review.colouring import NOT_JUDGED, class_key, colour_of
from napari_hact.review.marks import Stroke
from napari_hact.review.scan import Scan, Window
from napari_hact.viewer.layers.scan import MAPS
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.placement import zoom_to
from napari_hact.viewer.text import plain_tip, show_text, text_label
from napari_hact.viewer.widgets.activity import Activity
from napari_hact.viewer.widgets.controls import button, choice, short_list
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import colour_key, heat_ramp, swatch
from napari_hact.viewer.worker import Runner


class ScanPanel(QWidget):
    def __init__(self, session: Session, picker: ImagePicker, model: ModelChoice) -> None:
        super().__init__()
        self._session, self._state = session, session.state
        self._picker, self._model = picker, model
        self._scan: Scan | None = None
        self._top: list[Window] = []
        self.runner = Runner(self)
        self.activity = Activity(self.runner)
        self.whole = button(
            "", "Classify all tissue, window by window.", partial(self.start, is_whole=True)
        )
        self.part = button(
            "", "Scan only within the chosen region.", partial(self.start, is_whole=False)
        )
        self._start_buttons = row(self.whole, self.part)
        self.summary, self.classes = text_label(), QLabel()
        self.classes.setWordWrap(True)
        self.maps = choice("What the map on the slide shows.")
        for name in MAPS:
            self.maps.addItem(f"{name} map", name)
        self.maps.addItem("No map")
        ramp = heat_ramp("From the mildest class to the worst.")
        self._ramp = row(QLabel("low"), ramp, QLabel("high"), stretch=1)
        self.top = short_list("The places to look at first. Click one to go there.", 3)
        self.add = button("Make it a region", "Add the chosen place to the regions.", self._add)
        self._results = column(row(self.maps, self._ramp, self.add), self.classes, self.top)
        fill(self, self._start_buttons, self.activity, self.summary, self._results)

        self.maps.currentIndexChanged.connect(self._show_map)
        self.top.currentRowChanged.connect(self._go_to)
        self.top.itemClicked.connect(lambda _: self._go_to(self.top.currentRow()))
        self.runner.busy_changed.connect(self._on_busy)
        self._state.changed.connect(self._show)
        model.described.connect(self._show)
        for source in (self._state.opened, picker.changed):
            source.connect(self.runner.cancel)
        self._show()

    def start(self, *, is_whole: bool) -> None:
        with self.activity.showing_errors():
            extent = self._picker.whole_extent()
            if not is_whole:
                self._session.outlines.finish()
                extent = self._session.chosen_extent(self._state.image)
            self.runner.start(partial(jobs.scan, self._model.chosen, extent), self._on_progress)

    def showEvent(self, _: QEvent) -> None:
        self._session.scan.set_visible(True)

    def hideEvent(self, _: QEvent) -> None:
        """Hide the map, which would cover the tissue and the evidence in the other tabs."""
        if self.isHidden():
            self._session.scan.set_visible(False)

    def _on_progress(self, scan: Scan) -> None:
        # The scan's own journal covers a crash, so the review is not written for each window.
        review = self._state.review.model_copy(update={"scan": scan})
        self._state.update(review, write=scan.is_complete or len(scan.windows) % 30 == 0)

    def _on_busy(self, busy: bool) -> None:
        self._start_buttons.setHidden(busy)
        self._state.write_soon()

    def _show(self) -> None:
        state = self._state
        scan, roi = state.review.fresh_scan if state.is_open else None, state.current
        is_whole = bool(scan and scan.box.shape == state.review.slide.shape)
        verb = "Resume scan of" if scan and not scan.is_complete else "Scan"
        self.whole.setText(f"{verb if is_whole else 'Scan'} the slide")
        self.part.setText(f"{'Scan' if is_whole else verb} region {roi.number if roi else ''}")
        self.part.setVisible(bool(roi and roi.strokes))
        self._results.setVisible(bool(scan and scan.windows))
        if scan:
            is_other = scan.model.differs_from(self._model.note)
            self.summary.setText(f"From {scan.model.title}. " * is_other + scan.summary())
        else:
            self.summary.setText("A scan maps the tissue, and lists the places to look at first.")
        before, self._scan = self._scan, scan
        if scan is not before and scan is not None:
            self._show_scan(scan)

    def _show_scan(self, scan: Scan) -> None:
        chosen = self._top[self.top.currentRow()] if self.top.currentRow() >= 0 else None
        listing = scan.listing()
        self._top = [window for _, window in listing]
        with QSignalBlocker(self.top):
            self.top.clear()
            for caption, window in listing:
                colour = colour_of(window, scan.model)
                item = QListWidgetItem(swatch(colour), f"{caption}: {scan.wording(window)}")
                item.setToolTip(plain_tip(window.message))
                self.top.addItem(item)
            self.top.setCurrentRow(self._top.index(chosen) if chosen in self._top else -1)
        self.top.setVisible(bool(self._top))
        self.add.setEnabled(self.top.currentRow() >= 0)
        self.maps.model().item(0).setEnabled(bool(scan.weights))
        if not scan.weights and self.maps.currentIndex() == 0:
            self.maps.setCurrentIndex(1)
        self._show_map()

    def _show_map(self) -> None:
        self._session.scan.show_map(name := self.maps.currentData())
        self._ramp.setVisible(name == "Suspicion")
        key = ""
        if self._scan and name == "Class":
            key = colour_key(class_key(self._scan.model)) + ". A paler class is only a leaning."
        elif self._scan and name and self._scan.unjudged_windows():
            key = colour_key({"Not judged": NOT_JUDGED})
        show_text(self.classes, key)

    def _go_to(self, index: int) -> None:
        if self._scan and 0 <= index < len(self._top):
            self.add.setEnabled(True)
            box = self._scan.box_of(self._top[index])
            around = shapely.box(*box).buffer(box.shape[0] / 4)
            zoom_to(self._session.viewer, self._state.image, around.bounds)

    def _add(self) -> None:
        if self._scan and (index := self.top.currentRow()) >= 0:
            left, top, right, bottom = self._scan.box_of(self._top[index])
            corners = (left, top), (right, top), (right, bottom), (left, bottom)
            with self.activity.showing_errors():
                self._state.add([("From the scan", (Stroke(kind="rectangle", corners=corners),))])
