"""Adding the outlined region to a training set, under the user's own label."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QGridLayout, QWidget

from napari_hact.runtime.errors import HactError
from napari_hact.runtime.files import named_folder, training_sets_folder
from napari_hact.runtime.progress import Progress
from napari_hact.training.datasets.training_set import TrainingSet, training_set_folders
from napari_hact.viewer.opening import PATIENT, SOURCE
from napari_hact.viewer.picker import ImagePicker
from napari_hact.viewer.review.outline import OutlineTools
from napari_hact.viewer.session import Session
from napari_hact.viewer.source import Source, snapshot
from napari_hact.viewer.widgets import button, counted, field, say, text_label, typed_choice
from napari_hact.viewer.worker import Runner

_FIRST_SET = "My regions"


class Labelling(QWidget):
    def __init__(self, session: Session, picker: ImagePicker, outline: OutlineTools) -> None:
        super().__init__()
        self._session, self._picker, self._outline = session, picker, outline
        self.runner = Runner(self)
        self._own_labels: dict[str, None] = {}
        self._classes: list[str] = []
        self.label = typed_choice(
            "Your diagnosis: choose a class, or type any label.", "Your label"
        )
        self.patient = field("Keeps one patient's regions on one side of a split.", "Patient")
        self.sets = typed_choice("The training set. Type a name to start another.", "Training set")
        self.sets.addItems([folder.name for folder in training_set_folders()] or [_FIRST_SET])
        self.sets.setCurrentIndex(self.sets.count() - 1)
        self.add = button(
            "Add to training set", "Keep the outlined region, or else the image.", self._add
        )
        self.said = text_label()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        for index, widget in enumerate((self.label, self.patient, self.sets, self.add)):
            grid.addWidget(widget, *divmod(index, 2))
            grid.setColumnStretch(index % 2, 1)
        grid.addWidget(self.said, 2, 0, 1, 2)

        # A second click would supersede the first before it was saved.
        self.runner.busy_changed.connect(self.add.setDisabled)
        self.runner.failed.connect(partial(say, self.said))
        self.patient.textEdited.connect(self._keep_patient)
        picker.changed.connect(self._follow_image)
        self._follow_image()

    def offer(self, classes: Iterable[str]) -> None:
        self._classes, typed = list(classes), self.label.currentText()
        self.label.clear()
        self.label.addItems(list(dict.fromkeys(self._classes) | self._own_labels))
        self.label.setCurrentIndex(-1)
        self.label.setEditText(typed)

    def _follow_image(self) -> None:
        image = self._picker.image
        self.patient.setText("" if image is None else image.metadata.get(PATIENT, ""))
        say(self.said, "")

    def _keep_patient(self, patient: str) -> None:
        if self._picker.image is not None:
            self._picker.image.metadata[PATIENT] = patient

    def _add(self) -> None:
        image = self._picker.image
        self._outline.finish()
        try:
            if not self._picker.take_typed_mpp():
                return
            source = snapshot(self._session.viewer, image)
            folder = named_folder(training_sets_folder(), self.sets.currentText())
        except HactError as error:
            say(self.said, str(error))
            return
        assert image is not None
        origin = image.metadata.get(SOURCE) or image.source.path or image.name
        label = self.label.currentText().strip()
        work = partial(_store, source, folder, label, self.patient.text(), origin)
        self.runner.start(work, partial(self._show_added, folder, label))

    def _show_added(self, folder: Path, label: str, labels: list[str]) -> None:
        self._own_labels = dict.fromkeys(labels)
        self.offer(self._classes)
        if self.sets.findText(folder.name) < 0:
            self.sets.addItem(folder.name)
        total = counted(len(labels), "region")
        say(self.said, f"Kept as {label}: {labels.count(label):,} of the set's {total}.")
        self._session.training_set_changed.emit(folder)


def _store(
    source: Source, folder: Path, label: str, patient: str, origin: str, _: Progress
) -> Iterator[list[str]]:
    from napari_hact.analysis.stages import Stages

    stages, regions = Stages(source.region()), TrainingSet(folder)
    stages.require_tissue()
    regions.add(stages.region, label, patient, origin)
    yield [entry.label for entry in regions.entries().values()]
