"""The Your opinion tab: a diagnosis, corrections, and adding the region to a training set."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from uuid import UUID

from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QLabel, QSizePolicy, QTextEdit, QWidget

from napari_hact.images.picture import Extent
from napari_hact.review.colouring import TYPE_COLOURS
from napari_hact.review.marks import Correctable
from napari_hact.runtime.files import named_folder, training_sets_folder
from napari_hact.spec.answer import ModelNote
from napari_hact.spec.preprocessing import NUCLEUS_TYPES
from napari_hact.training.datasets.training_set import TrainingSet, training_set_folders
from napari_hact.viewer.layers.corrections import CORRECTABLE
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import path_of
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import counted, show_text, text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import (
    button,
    confirmed,
    field,
    menu_button,
    tool_button,
    typed_choice,
)
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.widgets.legends import swatch
from napari_hact.viewer.worker import Runner

_BRUSH_UM = {"nuclei": 7, "regions": 25}
_FIRST_SET = "My regions"


class DiagnosisPanel(QWidget):
    def __init__(self, state: ReviewState) -> None:
        super().__init__()
        self._state = state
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
        self.label.currentTextChanged.connect(self._store_typed)
        self.comment.textChanged.connect(self._store_typed)
        state.changed.connect(self._show)
        self._is_showing = False
        self._show()

    @property
    def typed(self) -> str:
        """The diagnosis. A class gets its own name however it was typed, so it counts once."""
        text = self.label.currentText().strip()
        return (self._model and self._model.label_for(text)) or text

    def offer(self, model: ModelNote | None = None, own: Iterable[str] | None = None) -> None:
        """List the model's classes and the training set's labels as choices."""
        self._model = model or self._model
        classes = list(self._model.classes) if self._model else []
        self._own_labels = list(self._own_labels if own is None else own)
        self._is_showing = True
        self.label.clear()
        self.label.addItems(list(dict.fromkeys(classes + self._own_labels)))
        self.label.setCurrentIndex(-1)
        self._show()

    def _show(self) -> None:
        roi, self._is_showing = self._state.current, True
        diagnosis, comment = (roi.diagnosis, roi.comment) if roi else ("", "")
        if diagnosis not in (self.typed, self.label.currentText().strip()):
            self.label.setCurrentIndex(-1)
            self.label.setEditText(diagnosis)
        if self.comment.toPlainText() != comment:
            self.comment.setPlainText(comment)
        self.setEnabled(self._state.is_open)
        self._is_showing = False

    def _store_typed(self) -> None:
        if self._is_showing or not self._state.is_open:
            return
        typed = {"diagnosis": self.typed, "comment": self.comment.toPlainText()}
        review, roi = self._state.review, self._state.current
        if roi is None:  # The diagnosis is then about the whole image.
            review = review.with_outlines([("", ())])
            roi = review.regions[0]
        self._state.update(review.with_roi(roi.model_copy(update=typed)))


class CorrectionTools(QWidget):
    """Menus that start napari's paint tools on the nuclei or superpixels, and buttons to retype."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._state = session, session.state
        self.menus = {
            "nuclei": menu_button(
                "Nuclei",
                "Correct the nuclei by painting, and then classify again.",
                {
                    "Paint new ones": partial(self.begin, "nuclei", "paint"),
                    "Click to delete": partial(self.begin, "nuclei", "fill", erases=True),
                    "Erase, to trim or split": partial(self.begin, "nuclei", "erase"),
                },
            ),
            "regions": menu_button(
                "Superpixels",
                "Correct the superpixels by painting, and then classify again.",
                {
                    "Paint new ones": partial(self.begin, "regions", "paint"),
                    "Click to merge": partial(self.begin, "regions", "fill"),
                    "Click to leave out": partial(self.begin, "regions", "fill", erases=True),
                },
            ),
        }
        self.reset = button("Reset", "Drop this region's corrections.", self._reset)
        self.types = {
            name: tool_button(
                name.capitalize(),
                "Click nuclei to give them this type, and then classify again.",
                partial(self._retype, name),
            )
            for name in NUCLEUS_TYPES
        }
        for name, each in self.types.items():
            each.setIcon(swatch(TYPE_COLOURS[name]))
        fill(
            self,
            row(QLabel("Correct"), *self.menus.values(), self.reset, stretch=None),
            row(QLabel("Retype"), *self.types.values(), stretch=None),
        )
        session.retyper.changed.connect(self._show)
        self._state.changed.connect(self._show)
        session.overlays.changed.connect(self._show)
        self._show()

    def begin(self, kind: Correctable, mode: str, *, erases: bool = False) -> None:
        overlays, maps = self._session.overlays, self._session.results.maps
        if maps is None:
            return
        overlays.reset_tools()
        overlays.set_shown(CORRECTABLE[kind], True)
        overlays.make_editable(CORRECTABLE[kind])
        if (layer := overlays.main_layer(CORRECTABLE[kind])) is not None:
            self._session.viewer.layers.selection.active = layer
            layer.brush_size = _BRUSH_UM[kind] * len(layer.data) / maps.region.size_um[0]
            layer.selected_label = 0 if erases else layer.data.max() + 1
            layer.mode = mode

    def hideEvent(self, _: QHideEvent) -> None:
        """With its button out of sight, nothing would warn that a click retypes."""
        self._session.retyper.stop()

    def _retype(self, name: str, is_wanted: bool) -> None:
        self._session.put_tools_down()
        if is_wanted:
            self._session.retyper.start(name)

    def _show(self) -> None:
        overlays, roi = self._session.overlays, self._state.current
        for kind, toggle in CORRECTABLE.items():
            is_ours = overlays.owner is self._session.results
            self.menus[kind].setEnabled(is_ours and overlays.main_layer(toggle) is not None)
        for name, each in self.types.items():
            each.setEnabled(self._session.retyper.is_possible)
            each.setChecked(name == self._session.retyper.type)
        self.reset.setEnabled(bool(roi and (roi.corrections or roi.retypings)))

    def _reset(self) -> None:
        roi = self._state.current
        if roi and confirmed(self, f"Drop your corrections of region {roi.number} for good?"):
            roi = roi.revised(corrections={}, retypings=())
            self._state.update(self._state.review.with_roi(roi))
            self._session.results.redraw()


