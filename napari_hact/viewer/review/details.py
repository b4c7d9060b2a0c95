"""The Details tab: how the decisive nuclei differ, and colouring nuclei by a measure."""

from qtpy.QtWidgets import QFormLayout, QWidget

from napari_hact.entities.concepts import CONCEPTS
from napari_hact.review.wording import decisive_nuclei_in_words
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.drawing import EVIDENCE
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.controls import choice

_UNITS = {"um": "µm", "um2": "µm²", "deg": "°"}


class ConceptPanel(QWidget):
    def __init__(self, session: Session, explainer: QWidget) -> None:
        super().__init__()
        self._session, self._results = session, session.results
        self.words, self.range = text_label(), text_label()
        self.measures = choice("Colour each nucleus by one of its measures, from purple to yellow.")
        self.measures.addItem("Nothing")
        for name in CONCEPTS:
            stem, _, unit = name.rpartition("_")
            title = f"{stem} ({_UNITS[unit]})" if unit in _UNITS else name
            self.measures.addItem(title[0].upper() + title[1:].replace("_", " "), name)
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(self.words)
        form.addRow("Colour nuclei by", self.measures)
        form.addRow(self.range)
        form.addRow("Explain with", explainer)
        self.measures.currentIndexChanged.connect(self._swap_with_evidence)
        self.measures.currentIndexChanged.connect(self._show)
        self._results.changed.connect(self._show)
        self._show()

    def _swap_with_evidence(self, index: int) -> None:
        """Hide the evidence while a measure is shown, because their colours are similar."""
        self._session.overlays.set_shown(EVIDENCE, index == 0)

    def _show(self) -> None:
        results, overlays = self._results, self._session.overlays
        maps = results.maps if results.is_measured else None
        self.measures.setEnabled(bool(maps and maps.nuclei))
        if not (maps and maps.nuclei):
            self.words.hide()
            self.range.hide()
            return
        nuclei, image = maps.nuclei, self._session.state.image
        evidence = maps.evidence.get(results.evidence_for or "")
        words = decisive_nuclei_in_words(maps.concepts, evidence.nuclei) if evidence else ""
        show_text(self.words, words)
        if not (name := self.measures.currentData()):
            show_text(self.range, "")
            overlays.erase(drawing.MEASURE)
        else:
            values = maps.concepts[name]
            coloured, (low, high) = drawing.measure(maps.region, nuclei, values)
            show_text(self.range, f"From {low:.3g} in purple to {high:.3g} in yellow.")
            overlays.draw(image, [coloured])
