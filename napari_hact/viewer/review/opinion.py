"""The Your opinion tab: a diagnosis, corrections, and adding the region to a training set."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from uuid import UUID

from qtpy.QtWidgets import QLabel, QSizePolicy, QTextEdit, QWidget

from napari_hact.analysis.corrections import Correctable
from napari_hact.analysis.opinion import ModelNote
from napari_hact.images.picture import Extent
from napari_hact.runtime.files import named_folder, training_sets_folder
from napari_hact.training.datasets.training_set import TrainingSet, training_set_folders
from napari_hact.viewer.layers.results import CORRECTABLE
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import path_of
from napari_hact.viewer.state.review import Desk
from napari_hact.viewer.text import counted, say, text_label
from napari_hact.viewer.widgets.activity import reporting
from napari_hact.viewer.widgets.controls import button, confirmed, field, menu_button, typed_choice
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner

_BRUSH_UM = {"nuclei": 7, "regions": 25}
_FIRST_SET = "My regions"


class Diagnosis(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk
        self._model: ModelNote | None = None
        self._own_labels: list[str] = []
        self.label = typed_choice("Choose a class, or type any diagnosis.", "Your diagnosis")
        self.comment = QTextEdit()
        self.comment.setAcceptRichText(False)
        self.comment.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.comment.setPlaceholderText("Comment")
        self.comment.setToolTip("It goes into the report and the exports.")
        self.comment.setTabChangesFocus(True)
        self.comment.setFixedHeight(50)
        fill(self, self.label, self.comment)
        self.label.currentTextChanged.connect(self._keep)
        self.comment.textChanged.connect(self._keep)
        desk.changed.connect(self._show)
        self._is_showing = False
        self._show()

    @property
    def typed(self) -> str:
        """A class goes by its name however it was typed, or it would count as two."""
        text = self.label.currentText().strip()
        return (self._model and self._model.label_for(text)) or text

    def offer(self, model: ModelNote | None = None, own: Iterable[str] | None = None) -> None:
        self._model = model or self._model
        classes = list(self._model.classes) if self._model else []
        self._own_labels = list(self._own_labels if own is None else own)
        self._is_showing = True
        self.label.clear()
        self.label.addItems(list(dict.fromkeys(classes + self._own_labels)))
        self.label.setCurrentIndex(-1)
        self._show()

    def _show(self) -> None:
        region, self._is_showing = self._desk.current, True
        diagnosis, comment = (region.diagnosis, region.comment) if region else ("", "")
        if diagnosis not in (self.typed, self.label.currentText().strip()):
            self.label.setCurrentIndex(-1)
            self.label.setEditText(diagnosis)
        if self.comment.toPlainText() != comment:
            self.comment.setPlainText(comment)
        self.setEnabled(self._desk.copy is not None)
        self._is_showing = False

    def _keep(self) -> None:
        if self._is_showing or self._desk.copy is None:
            return
        typed = {"diagnosis": self.typed, "comment": self.comment.toPlainText()}
        # With no region yet, it is about the whole image.
        review = (
            self._desk.review if self._desk.current else self._desk.review.with_outlines([("", ())])
        )
        region = self._desk.current or review.regions[0]
        self._desk.update(review.with_region(region.model_copy(update=typed)))


class CorrectionTools(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._desk = session, session.desk
        self.menus = {
            "nuclei": menu_button(
                "Nuclei",
                "Repaint nuclei, and then classify again.",
                {
                    "Paint new ones": partial(self.begin, "nuclei", "paint"),
                    "Click to delete": partial(self.begin, "nuclei", "fill", erases=True),
                    "Erase, to trim or split": partial(self.begin, "nuclei", "erase"),
                },
            ),
            "regions": menu_button(
                "Tissue regions",
                "Repaint tissue regions, and then classify again.",
                {
                    "Paint new ones": partial(self.begin, "regions", "paint"),
                    "Click to merge": partial(self.begin, "regions", "fill"),
                    "Click to leave out": partial(self.begin, "regions", "fill", erases=True),
                },
            ),
        }
        self.reset = button("Reset", "Drop this region's corrections.", self._reset)
        fill(self, row(QLabel("Correct"), *self.menus.values(), self.reset, stretch=None))
        self._desk.changed.connect(self._show)
        session.overlays.changed.connect(self._show)
        self._show()

    def begin(self, kind: Correctable, mode: str, *, erases: bool = False) -> None:
        overlays, findings = self._session.overlays, self._session.results.findings
        if findings is None:
            return
        overlays.set_shown(CORRECTABLE[kind], True)
        overlays.make_editable(CORRECTABLE[kind])
        for layer in overlays.layers(CORRECTABLE[kind]):
            self._session.viewer.layers.selection.active = layer
            layer.brush_size = _BRUSH_UM[kind] * len(layer.data) / findings.region.size_um[0]
            layer.selected_label = 0 if erases else layer.data.max() + 1
            layer.mode = mode

    def _show(self) -> None:
        overlays, region = self._session.overlays, self._desk.current
        for kind, toggle in CORRECTABLE.items():
            is_ours = overlays.owner is self._session.results
            self.menus[kind].setEnabled(is_ours and bool(overlays.layers(toggle)))
        self.reset.setEnabled(bool(region and region.corrections))

    def _reset(self) -> None:
        region = self._desk.current
        if region and confirmed(self, f"Drop your corrections of region {region.number} for good?"):
            self._desk.update(self._desk.review.with_region(region.revised(corrections={})))
            self._session.results.redraw()


class Labelling(QWidget):
    def __init__(self, session: Session, picker: ImagePicker, diagnosis: Diagnosis) -> None:
        super().__init__()
        self._session, self._desk = session, session.desk
        self._picker, self._diagnosis = picker, diagnosis
        self._region: UUID | None = None
        self.runner = Runner(self)
        self.patient = field("Keeps one patient's regions on one side of a split.", "Patient")
        self.patient.setFixedWidth(90)
        self.sets = typed_choice("The training set. Type a name to start another.", "Training set")
        self.sets.addItems([folder.name for folder in training_set_folders()] or [_FIRST_SET])
        self.sets.setCurrentIndex(self.sets.count() - 1)
        self.add = button(
            "Add to training set", "Keep this region under your diagnosis.", self._add
        )
        self.said = text_label()
        fill(self, row(self.patient, self.sets, self.add, stretch=1), self.said)

        # A second click would supersede the first before it was saved.
        self.runner.busy_changed.connect(self.add.setDisabled)
        self.runner.failed.connect(partial(say, self.said))
        self.patient.textEdited.connect(lambda patient: self._desk.edit(patient=patient))
        self._desk.opened.connect(self._follow_review)
        self._desk.changed.connect(self._follow_region)
        self._follow_review()
        self._follow_region()

    def _follow_review(self) -> None:
        self.patient.setText(self._desk.review.patient if self._desk.copy else "")
        self.patient.setEnabled(self._desk.copy is not None)
        say(self.said, "")

    def _follow_region(self) -> None:
        """What was said is about the region that was chosen then."""
        region = self._desk.current.id if self._desk.current else None
        if region != self._region:
            self._region = region
            say(self.said, "")

    def _add(self) -> None:
        desk, label = self._desk, self._diagnosis.typed
        with reporting(partial(say, self.said)):
            self._picker.whole_extent()
            self._session.outlines.finish()
            extent = self._session.chosen_extent(desk.image)
            folder = named_folder(training_sets_folder(), self.sets.currentText())
            if desk.current and label and not desk.current.diagnosis:
                desk.edit_region(desk.current.id, diagnosis=label)
            origin = path_of(desk.image) or desk.review.slide.name
            work = partial(_store, extent, folder, label, self.patient.text(), origin)
            self.runner.finish(work, partial(self._show_added, folder, label, self._region))

    def _show_added(self, folder: Path, label: str, region: UUID | None, labels: list[str]) -> None:
        self._diagnosis.offer(own=labels)
        if self.sets.findText(folder.name) < 0:
            self.sets.addItem(folder.name)
        total = counted(len(labels), "region")
        if region == self._region:
            say(self.said, f"Kept as {label}: {labels.count(label):,} of the set's {total}.")
        self._session.training_set_changed.emit(folder)


def _store(extent: Extent, folder: Path, label: str, patient: str, origin: str) -> list[str]:
    from napari_hact.analysis.stages import Stages

    stages, regions = Stages(extent.read(mpp=0)), TrainingSet(folder)
    stages.require_tissue()
    regions.add(stages.region, label, patient, origin)
    return [entry.label for entry in regions.entries().values()]
