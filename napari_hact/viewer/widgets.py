"""Small parts that both docks use."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_hact.viewer.worker import Runner

AMBER = "#e69f00"


def text_label(style: str = "") -> QLabel:
    """A wrapping label that never takes a file's or a class's name for markup."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setStyleSheet(style)
    return label


def say(label: QLabel, text: str) -> None:
    label.setText(text)
    label.setVisible(bool(text))


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.clicked.connect(lambda: action())
    return made


def choice(tip: str) -> QComboBox:
    """A drop-down list that a long entry cannot widen."""
    made = QComboBox()
    made.setToolTip(tip)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return made


def row(*widgets: QWidget, stretch: int = 0) -> QWidget:
    made = QWidget()
    layout = QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return made


def fill_with_column(dock: QWidget, *widgets: QWidget) -> None:
    """Stack widgets in a column that scrolls on a small screen."""
    content = QWidget()
    column = QVBoxLayout(content)
    column.setContentsMargins(6, 2, 6, 2)
    column.setSpacing(5)
    for widget in widgets:
        column.addWidget(widget)
    column.addStretch()
    scroller = QScrollArea()
    scroller.setWidget(content)
    scroller.setWidgetResizable(True)
    scroller.setFrameShape(QFrame.Shape.NoFrame)
    scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    layout = QVBoxLayout(dock)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(scroller)
    dock.setMinimumWidth(384)


class Activity(QWidget):
    """A runner's progress with a Cancel button, and what went wrong, if anything did."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel = button("Cancel", "Stop the work in progress.", runner.cancel)
        self.problem = text_label(f"color: {AMBER};")
        self._running = row(self.bar, self.cancel)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._running)
        layout.addWidget(self.problem)
        runner.progressed.connect(self._show_progress)
        runner.busy_changed.connect(self._show_busy)
        runner.failed.connect(self.complain)
        self._running.hide()
        self.complain("")

    def complain(self, message: str) -> None:
        say(self.problem, message)

    def _show_busy(self, busy: bool) -> None:
        self._running.setVisible(busy)
        if busy:
            self.complain("")
            self._show_progress("Starting", 0)

    def _show_progress(self, stage: str, fraction: float) -> None:
        self.bar.setFormat(f"{stage}…")
        self.bar.setValue(round(100 * fraction))
