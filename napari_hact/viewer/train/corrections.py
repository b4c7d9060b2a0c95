"""Which of the user's corrections hold, and what else quick training changed."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_hact.training.evaluation.corrections import Correction, Corrections
from napari_hact.viewer.text import AMBER, text_label
from napari_hact.viewer.train.case_view import CaseView
from napari_hact.viewer.widgets.layouts import fill

_MAX_HEIGHT = 250


class CorrectionsPanel(QWidget):
    def __init__(self, view: CaseView) -> None:
        super().__init__()
        self._view = view
        self._listed: list[Correction] = []
        self.headline, self.side_effects = text_label(), text_label()
        self.cases = QListWidget()
        self.cases.setToolTip("Click a case to open it.")
        self.cases.setWordWrap(True)
        self.cases.setSpacing(2)
        self.cases.setStyleSheet("QListWidget { background: transparent; border: 1px solid gray; }")
        self.cases.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        fill(self, self.headline, self.cases, self.side_effects, spacing=6)
        self.cases.currentRowChanged.connect(self._open)

    def show_corrections(self, corrections: Corrections | None) -> None:
        self.cases.clear()
        self.setVisible(corrections is not None)
        if corrections is None:
            return
        self._listed = list(corrections.cases)
        warning = f"color: {AMBER};"
        all_hold = all(each.holds for each in self._listed)
        self.headline.setText(corrections.headline)
        self.headline.setStyleSheet("font-weight: bold;" + ("" if all_hold else warning))
        self.side_effects.setText(" ".join(corrections.side_effects))
        self.side_effects.setStyleSheet(warning if corrections.spoilt else "")
        n_lines = 0.0
        for each in self._listed:
            item = QListWidgetItem(f"{each.title}\n{each.change} {each.reason}".strip())
            if not each.holds:
                item.setForeground(QColor(AMBER))
            self.cases.addItem(item)
            n_lines += 2.6 if each.holds else 4.6
        height = round(n_lines * self.fontMetrics().lineSpacing())
        self.cases.setFixedHeight(min(_MAX_HEIGHT, height + 4))

    def _open(self, index: int) -> None:
        if index >= 0:
            self._view.open(self._listed[index].case)
