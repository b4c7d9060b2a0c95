"""The choices for a training run."""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QCheckBox, QFormLayout, QSpinBox, QWidget

from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import models_folder, named_folder
from napari_hact.training.features.foundation_models import FOUNDATION_MODELS
from napari_hact.training.options import DEFAULT_MINUTES, IMAGENET, TASKS, TrainingOptions
from napari_hact.training.variants import STANDARD, VARIANTS
from napari_hact.viewer.widgets.controls import choice, field, typed_choice

if TYPE_CHECKING:
    from napari_hact.spec.card import ModelCard

_ENCODERS = {f"{each.name} ({each.licence})": each.name for each in FOUNDATION_MODELS}


class TrainingForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name = field("What the new model is called in the Review dock.", "")
        self.organ = field("A second opinion needs two models of one organ.", "such as colon")
        self.mpp = field("Micrometres per pixel. It overrides the files' values.", "from the files")
        self.start = choice("The model whose weights training begins with.")
        self.mode = choice("Quick teaches the model your corrections, and keeps its other answers.")
        self.mode.addItem("Full: learn the tissue (minutes)", False)
        self.mode.addItem("Quick: correct the model (seconds)", True)
        self.more = QCheckBox("More options")
        self.more.setToolTip("The network, the classes, the time budget and cross-validation.")
        self.arch = choice("HACT-Net reads cells and superpixels; MS-RGCN reads tiles.")
        self.arch.addItem("As the starting model")
        self.task = choice("A preset's classes, in their order of severity.")
        self.task.addItem("From the labels")
        for name, title in TASKS.items():
            self.task.addItem(title, name)
        self.classes = field(
            "Your classes between commas, if they have an order.", "mildest, …, worst"
        )
        self.minutes = _number("The most time that the encoder gets.", 1, 100_000, " min")
        self.minutes.setValue(round(DEFAULT_MINUTES))
        self.folds = _number("Train once more for each fold, to score every case.", 1, 20, " folds")
        self.folds.setSpecialValueText("None")
        self.research = QCheckBox("The papers' variants")
        self.research.setToolTip("More networks, other encoders and every setting, for research.")
        self.profile = choice("The paper's crops, encoders and sizes need a graphics card.")
        self.profile.addItem("Fast")
        self.profile.addItem("As in the paper (slow)", "paper")
        self.encoder = typed_choice(
            "Choose one, or type a timm name, a hub repository or a folder. It is used frozen, "
            "and its licence applies to the new model.",
            "ours",
        )
        self.encoder.addItems(["", *_ENCODERS])
        self.nuclei = field(
            "The full HoVer-Net's checkpoint or published name.", "the quick network"
        )
        self.settings = field("NAME=VALUE, between spaces.", "such as layer=gin jumping=none")
        self._for_research = {
            "Profile": self.profile,
            "Encoder": self.encoder,
            "HoVer-Net": self.nuclei,
            "Settings": self.settings,
        }
        self._rare = {
            "Network": self.arch,
            "Task": self.task,
            "Classes": self.classes,
            "Time budget": self.minutes,
            "Cross-check": self.folds,
            " ": self.research,
        }
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(4)
        common = {"Pixel size": self.mpp, "Start from": self.start, "Training": self.mode}
        common |= {"Name": self.name, "Organ": self.organ, "": self.more}
        for title, widget in (common | self._rare | self._for_research).items():
            self._form.addRow(title, widget)
        self.more.toggled.connect(self._show_rare)
        self.research.toggled.connect(self._show_research)
        self.profile.activated.connect(self._start_afresh)
        self.encoder.currentTextChanged.connect(self._start_afresh)
        self._show_research(False)
        self._show_rare(False)
        self.suggest_name()

    def list_models(self, cards: dict[str, ModelCard], chosen: str | None) -> None:
        chosen = chosen or self.start.currentData()
        self.start.clear()
        for name, card in cards.items():
            self.start.addItem(card.title, name)
        self.start.addItem("ImageNet (from scratch; a download)", IMAGENET)
        self.start.setCurrentIndex(max(0, self.start.findData(chosen)))

    def ask_pixel_size(self, is_needed: bool) -> None:
        if not is_needed:
            self.mpp.clear()
        self._show_row(self.mpp, is_needed)

    def suggest_name(self) -> None:
        stem = self.name.text().rstrip("0123456789 ") or "My model"
        names = (f"{stem} {number}" for number in count(1 + bool(self.name.text())))
        self.name.setText(next(name for name in names if not (models_folder() / name).exists()))

    def folder(self) -> Path:
        return named_folder(models_folder(), self.name.text())

    def options(self, *, overwrite: bool) -> TrainingOptions:
        try:
            mpp = float(self.mpp.text().replace(",", ".")) if self.mpp.text().strip() else None
        except ValueError as error:
            raise InputError("Type the pixel size as a number in µm.") from error
        encoder = self.encoder.currentText().strip()
        research = {
            "profile": self.profile.currentData(),
            "encoder": _ENCODERS.get(encoder, encoder) or None,
            "nuclei": self.nuclei.text().strip() or None,
            "settings": self.settings.text().split(),
        }
        return TrainingOptions.checked(
            {
                "mpp": mpp,
                "arch": self.arch.currentData(),
                "start": self.start.currentData(),
                "quick": self.mode.currentData(),
                "task": self.task.currentData(),
                "classes": self.classes.text(),
                "organ": self.organ.text().strip() or None,
                "minutes": self.minutes.value(),
                "folds": self.folds.value() if self.folds.value() > 1 else None,
                "overwrite": overwrite,
            }
            | (research if self.research.isChecked() else {})
        )

    def _start_afresh(self) -> None:
        if self.profile.currentData() or self.encoder.currentText():
            self.start.setCurrentIndex(self.start.findData(IMAGENET))

    def _show_research(self, shown: bool) -> None:
        chosen = self.arch.currentData()
        while self.arch.count() > 1:
            self.arch.removeItem(1)
        for name in VARIANTS if shown else STANDARD:
            self.arch.addItem(VARIANTS[name].title, name)
        self.arch.setCurrentIndex(max(0, self.arch.findData(chosen)))
        for widget in self._for_research.values():
            self._show_row(widget, shown)

    def _show_rare(self, shown: bool) -> None:
        self.research.setChecked(shown and self.research.isChecked())
        for widget in self._rare.values():
            self._show_row(widget, shown)

    def _show_row(self, widget: QWidget, shown: bool) -> None:
        widget.setVisible(shown)
        self._form.labelForField(widget).setVisible(shown)


def _number(tip: str, lowest: int, highest: int, unit: str) -> QSpinBox:
    made = QSpinBox()
    made.setToolTip(tip)
    made.setRange(lowest, highest)
    made.setSuffix(unit)
    return made
