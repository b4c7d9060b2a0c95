"""The Review dock itself, which lays out its panels and connects them."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_hact.exchange.outlines import is_outline_file
from napari_hact.exchange.saved_review import REVIEW_SUFFIX
from napari_hact.viewer.review.blinding import BlindingSwitch, CommitPanel
from napari_hact.viewer.review.classify import AnswerPanel, ClassifyPanel
from napari_hact.viewer.review.details import ConceptPanel
from napari_hact.viewer.review.diagnosis import CaseDiagnosis, DiagnosisPanel
from napari_hact.viewer.review.evidence import EvidencePanel, TogglePanel
from napari_hact.viewer.review.files import DropFilter, FileButtons, ReviewOpener
from napari_hact.viewer.review.measurements import MeasurementPanel, RulerTools
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.review.opinion import CorrectionTools, LabellingPanel
from napari_hact.viewer.review.regions import OutlineTools, RegionList
from napari_hact.viewer.review.scan import ScanPanel
from napari_hact.viewer.review.worklist import WorklistPanel
from napari_hact.viewer.session import session_of
from napari_hact.viewer.slide.tools import slide_tools
from napari_hact.viewer.widgets.device_choice import DeviceChoice
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import (
    Pages,
    column,
    row,
    scrolling,
    split,
    tabify_when_docked,
)
from napari_hact.viewer.widgets.overlay_key import OverlayKey

_ABOVE_TABS = 0.635


class ReviewDock(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        session = self.session = session_of(viewer)
        self.picker, self.model = ImagePicker(session, self.open), ModelChoice(session)
        self.classifier = ClassifyPanel(session, self.picker, self.model)
        self.runner, self.activity = self.classifier.runner, self.classifier.activity
        show_error = self.activity.show_error
        self.outline = OutlineTools(session, show_error)
        self.regions, self.answer = RegionList(session), AnswerPanel(session, self.model)
        self.toggles, self.evidence = TogglePanel(session.overlays, self), EvidencePanel(session)
        self.key = OverlayKey(session.overlays)
        self.ruler = RulerTools(session, self.picker, show_error)
        self.measurements = MeasurementPanel(session, self.ruler)
        self.concepts = ConceptPanel(session, column(self.classifier.explainer, self.answer.facts))
        self.device = DeviceChoice(session)
        self.diagnosis, self.corrections = DiagnosisPanel(session.state), CorrectionTools(session)
        self.labelling = LabellingPanel(session, self.picker, self.diagnosis)
        self.scan = ScanPanel(session, self.picker, self.model)
        self.worklist = WorklistPanel(session, self.picker, self.model, show_error)
        self.case, self.commit = CaseDiagnosis(session.state), CommitPanel(session, show_error)
        self.blinded = BlindingSwitch(session.state, self.worklist.cases.withheld)
        self.picker.form.insertRow(2, "Model", row(self.model, self.blinded))
        self.files = FileButtons(session, show_error)
        self.slide = slide_tools(session)
        self.files.export.menu().addAction("Export view…").triggered.connect(self.slide.export_view)
        self.review_opener = ReviewOpener(session, self.picker, show_error)

        self.pages = Pages(
            {
                "Evidence": column(self.toggles, self.key, self.evidence),
                "Measure": self.measurements,
                "Details": column(self.concepts, self.device),
                "Your opinion": column(self.diagnosis, self.corrections, self.labelling),
                "Scan": self.scan,
                "Worklist": self.worklist,
            }
        )
        tools = self.picker, self.outline, self.classifier
        self.upper = scrolling(
            *tools, self.case, self.regions, self.answer, self.commit, growing=[self.regions]
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 2)
        layout.setSpacing(2)
        layout.addWidget(split(self.upper, self.pages, _ABOVE_TABS), 1)
        layout.addWidget(self.files)
        tabify_when_docked(self, self._redraw_result)

        self.drop_filter = DropFilter(self, session.viewer, self.open)
        for source in (self.model.loader, self.model.lister, self.picker.runner, session.state):
            source.failed.connect(show_error)
        for field in (self.diagnosis, self.case):
            self.model.described.connect(field.offer)
        session.model_trained.connect(self.model.choose_folder)
        self.answer.offer.accepted.connect(self.classifier.classify)
        self.classifier.scan_asked.connect(self._scan_instead)
        self.runner.busy_changed.connect(self._leave_scan_tab)
        self.picker.changed.connect(self._open_review)
        session.state.changed.connect(self._follow_blinding)
        self._open_review()

    def open(self, *paths: Path) -> None:
        """Open images, a saved review, outlines, or a folder as the worklist."""
        self.activity.show_error("")
        images = []
        for path in paths:
            if path.is_dir():
                self.pages.turn_to(self.worklist)
                self.worklist.open_folder(path)
            elif path.suffix.lower() == REVIEW_SUFFIX:
                self.review_opener.open(path)
            elif is_outline_file(path):
                self.outline.import_file(path)
            else:
                images.append(path)
        if images:
            self.picker.open(*images)

    def _open_review(self) -> None:
        for activity in (self.activity, self.scan.activity):
            activity.show_error("")
        self.session.state.open(self.picker.image)

    def _follow_blinding(self) -> None:
        """A scan's progress tells how many places look suspicious."""
        self.scan.activity.set_discreet(self.session.state.is_model_hidden)

    def _redraw_result(self) -> None:
        """Replace what the Pipeline dock drew, unless it is still working."""
        if self.session.results.is_displaced and self.session.overlays.subject:
            self.session.results.redraw()

    def _scan_instead(self, is_whole: bool) -> None:
        self.pages.turn_to(self.scan)
        self.scan.start(is_whole=is_whole)

    def _leave_scan_tab(self, is_classifying: bool) -> None:
        """Leave the Scan tab, whose map would lie under the evidence in the same colours."""
        if is_classifying and self.scan.isVisible():
            self.pages.turn_to(self.evidence.parentWidget())
