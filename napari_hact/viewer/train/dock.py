"""Pick the data, and press Train."""

import time
from functools import partial

import napari
from qtpy.QtWidgets import QProgressBar, QTabWidget, QVBoxLayout, QWidget

from napari_hact.runtime.errors import HactError, InputError
from napari_hact.runtime.progress import time_left
from napari_hact.training.evaluation.results import Training
from napari_hact.viewer.review import jobs
from napari_hact.viewer.session import session_of
from napari_hact.viewer.text import AMBER, show_text, text_label
from napari_hact.viewer.train.case_view import CaseView
from napari_hact.viewer.train.data import DataPanel
from napari_hact.viewer.train.form import TrainingForm
from napari_hact.viewer.train.outcome import Curves, OutcomePanel
from napari_hact.viewer.train.process import TrainingProcess
from napari_hact.viewer.widgets.controls import button, confirmed, main_button
from napari_hact.viewer.widgets.device_choice import DeviceChoice
from napari_hact.viewer.widgets.layouts import fill_with_column, row, tabify_when_docked
from napari_hact.viewer.worker import Runner


class TrainDock(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.session = session_of(viewer)
        self.runner, self.lister = Runner(self), Runner(self)
        self.process = TrainingProcess(self)
        self._started = 0.0
        view = CaseView(self.session.viewer, self.runner)
        self.data, self.form = DataPanel(self.session, view), TrainingForm()
        self.device = DeviceChoice(self.session)
        self.curves, self.outcome, self.notes = Curves(), OutcomePanel(view), text_label()
        self.notes.setContentsMargins(0, 6, 0, 6)
        self.waiting = text_label("color: gray;")
        self.waiting.setText(
            "The learning curves will appear here. You can review cases meanwhile."
        )
        self.train_button = main_button("Train", "Train a new model on these cases.", self.train)
        self.bar, self.stage = QProgressBar(), text_label()
        self.cancel = button("Cancel", "Stop, and keep the best model so far.", self.process.cancel)
        self.problem = text_label(f"color: {AMBER};")
        self._running = row(self.bar, self.cancel)

        self.pages, set_up, result = QTabWidget(), QWidget(), QWidget()
        fill_with_column(set_up, self.data, self.form, self.device)
        fill_with_column(result, self.waiting, self.outcome, self.notes, self.curves)
        self.pages.addTab(set_up, "Set up")
        self.pages.addTab(result, "Result")
        self.pages.setTabEnabled(1, False)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 4)
        layout.addWidget(self.pages, 1)
        for widget in (self.problem, self.stage, self._running, self.train_button):
            layout.addWidget(widget)
        tabify_when_docked(self)

        self.data.shown.connect(self._follow_data)
        self.runner.failed.connect(partial(show_text, self.problem))
        self.process.busy_changed.connect(self._show_busy)
        self.process.progressed.connect(self._show_progress)
        self.process.checked.connect(self.curves.add)
        self.process.checked.connect(lambda *_: self.waiting.hide())
        self.process.noted.connect(self._add_note)
        self.process.succeeded.connect(self._show_training)
        self.process.failed.connect(self._show_failure)
        self._follow_data()
        self._show_busy(False)
        show_text(self.problem, "")
        self._list_models(None)

    def train(self) -> None:
        if self.process.busy:
            return
        try:
            if self.data.path is None:
                raise InputError("Choose the cases to train on first.")
            folder = self.form.folder()
            options = self.form.options(overwrite=folder.exists())
        except HactError as error:
            self._show_failure(str(error))
            return
        if options.overwrite and not confirmed(self, f"Replace the model {folder.name} for good?"):
            return
        self.curves.clear()
        self.outcome.clear()
        for stale in (self.notes, self.problem):
            show_text(stale, "")
        self.pages.setTabEnabled(1, True)
        self.pages.setCurrentIndex(1)
        self._started = time.monotonic()
        options = options.model_copy(update={"device": self.session.device})
        self.process.start(self.data.path, folder, options)

    def _follow_data(self) -> None:
        self.form.ask_pixel_size(not self.data.is_training_set)

    def _list_models(self, chosen: str | None) -> None:
        show = partial(self.form.list_models, chosen=chosen)
        self.lister.start(lambda _: jobs.list_models(), show)

    def _show_busy(self, busy: bool) -> None:
        self._running.setVisible(busy)
        self.waiting.setVisible(busy)
        self.train_button.setVisible(not busy)
        self.pages.widget(0).setEnabled(not busy)
        self.bar.setValue(0)
        show_text(self.stage, "Starting…" if busy else "")

    def _show_progress(self, stage: str, fraction: float) -> None:
        self.stage.setText(stage)
        self.bar.setValue(round(100 * fraction))
        self.bar.setFormat(time_left(time.monotonic() - self._started, fraction))

    def _add_note(self, note: str) -> None:
        show_text(self.notes, f"{self.notes.text()}\n\n{note}".strip())

    def _show_training(self, training: Training) -> None:
        self.outcome.show_training(training)
        self.form.suggest_name()
        self._list_models(str(training.folder))
        self.session.model_trained.emit(str(training.folder))

    def _show_failure(self, message: str) -> None:
        show_text(self.problem, message)
        self.pages.setCurrentIndex(0)