class LabellingPanel(QWidget):
    """Adds the chosen region to a training set, with the user's diagnosis as its label."""

    def __init__(self, session: Session, picker: ImagePicker, diagnosis: DiagnosisPanel) -> None:
        super().__init__()
        self._session, self._state = session, session.state
        self._picker, self._diagnosis = picker, diagnosis
        self._roi_id: UUID | None = None
        self.runner = Runner(self)
        self.patient = field("Keeps all of a patient's regions in one split.", "Patient")
        self.patient.setFixedWidth(90)
        self.sets = typed_choice("The training set. Type a name to start another.", "Training set")
        self.sets.addItems([folder.name for folder in training_set_folders()] or [_FIRST_SET])
        self.sets.setCurrentIndex(self.sets.count() - 1)
        self.add = button(
            "Add to training set", "Keep this region under your diagnosis.", self._add
        )
        self.message = text_label()
        fill(self, row(self.patient, self.sets, self.add, stretch=1), self.message)

        # A second click would supersede the first before it was saved.
        self.runner.busy_changed.connect(self.add.setDisabled)
        self.runner.failed.connect(partial(show_text, self.message))
        self.patient.textEdited.connect(lambda patient: self._state.edit(patient=patient))
        self._state.opened.connect(self._follow_review)
        self._state.changed.connect(self._follow_roi)
        self._follow_review()
        self._follow_roi()

    def _follow_review(self) -> None:
        self.patient.setText(self._state.review.patient if self._state.is_open else "")
        self.patient.setEnabled(self._state.is_open)
        show_text(self.message, "")

    def _follow_roi(self) -> None:
        """Clear the message when another region is chosen, as it was about the last one."""
        roi_id = self._state.current.id if self._state.current else None
        if roi_id != self._roi_id:
            self._roi_id = roi_id
            show_text(self.message, "")

    def _add(self) -> None:
        state, label = self._state, self._diagnosis.typed
        with showing_errors(partial(show_text, self.message)):
            self._picker.whole_extent()
            self._session.outlines.finish()
            extent = self._session.chosen_extent(state.image)
            folder = named_folder(training_sets_folder(), self.sets.currentText())
            if state.current and label and not state.current.diagnosis:
                state.edit_roi(state.current.id, diagnosis=label)
            origin = path_of(state.image) or state.review.slide.name
            work = partial(_store, extent, folder, label, self.patient.text(), origin)
            self.runner.finish(work, partial(self._show_added, folder, label, self._roi_id))

    def _show_added(self, folder: Path, label: str, roi_id: UUID | None, labels: list[str]) -> None:
        self._diagnosis.offer(own=labels)
        if self.sets.findText(folder.name) < 0:
            self.sets.addItem(folder.name)
        count, total = labels.count(label), counted(len(labels), "region")
        if roi_id == self._roi_id:
            show_text(self.message, f"Kept as {label}: {count:,} of the set's {total}.")
        self._session.training_set_changed.emit(folder)


def _store(extent: Extent, folder: Path, label: str, patient: str, origin: str) -> list[str]:
    from napari_hact.analysis.stages import Stages

    stages, training_set = Stages(extent.read(mpp=0)), TrainingSet(folder)
    stages.require_tissue()
    training_set.add(stages.region, label, patient, origin)
    return [entry.label for entry in training_set.entries().values()]
