"""The Details tab: how the decisive nuclei differ, and colouring nuclei by a measure."""

from collections.abc import Mapping

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QFormLayout, QWidget

from napari_hact.entities.concepts import CONCEPTS
from napari_hact.review.wording import decisive_nuclei_in_words
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.drawing import EVIDENCE
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.controls import choice
from napari_hact.viewer.widgets.fold import Fold
from napari_hact.viewer.widgets.layouts import fill

_UNITS = {"um": "µm", "um2": "µm²", "deg": "°"}
_EVERYDAY = {
    "area_um2": "Area (µm²)",
    "major_axis_um": "Length (µm)",
    "eccentricity": "Elongation",
    "roughness": "Smoothness of the outline",
    "dissimilarity": "Coarseness of the chromatin",
    "mean_spacing_um": "Distance to neighbours (µm)",
}


class ConceptPanel(QWidget):
    def __init__(self, session: Session, explainer: QWidget) -> None:
        super().__init__()
        self._session, self._results = session, session.results
        self._measure: str | None = None
        self.words, self.range = text_label(), text_label()
        self.measures = self._menu(_EVERYDAY)
        self.all_measures = self._menu({name: _title(name) for name in CONCEPTS})
        technical = _form({"Colour by any measure": self.all_measures, "Explain with": explainer})
        self.expert = Fold("For experts", "All of the measures, and other explainers.", technical)
        fill(self, self.words, _form({"Colour nuclei by": self.measures}), self.range, self.expert)
        self._results.changed.connect(self._show)
        self._show()

    def _menu(self, titles: Mapping[str, str]) -> QComboBox:
        menu = choice("Colour each nucleus by one of its measures, from purple to yellow.")
        menu.addItem("Nothing")
        for name, title in titles.items():
            menu.addItem(title, name)
        menu.setPlaceholderText("An expert's measure")
        menu.currentIndexChanged.connect(lambda: self._choose(menu.currentData()))
        return menu

    def _choose(self, name: str | None) -> None:
        self._measure = name
        for menu in (self.measures, self.all_measures):
            with QSignalBlocker(menu):
                menu.setCurrentIndex(menu.findData(name) if name else 0)
        # The evidence is hidden while a measure is shown, because their colours are similar.
        self._session.overlays.set_shown(EVIDENCE, name is None)
        self._show()

    def _show(self) -> None:
        results, overlays = self._results, self._session.overlays
        maps = results.maps if results.is_measured else None
        for menu in (self.measures, self.all_measures):
            menu.setEnabled(bool(maps and maps.nuclei))
        if not (maps and maps.nuclei):
            self.words.hide()
            self.range.hide()
            return
        nuclei, image = maps.nuclei, self._session.state.image
        evidence = maps.evidence.get(results.evidence_for or "")
        words = decisive_nuclei_in_words(maps.concepts, evidence.nuclei) if evidence else ""
        show_text(self.words, words)
        if not (name := self._measure):
            show_text(self.range, "")
            overlays.erase(drawing.MEASURE)
        else:
            values = maps.concepts[name]
            coloured, (low, high) = drawing.measure(maps.region, nuclei, values)
            show_text(self.range, f"From {low:.3g} in purple to {high:.3g} in yellow.")
            overlays.draw(image, [coloured])


def _form(rows: Mapping[str, QWidget]) -> QWidget:
    made = QWidget()
    form = QFormLayout(made)
    form.setContentsMargins(0, 0, 0, 0)
    form.setVerticalSpacing(4)
    for title, widget in rows.items():
        form.addRow(title, widget)
    return made


def _title(name: str) -> str:
    stem, _, unit = name.replace("asm", "angular second moment (ASM)").rpartition("_")
    title = f"{stem} ({_UNITS[unit]})" if unit in _UNITS else f"{stem} {unit}".strip()
    return title[0].upper() + title[1:].replace("_", " ")
