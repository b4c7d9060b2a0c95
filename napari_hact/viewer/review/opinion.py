"""The Your opinion tab: corrections, and adding the region to a training set."""

from functools import partial
from pathlib import Path
from uuid import UUID

from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QComboBox, QLabel, QWidget

from napari_hact.images.picture import Extent
from napari_hact.review.colouring import TYPE_COLOURS
from napari_hact.review.marks import Correctable
from napari_hact.review.review import Roi
from napari_hact.runtime.files import named_folder, training_sets_folder
from napari_hact.spec.preprocessing import NUCLEUS_TYPES
from napari_hact.training.datasets.training_set import TrainingSet, training_set_folders
from napari_hact.viewer.layers.corrections import CORRECTABLE
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.diagnosis import DiagnosisPanel
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import path_of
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


def training_set_choice() -> QComboBox:
    sets = typed_choice("The training set. Type a name to start another.", "Training set")
    sets.addItems([folder.name for folder in training_set_folders()] or [_FIRST_SET])
    sets.setCurrentIndex(sets.count() - 1)
    return sets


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
        overlays.make_editable(CORRECTABLE[kind])
        overlays.set_shown(CORRECTABLE[kind], True)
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
            self.menus[kind].setEnabled(is_ours and overlays.offers(toggle))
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
        self.sets = training_set_choice()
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
            reading = state.review.reading(state.current or Roi(number=1))
            label = reading.label or reading.diagnosis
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
    jobs.keep_region(extent, folder, label, patient, origin)
    return [entry.label for entry in TrainingSet(folder).entries().values()]
