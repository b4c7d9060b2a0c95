"""A run's live curves, its scores, and the cases behind them."""

from itertools import product

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QHeaderView,
    QListWidget,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_hact.training.evaluation.results import Evaluation, Outcome, Training
from napari_hact.training.evaluation.scores import BALANCED_ACCURACY
from napari_hact.training.monitor import ENCODER, NETWORK, Check
from napari_hact.viewer.text import AMBER, SKY, counted, show_text, text_label
from napari_hact.viewer.train.case_view import CaseView
from napari_hact.viewer.train.corrections import CorrectionsPanel
from napari_hact.viewer.widgets.layouts import fill
from napari_hact.viewer.worker import single_shot

_STAGES = {ENCODER: "Encoder", NETWORK: "Graph network"}
_ROW_HEIGHT = 26


class Curves(FigureCanvasQTAgg):
    def __init__(self) -> None:
        super().__init__(Figure(layout="constrained", facecolor="none"))
        self.checks: dict[str, list[Check]] = {}
        self._replotter = single_shot(self, self._plot)
        self.setFixedHeight(150)
        self.setToolTip("Loss should fall, and balanced accuracy on the validation cases rise.")
        self.clear()

    def clear(self) -> None:
        self.checks = {}
        self.hide()

    def add(self, stage: str, check: Check) -> None:
        earlier = self.checks.get(stage)
        if earlier and check.done <= earlier[-1].done:  # The next fold or attempt.
            self.checks = {}
        self.checks.setdefault(stage, []).append(check)
        self._plot()
        self.show()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self.checks:
            self._replotter.start()

    def _plot(self) -> None:
        ink = self.parentWidget().palette().windowText().color().name()
        is_validated = any(own[0].score is not None for own in self.checks.values())
        titles = ["Loss", "Balanced accuracy"] if is_validated else ["Training loss"]
        self.figure.clear()
        plots = self.figure.subplots(1, len(titles), squeeze=False)[0]
        for axes, title in zip(plots, titles, strict=True):
            axes.set_title(title, color=ink, size=8)
            axes.set(facecolor="none", xlim=(0, len(self.checks)))
            axes.set_xticks(
                [n + 0.5 for n in range(len(self.checks))], map(_STAGES.get, self.checks)
            )
            axes.tick_params(colors=ink, labelsize=7, length=0)
            axes.spines[:].set_color("gray")
        for place, checks in enumerate(self.checks.values()):
            done = [place + check.done for check in checks]
            _, losses, validation_losses, scores = zip(*checks, strict=True)
            lines = plots[0].plot(done, losses, ".-", color=SKY, markersize=3)
            lines += plots[0].plot(done, validation_losses, ".-", color=AMBER, markersize=3)
            plots[-1].plot(done, scores, ".-", color=AMBER, markersize=3)
        plots[0].set_ylim(bottom=0)
        if is_validated:
            plots[1].set_ylim(0, 1.04)
            names = ["training", "validation"]
            plots[1].legend(
                lines, names, loc="lower right", fontsize=7, frameon=False, labelcolor=ink
            )
        self.draw_idle()


class OutcomePanel(QWidget):
    def __init__(self, view: CaseView) -> None:
        super().__init__()
        self._view = view
        self.training: Training | None = None
        self._listed: list[Outcome] = []
        self.headline = text_label("font-weight: bold;")
        self.corrections, self.scores = CorrectionsPanel(view), text_label()
        self.caption = text_label()
        self.caption.setText("Rows are your labels, and columns the model's answers.")
        self.matrix = QTableWidget()
        self.matrix.setToolTip("Click a cell to see its cases.")
        self.matrix.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.matrix.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.matrix.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.matrix.horizontalHeader().setFixedHeight(_ROW_HEIGHT)
        self.matrix.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.matrix.verticalHeader().setMaximumWidth(120)
        self.cases = QListWidget()
        self.cases.setToolTip("Click a case to open it.")
        self.cases.setFixedHeight(84)
        parts = self.headline, self.corrections, self.scores, self.caption, self.matrix, self.cases
        fill(self, *parts, spacing=6)
        self.matrix.cellClicked.connect(self._list_cases)
        self.cases.currentRowChanged.connect(self._open)
        self.clear()

    def clear(self) -> None:
        self.training = None
        self.hide()

    def show_training(self, training: Training) -> None:
        self.training = training
        self.headline.setText(f"{training.folder.name} is now in the Review dock's list.")
        self.corrections.show_corrections(training.corrections)
        show_text(self.scores, _comparison(training))
        shown = self._evaluation(training)
        names, counts = list(shown.task.classes), shown.confusion
        self.matrix.clear()
        self.matrix.setRowCount(len(names))
        self.matrix.setColumnCount(len(names))
        self.matrix.setHorizontalHeaderLabels(names)
        self.matrix.setVerticalHeaderLabels(names)
        self.matrix.setFixedHeight(_ROW_HEIGHT * (min(len(names), 10) + 1) + 6)
        for row, column in product(range(len(names)), repeat=2):
            item = QTableWidgetItem(str(count := counts[row, column]))
            item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
            colour = QColor(SKY if row == column else AMBER)
            colour.setAlphaF(0.2 + 0.4 * count / counts[row].sum() if count else 0)
            item.setBackground(colour)
            self.matrix.setItem(row, column, item)
        for widget in (self.caption, self.matrix):
            widget.setVisible(bool(shown.scored))
        self.cases.hide()
        self.show()

    def _list_cases(self, row: int, column: int) -> None:
        if self.training is None:
            return
        shown = self._evaluation(self.training)
        names = list(shown.task.classes)
        self.cases.clear()
        self._listed = [
            each
            for each in shown.scored
            if (each.case.label, each.prediction) == (names[row], names[column])
        ]
        self.cases.addItems([f"{each.case.name}: {each.status}" for each in self._listed])
        self.cases.setVisible(bool(self._listed))
        self.cases.setCurrentRow(0)

    def _open(self, index: int) -> None:
        if 0 <= index < min(len(self._listed), self.cases.count()):
            self._view.open(self._listed[index].case)

    @staticmethod
    def _evaluation(training: Training) -> Evaluation:
        return training.cross_validation or training.held_out


def _comparison(training: Training) -> str:
    held_out, lines = training.held_out, []
    if held_out.scores:
        cases = counted(len(held_out.scored), "held-out case")
        lines += [f"Balanced accuracy on {cases} (95% interval)", _line("New", held_out)]
        if training.previous and training.previous.scores:
            lines.append(_line(f"Old, {training.previous.model}", training.previous))
        lines += [
            f"    {question}: {scores[BALANCED_ACCURACY]}"
            for question, scores in held_out.question_scores.items()
        ]
    if training.cross_validation and training.cross_validation.scores:
        lines.append(_line("Cross-validated, as below", training.cross_validation))
    return "\n".join(lines)


def _line(title: str, evaluation: Evaluation) -> str:
    return f"    {title}: {evaluation.scores[BALANCED_ACCURACY]}"
