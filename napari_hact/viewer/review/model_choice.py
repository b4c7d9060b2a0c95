"""Choosing a model, and reading about it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMessageBox, QWidget

from napari_hact.runtime.bundled import BUNDLED_MODELS, DEFAULT_MODEL
from napari_hact.viewer.review import jobs
from napari_hact.viewer.widgets import button, choice
from napari_hact.viewer.worker import Runner

if TYPE_CHECKING:
    from napari_hact.models.card import ModelCard
    from napari_hact.models.model import Model


class ModelChoice(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.loader = Runner(self)
        # Holding the models keeps their networks in memory between clicks.
        self._loaded: dict[str, Model] = {}
        self.name = DEFAULT_MODEL
        self.models = choice("The model that gives the class.")
        for name in BUNDLED_MODELS:
            self.models.addItem(name, name)
        self.models.addItem("From a folder…")
        self.models.activated.connect(self._on_chosen)
        self.info = button("Info", "The model's scores, training data and licence.", self._explain)
        self.info.setEnabled(False)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.models, 1)
        layout.addWidget(self.info)
        self.loader.start(lambda _: jobs.load(BUNDLED_MODELS), self._list)

    def choose_folder(self, folder: str) -> None:
        missing = [name for name in BUNDLED_MODELS if name not in self._loaded]
        self.loader.start(lambda _: jobs.load((*missing, folder)), self._list)

    def _list(self, loaded: tuple[str, Model]) -> None:
        name, model = loaded
        self._loaded[name] = model
        if self.models.findData(name) < 0:
            self.models.insertItem(self.models.count() - 1, "", name)
        bundled = name in BUNDLED_MODELS
        title = model.card.title if bundled else f"{model.folder.name}: {model.card.title}"
        self.models.setItemText(self.models.findData(name), title)
        self._choose(self.name if bundled else name)

    def _on_chosen(self) -> None:
        name = self.models.currentData()
        self._choose(name or self.name)
        if not name and (folder := QFileDialog.getExistingDirectory(self, "A model's folder")):
            self.choose_folder(folder)

    def _choose(self, name: str) -> None:
        previous, self.name = self.name, name
        self.models.setCurrentIndex(self.models.findData(name))
        self.info.setEnabled(name in self._loaded)
        if name != previous:
            self.changed.emit()

    def _explain(self) -> None:
        box = QMessageBox(self)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setWindowTitle("About the model")
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(_summary(self._loaded[self.name].card))
        box.open()


def _summary(card: ModelCard) -> str:
    scores = [
        f"{score.name}: {score.value:.2f} (95% interval {score.interval[0]:.2f} to "
        f"{score.interval[1]:.2f})"
        for score in card.scores
    ]
    places = dict.fromkeys(f"Measured on: {score.measured_on}" for score in card.scores)
    return "\n\n".join(
        [
            f"{card.title}. For research use only.",
            f"Classes: {', '.join(card.classes.values())}. It cannot call {card.cannot_call}.",
            "\n".join([*scores, *places]),
            f"Training data: {card.training_data}",
            f"Licence: {card.licence}",
        ]
    )
