"""Small parts that the docks share."""

import html
from collections.abc import Callable

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMainWindow,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_hact.viewer.worker import Runner

AMBER, SKY = "#e69f00", "#56b4e9"
_OURS = "napari-hact dock"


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


def main_button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    made = button(text, tip, action)
    made.setStyleSheet(
        "QPushButton { background: #0072b2; color: white; font-weight: bold; padding: 6px; }"
        "QPushButton:hover { background: #0086d1; }"
    )
    return made


def field(tip: str, placeholder: str) -> QLineEdit:
    made = QLineEdit()
    made.setToolTip(tip)
    made.setPlaceholderText(placeholder)
    return made


def plain_tip(text: str) -> str:
    """Qt takes a tooltip that looks like markup for markup."""
    return f"<p>{html.escape(text)}</p>"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def confirmed(owner: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "HACT", question, buttons.Yes | buttons.No, owner)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    return bool(box.exec() == buttons.Yes)


def typed_choice(tip: str, placeholder: str) -> QComboBox:
    made = choice(tip)
    made.setEditable(True)
    made.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    # Completing "Ben" to "Benign" as it is typed would store a label that was not meant.
    made.setCompleter(None)
    made.lineEdit().setPlaceholderText(placeholder)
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


def share_a_tab(dock: QWidget) -> None:
    """Once napari has docked it, put it over another of our docks: two do not fit a laptop."""

    def tabify() -> None:
        frame, window = dock.parentWidget(), dock.window()
        if not (isinstance(frame, QDockWidget) and isinstance(window, QMainWindow)):
            return
        for other in window.findChildren(QDockWidget):
            is_ours = other.widget() is not None and other.widget().property(_OURS)
            if is_ours and other is not frame and other.isVisible() and not other.isFloating():
                window.tabifyDockWidget(other, frame)
                frame.raise_()
                return

    dock.setProperty(_OURS, True)
    timer = QTimer(dock)
    timer.setSingleShot(True)
    timer.timeout.connect(tabify)
    timer.start(0)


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
