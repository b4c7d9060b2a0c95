"""The class, how sure the model is, and the second opinion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QProgressBar, QVBoxLayout, QWidget

from napari_hact.runtime.bundled import NETWORK_NAMES
from napari_hact.viewer.review.jobs import Answer
from napari_hact.viewer.widgets import AMBER, SKY, counted, row, say, text_label

if TYPE_CHECKING:
    from napari_hact.analysis.result import Analysis

_HEADLINE = "font-size: 19px; font-weight: bold;"
_DOUBTS = {"uncertain": "Uncertain", "unfamiliar": "Unfamiliar tissue", "refused": "Not classified"}


class Verdict(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.analysis: Analysis | None = None
        self.headline = text_label(_HEADLINE)
        self.percent = text_label(_HEADLINE)
        self.percent.setWordWrap(False)
        self.message = text_label()
        self.second_opinion = text_label()
        self.facts = text_label()
        self._bars = QWidget()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 2, 0, 0)
        self._layout.setSpacing(4)
        title = row(self.headline, self.percent)
        for widget in (title, self.message, self._bars, self.second_opinion, self.facts):
            self._layout.addWidget(widget)
        self.clear()

    def clear(self) -> None:
        self.analysis = None
        self.headline.clear()
        self.hide()

    def show_answer(self, answer: Answer) -> None:
        analysis = self.analysis = answer.analysis
        sure = analysis.status == "ok"
        self.headline.setText(_title(analysis) if sure else _DOUBTS[analysis.status])
        self.headline.setStyleSheet(_HEADLINE if sure else f"{_HEADLINE} color: {AMBER};")
        say(self.percent, _percent(max(analysis.probabilities.values())) if sure else "")
        leaning = f"Leans to: {_title(analysis)}. " if analysis.status == "uncertain" else ""
        say(self.message, leaning + analysis.message)
        self._show_bars(analysis)
        say(self.second_opinion, "")
        say(self.facts, _facts(answer) if analysis.prediction else "")
        self.show()

    def show_second_opinion(self, other: Analysis) -> None:
        if self.analysis is None or self.analysis.status == "unfamiliar":
            return
        agrees = other.prediction == self.analysis.prediction
        opinion = "agrees" if agrees else f"disagrees and says {_title(other)}"
        sureness = _percent(max(other.probabilities.values())) if other.status == "ok" else ""
        network = NETWORK_NAMES[other.card.architecture.kind]
        text = f"Second opinion, {network}: {opinion} ({sureness or other.status})"
        self.second_opinion.setStyleSheet("" if agrees else f"color: {AMBER}; font-weight: bold;")
        say(self.second_opinion, text)

    def _show_bars(self, analysis: Analysis) -> None:
        old, self._bars = self._bars, QWidget()
        self._layout.replaceWidget(old, self._bars)
        old.hide()
        old.deleteLater()
        grid = QGridLayout(self._bars)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(1)
        # For unfamiliar tissue the probabilities mean nothing, and a long bar would persuade.
        shown = {} if analysis.status == "unfamiliar" else analysis.probabilities
        for line, (name, probability) in enumerate(shown.items()):
            chosen = analysis.status == "ok" and name == analysis.prediction
            bar = QProgressBar()
            bar.setValue(round(100 * probability))
            bar.setTextVisible(False)
            bar.setFixedHeight(9)
            bar.setStyleSheet(
                "QProgressBar { border: none; background: #30808080; }"
                f"QProgressBar::chunk {{ background: {SKY if chosen else '#868e93'}; }}"
            )
            title, number = text_label(), text_label()
            for label, text in (
                (title, analysis.card.classes[name]),
                (number, _percent(probability)),
            ):
                label.setText(text)
                label.setWordWrap(False)
            grid.addWidget(title, line, 0)
            grid.addWidget(bar, line, 1)
            grid.addWidget(number, line, 2, Qt.AlignmentFlag.AlignRight)


def _title(analysis: Analysis) -> str:
    return analysis.card.classes[analysis.prediction or ""]


def _percent(probability: float) -> str:
    return ">99%" if probability > 0.99 else f"{100 * probability:.0f}%"


def _facts(answer: Answer) -> str:
    analysis = answer.analysis
    facts = [counted(analysis.n_nuclei or 0, "nucleus", "nuclei")]
    if analysis.regions is not None:
        facts.append(counted(len(analysis.regions), "region"))
    facts += [f"{analysis.tissue_mm2:.2g} mm²", f"{answer.seconds:.1f} s on {answer.device}"]
    return " · ".join(facts + [f"your own {kind}" for kind in answer.own_labels])
