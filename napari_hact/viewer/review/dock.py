"""One click from an image to a class, and the rest of a case's review."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_hact.exchange.outlines import is_outline_file
from napari_hact.exchange.saved_review import REVIEW_SUFFIX
from napari_hact.viewer.review.classify import ClassifyPanel, Verdict
from napari_hact.viewer.review.details import ConceptPanel
from napari_hact.viewer.review.evidence import EvidencePanel, Toggles
from napari_hact.viewer.review.files import Drops, FileButtons, Reopening
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.review.opinion import CorrectionTools, Diagnosis, Labelling
from napari_hact.viewer.review.regions import OutlineTools, RegionList
from napari_hact.viewer.review.scan import ScanPanel
from napari_hact.viewer.review.worklist import Worklist
from napari_hact.viewer.session import session_of
from napari_hact.viewer.widgets.device_choice import DeviceChoice
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import Pages, column, fill_with_column, share_a_tab


class ReviewDock(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        session = self.session = session_of(viewer)
        self.picker, self.model = ImagePicker(session, self.open), ModelChoice(session)
        self.picker.form.insertRow(2, "Model", self.model)
        self.classifier = ClassifyPanel(session, self.picker, self.model)
        self.runner, self.activity = self.classifier.runner, self.classifier.activity
        complain = self.activity.complain
        self.outline = OutlineTools(session, complain)
        self.regions, self.verdict = RegionList(session), Verdict(session.desk, self.model)
        self.toggles, self.evidence = Toggles(session.overlays, self), EvidencePanel(session)
        self.concepts = ConceptPanel(session, self.classifier.explainer)
        self.device = DeviceChoice(session)
        self.diagnosis, self.corrections = Diagnosis(session.desk), CorrectionTools(session)
        self.labelling = Labelling(session, self.picker, self.diagnosis)
        self.scan = ScanPanel(session, self.picker, self.model)
        self.worklist = Worklist(session, self.picker, complain)
        self.files = FileButtons(session, complain)
        self.reopening = Reopening(session, self.picker, complain)

        self.pages = Pages(
            {
                "Evidence": column(self.toggles, self.evidence),
                "Details": column(self.concepts, self.device),
                "Your opinion": column(self.diagnosis, self.corrections, self.labelling),
                "Scan": self.scan,
                "Worklist": self.worklist,
            }
        )
        content = QWidget()
        upper = self.picker, self.outline, self.classifier, self.regions, self.verdict
        fill_with_column(content, *upper, self.pages)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 2)
        layout.setSpacing(2)
        layout.addWidget(content, 1)
        layout.addWidget(self.files)
        share_a_tab(self, self._take_back_the_layers)

        self.drops = Drops(self, session.viewer, self.open)
        for source in (self.model.loader, self.model.lister, self.picker.runner, session.desk):
            source.failed.connect(complain)
        self.model.described.connect(self.diagnosis.offer)
        session.model_trained.connect(self.model.choose_folder)
        self.classifier.scan_asked.connect(self._scan_instead)
        self.runner.busy_changed.connect(self._leave_the_scan)
        self.picker.changed.connect(self._take_up_image)
        self._take_up_image()

    def open(self, *paths: Path) -> None:
        """Open images, a saved review, outlines, or a folder as the worklist."""
        self.activity.complain("")
        images = []
        for path in paths:
            if path.is_dir():
                self.pages.turn_to(self.worklist)
                self.worklist.open_folder(path)
            elif path.suffix.lower() == REVIEW_SUFFIX:
                self.reopening.open(path)
            elif is_outline_file(path):
                self.outline.import_file(path)
            else:
                images.append(path)
        if images:
            self.picker.open(*images)

    def _take_up_image(self) -> None:
        for activity in (self.activity, self.scan.activity):
            activity.complain("")
        self.session.desk.open(self.picker.image)

    def _take_back_the_layers(self) -> None:
        """From the Pipeline dock, unless it has yet to fill them."""
        if self.session.results.is_displaced and self.session.overlays.subject:
            self.session.results.redraw()

    def _scan_instead(self, is_whole: bool) -> None:
        self.pages.turn_to(self.scan)
        self.scan.start(is_whole=is_whole)

    def _leave_the_scan(self, is_classifying: bool) -> None:
        """Its map would lie under the evidence, in the same colours."""
        if is_classifying and self.scan.isVisible():
            self.pages.turn_to(self.evidence.parentWidget())
