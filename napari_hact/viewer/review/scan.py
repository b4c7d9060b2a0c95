"""The Scan tab: scanning the slide or a large region, and listing the places to look at."""

from functools import partial

from qtpy.QtCore import QEvent, QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QSizePolicy, QWidget

from napari_hact.review.marks import strokes_of
from napari_hact.review.scan import Scan
from napari_hact.review.scan_colours import CLASS, SUSPICION, map_key, map_names
from napari_hact.review.slide_map import Finding, SlideMap
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.findings import FindingList
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import picture_of
from napari_hact.viewer.state.placement import zoom_to
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.activity import Activity
from napari_hact.viewer.widgets.controls import button, choice
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import colour_key, heat_ramp
from napari_hact.viewer.worker import Runner, single_shot

_UPDATE_MILLISECONDS = 1000
_UPDATES_TO_A_WRITE = 20
_SURROUNDINGS_UM = 120


class ScanPanel(QWidget):
    def __init__(self, session: Session, picker: ImagePicker, model: ModelChoice) -> None:
        super().__init__()
        self._session, self._state = session, session.state
        self._picker, self._model = picker, model
        self._listed: SlideMap | None = None
        self._latest: tuple[str, Scan] | None = None
        """A slide's fingerprint, and its scan that the review has yet to get."""
        self._updates = 0
        self.runner = Runner(self)
        self.activity = Activity(self.runner)
        self.whole = button(
            "",
            "Map all the tissue roughly, and classify the most suspicious places in detail.",
            partial(self.start, is_whole=True),
        )
        self.part = button(
            "", "Scan only within the chosen region.", partial(self.start, is_whole=False)
        )
        self.every_window = QCheckBox("All in detail")
        self.every_window.setToolTip("Classify every window in detail, which takes longer.")
        self._start_buttons = row(self.whole, self.part, self.every_window)
        self.summary, self.classes = text_label(), QLabel()
        self.classes.setWordWrap(True)
        self.maps = choice("What the map on the slide shows. It fades as you zoom in.")
        self.maps.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.maps.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        ramp = heat_ramp("From the mildest class to the worst.")
        self._ramp = row(QLabel("low"), ramp, QLabel("high"), QWidget(), stretch=3)
        self.top = FindingList()
        self.add = self.top.add
        self._results = column(
            row(self.maps, column(self._ramp, self.classes), stretch=1), self.top
        )
        fill(self, self._start_buttons, self.activity, self.summary, self._results)
        # The list takes the spare height, which a layout that is aligned to the top leaves unused.
        for owner, growing in ((self, self._results), (self._results, self.top)):
            owner.layout().setAlignment(Qt.AlignmentFlag(0))
            owner.layout().setStretchFactor(growing, 1)
            owner.layout().addStretch()

        self._update_timer = single_shot(self, self._update_review, _UPDATE_MILLISECONDS)
        self.maps.currentIndexChanged.connect(self._choose_map)
        self.top.currentRowChanged.connect(self._go_to)
        self.top.itemClicked.connect(lambda _: self._go_to(self.top.currentRow()))
        self.top.region_asked.connect(self._add)
        self.runner.busy_changed.connect(self._on_busy)
        self._state.changed.connect(self._show)
        model.described.connect(self._show)
        self._state.opened.connect(self._on_opened)
        picker.changed.connect(self.runner.cancel)
        self._show()

    def start(self, *, is_whole: bool) -> None:
        with self.activity.showing_errors():
            extent = self._picker.whole_extent()
            if not is_whole:
                self._session.outlines.finish()
                extent = self._session.chosen_extent(self._state.image)
            is_thorough = self.every_window.isChecked()
            work = partial(jobs.scan, self._model.chosen, extent, every_window=is_thorough)
            self.runner.start(work, self._on_progress)

    def showEvent(self, _: QEvent) -> None:
        self._session.scan.set_visible(True)
        self._show()

    def hideEvent(self, _: QEvent) -> None:
        """Hide the map, which would cover the tissue and the evidence in the other tabs."""
        if self.isHidden():
            self._session.scan.set_visible(False)

    def _on_progress(self, scan: Scan) -> None:
        """Windows come faster than the map can be drawn."""
        self._latest = self._state.fingerprint, scan
        if scan.is_complete or not self._update_timer.isActive():
            self._update_review()

    def _update_review(self) -> None:
        latest, self._latest = self._latest, None
        if latest and self._state.is_open and latest[0] == self._state.fingerprint:
            self._updates += 1
            # The scan's own journal covers a crash, so the review is seldom written.
            review = self._state.review.model_copy(update={"scan": latest[1]})
            self._state.update(review, write=self._updates % _UPDATES_TO_A_WRITE == 0)
            self._update_timer.start()

    def _on_opened(self) -> None:
        self._latest = None
        self.runner.cancel()

    def _on_busy(self, busy: bool) -> None:
        self._start_buttons.setHidden(busy)
        self._update_review()
        self._state.write_soon()

    def _show(self) -> None:
        state, slide = self._state, self._session.scan.slide
        scan, roi = slide.scan if slide else None, state.current
        is_whole = bool(scan and scan.box.shape == state.review.slide.shape)
        verb = "Resume scan of" if scan and not scan.is_complete else "Scan"
        self.whole.setText(f"{verb if is_whole else 'Scan'} the slide")
        self.part.setText(f"{'Scan' if is_whole else verb} region {roi.number if roi else ''}")
        self.part.setVisible(bool(roi and roi.strokes))
        self._results.setVisible(bool(scan and scan.windows))
        self.summary.setToolTip(scan.summary() if scan else "")
        if scan:
            is_other = scan.model.differs_from(self._model.note)
            self.summary.setText(f"From {scan.model.title}. " * is_other + scan.brief())
        elif state.is_model_hidden:
            self.summary.setText("A scan stays hidden until you have committed to a diagnosis.")
        else:
            self.summary.setText("A scan maps the tissue, and lists the places to look at first.")
        if slide and slide is not self._listed and self.isVisible():
            self._listed = slide
            self.top.show_findings(slide, picture_of(self._session.viewer, state.image))
            self.top.setVisible(bool(self.top.findings))
            self._list_maps(slide)

    def _list_maps(self, slide: SlideMap) -> None:
        names = [*map_names(slide), None]
        with QSignalBlocker(self.maps):
            if names != [self.maps.itemData(index) for index in range(self.maps.count())]:
                self.maps.clear()
                for name in names:
                    self.maps.addItem(f"{name or 'No'} map", name)
            self.maps.setCurrentIndex(names.index(self._session.scan.map_name))
        self._show_key()

    def _choose_map(self) -> None:
        self._session.scan.show_map(self.maps.currentData())
        self._show_key()

    def _show_key(self) -> None:
        name = self.maps.currentData()
        self._ramp.setVisible(name == SUSPICION)
        key = colour_key(map_key(self._listed.scan, name)) if self._listed and name else ""
        show_text(self.classes, key + ". Paler is a leaning." * bool(key and name == CLASS))

    def _go_to(self, index: int) -> None:
        if (slide := self._session.scan.slide) and 0 <= index < len(self.top.findings):
            margin = _SURROUNDINGS_UM / slide.scan.pixel_size[0]
            left, top, right, bottom = self.top.findings[index].outline.bounds
            bounds = left - margin, top - margin, right + margin, bottom + margin
            zoom_to(self._session.viewer, self._state.image, bounds)

    def _add(self, finding: Finding) -> None:
        """A second click chooses the region that the first one made."""
        with self.activity.showing_errors():
            strokes = strokes_of(finding.outline)
            if made := next((each for each in self._state.rois if each.strokes == strokes), None):
                self._state.choose(made.id)
            else:
                self._state.add([("From the scan", strokes)])
