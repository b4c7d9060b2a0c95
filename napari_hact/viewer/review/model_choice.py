"""Choosing and loading a model, and showing what its card says."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_hact.runtime.bundled import BUNDLED_MODELS, DEFAULT_MODEL
from napari_hact.spec.answer import ModelNote
from napari_hact.viewer.review import jobs
from napari_hact.viewer.session import Session
from napari_hact.viewer.widgets.controls import button, choice
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner

if TYPE_CHECKING:
    from napari_hact.models.model import Model
    from napari_hact.spec.card import ModelCard


class ModelChoice(QWidget):
    changed = Signal()
    """The user chose another model, or another question."""
    described = Signal(object)
    """It carries the chosen model's `ModelNote`."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.lister, self.loader = Runner(self), Runner(self)
        self._cards: dict[str, ModelCard] = {}
        # Holding the models keeps their networks in memory between clicks.
        self._loaded: dict[str, Model] = {}
        self.name = DEFAULT_MODEL
        self.note: ModelNote | None = None
        self.models = choice("The model that gives the class.")
        self.models.setPlaceholderText("Loading…")
        self.models.activated.connect(self._on_chosen)
        self.info = button(
            "Info", "The model's scores, training data and licence.", self._show_info
        )
        self.info.setEnabled(False)
        self.questions = choice("Ask the whole tree, or just one of its questions.")
        self.questions.activated.connect(self.changed)
        self.questions.currentIndexChanged.connect(self._update_note)
        self.questions.hide()
        fill(self, row(self.models, self.info), self.questions)
        self.lister.start(lambda _: jobs.list_models(), self._list)
        self._load(*BUNDLED_MODELS)
        session.device_changed.connect(self._on_device_changed)

    @property
    def question(self) -> int | None:
        return self.questions.currentData()

    @property
    def chosen(self) -> jobs.ChosenModel:
        return jobs.ChosenModel(self.name, self.question, self._session.device)

    def choose_folder(self, folder: str) -> None:
        self._load(*(name for name in BUNDLED_MODELS if name not in self._loaded), folder)

    def _load(self, *names: str) -> None:
        device = self._session.device
        self.loader.start(lambda _: jobs.load(names, device), self._on_loaded)

    def _on_device_changed(self) -> None:
        """Free the networks on the old device, and load them on the new one."""
        self._loaded = {}
        self._load(*BUNDLED_MODELS)

    def _on_loaded(self, loaded: tuple[str, Model]) -> None:
        name, model = loaded
        self._loaded = {key: each for key, each in self._loaded.items() if key in BUNDLED_MODELS}
        self._loaded[name] = model
        if name not in BUNDLED_MODELS:
            self.name = name
            self._list({name: model.card})
            self.changed.emit()

    def _list(self, cards: dict[str, ModelCard]) -> None:
        self._cards |= cards
        self.models.clear()
        for name, card in self._cards.items():
            folder = Path(name).name
            title = card.title if folder == card.name else f"{folder}: {card.title}"
            self.models.addItem(title, name)
        self.models.addItem("From a folder…")
        self._describe()

    def _on_chosen(self) -> None:
        name = self.models.currentData()
        self.models.setCurrentIndex(self.models.findData(self.name))
        if not name:
            if folder := QFileDialog.getExistingDirectory(self, "A model's folder"):
                self.choose_folder(folder)
        else:
            self.choose(name)

    def choose(self, name: str) -> None:
        """One of those that are listed."""
        if name != self.name:
            self.name = name
            self._describe()
            self.changed.emit()

    def _describe(self) -> None:
        card = self._cards[self.name]
        self.models.setCurrentIndex(self.models.findData(self.name))
        self.info.setEnabled(True)
        self.questions.clear()
        self.questions.addItem("All classes")
        for number, question in enumerate(card.questions, start=1):
            self.questions.addItem(question.title, number)
        self.questions.setVisible(bool(card.questions))
        self._update_note()

    def _update_note(self) -> None:
        card = self._cards[self.name]
        self.note = ModelNote.of(card.asking(self.question - 1) if self.question else card)
        self.described.emit(self.note)

    def _show_info(self) -> None:
        box = QMessageBox(self)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setWindowTitle("About the model")
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(_summary(self.note) if self.note else "")
        box.open()


def _summary(note: ModelNote) -> str:
    return "\n\n".join(
        [
            f"{note.title}. For research use only.",
            f"Classes: {', '.join(note.classes.values())}. {note.limits}",
            "\n".join(note.scores),
            f"Training data: {note.training_data}",
            f"Licence: {note.licence}",
        ]
    )
