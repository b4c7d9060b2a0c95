"""Small parts that the docks share."""

import html
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QKeySequence, QPixmap, QWheelEvent
from qtpy.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QListWidget,
    QMainWindow,
    QMenu,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QShortcut,
    QSizePolicy,
    QTabBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_hact.analysis.colouring import HEAT
from napari_hact.runtime.errors import HactError, describe
from napari_hact.runtime.progress import time_left
from napari_hact.viewer.worker import Runner, soon

AMBER, SKY = "#e69f00", "#56b4e9"
_PROGRESS_MILLISECONDS = 1000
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


def menu_button(text: str, tip: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setMenu(QMenu(made))
    for title, action in actions.items():
        made.menu().addAction(title).triggered.connect(lambda _=False, action=action: action())
    return made


def shortcut(owner: QWidget, key: str, action: Callable[[], object]) -> None:
    """It works while `owner` is on show."""
    QShortcut(QKeySequence(key), owner).activated.connect(action)


def short_list(tip: str, lines: int) -> QListWidget:
    made = QListWidget()
    made.setToolTip(tip)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    made.setFixedHeight(19 * lines + 4)
    made.setStyleSheet("QListWidget::item { height: 19px; padding: 0; }")
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return made


def swatch(colour: str) -> QIcon:
    square = QPixmap(10, 10)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


def colour_key(colours: Mapping[str, str]) -> str:
    """As markup."""
    return " ".join(
        f"<span style='color: {colour}'>■</span>&nbsp;{html.escape(name).replace(' ', '&nbsp;')}"
        for name, colour in colours.items()
    )


def heat_ramp(tip: str) -> QLabel:
    stops = ", ".join(
        f"stop: {index / (len(HEAT) - 1)} rgba{tuple(round(255 * value) for value in colour)}"
        for index, colour in enumerate(HEAT)
    )
    ramp = QLabel()
    ramp.setToolTip(tip)
    ramp.setFixedSize(70, 10)
    ramp.setStyleSheet(
        f"QLabel {{ background: qlineargradient(x1: 0, y1: 0, x2: 1, y2: 0, {stops}); }}"
    )
    return ramp


@contextmanager
def reporting(complain: Callable[[str], None]) -> Iterator[None]:
    """Show why an action failed, and no earlier complaint if it did not."""
    complain("")
    try:
        yield
    except (HactError, OSError) as error:
        complain(describe(error))


def field(tip: str, placeholder: str) -> QLineEdit:
    made = QLineEdit()
    made.setToolTip(tip)
    made.setPlaceholderText(placeholder)
    return made


def plain_tip(text: str) -> str:
    """Qt takes a tooltip that looks like markup for markup."""
    return "<p>" + html.escape(text).replace("\n", "<br>") + "</p>"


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


class _SteadyChoice(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the dock must not change a diagnosis or the model on the way."""
        event.ignore()


def choice(tip: str) -> QComboBox:
    """A drop-down list that a long entry cannot widen."""
    made = _SteadyChoice()
    made.setToolTip(tip)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return made


def row(*widgets: QWidget, stretch: int | None = 0) -> QWidget:
    made = QWidget()
    layout = QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return made


def fill(owner: QWidget, *widgets: QWidget, spacing: int = 4) -> None:
    layout = QVBoxLayout(owner)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    layout.setAlignment(Qt.AlignmentFlag.AlignTop)
    for widget in widgets:
        layout.addWidget(widget)


def column(*widgets: QWidget) -> QWidget:
    made = QWidget()
    fill(made, *widgets)
    return made


def fill_with_column(dock: QWidget, *widgets: QWidget) -> None:
    """Stack widgets in a column that scrolls on a small screen."""
    content = QWidget()
    fill(content, *widgets)
    content.layout().setContentsMargins(6, 2, 6, 2)
    content.layout().addStretch()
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
    soon(dock, tabify).start()


class Pages(QWidget):
    """Tabs that are only as tall as the page on show."""

    def __init__(self, pages: Mapping[str, QWidget]) -> None:
        super().__init__()
        self._pages, self.tabs = list(pages.values()), QTabBar()
        for title in pages:
            self.tabs.addTab(title)
        for arrow in self.tabs.findChildren(QToolButton):
            arrow.setToolTip("More tabs.")
        fill(self, self.tabs, *self._pages)
        self.tabs.currentChanged.connect(self._show)
        self._show(0)

    def turn_to(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self._pages.index(page))

    def _show(self, index: int) -> None:
        for number, page in enumerate(self._pages):
            page.setVisible(number == index)


class Activity(QWidget):
    """A runner's progress with a Cancel button, and what went wrong, if anything did."""

    cleared = Signal()

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel = button("Cancel", "Stop the work in progress.", runner.cancel)
        self.problem = text_label(f"color: {AMBER};")
        self._latest, self._started = ("", 0.0), 0.0
        self._painter = soon(self, self._paint_progress, _PROGRESS_MILLISECONDS)
        self._running = row(self.bar, self.cancel)
        fill(self, self._running, self.problem)
        runner.progressed.connect(self._show_progress)
        runner.busy_changed.connect(self._show_busy)
        runner.failed.connect(self.complain)
        self._running.hide()
        self.complain("")

    def complain(self, message: str) -> None:
        say(self.problem, message)
        if not message:
            self.cleared.emit()

    def complain_also(self, message: str) -> None:
        """Beside the first complaint and the one before."""
        earlier = self.problem.text().splitlines()
        self.complain("\n".join([*earlier[:1], *earlier[1:][-1:], message]))

    def reporting(self) -> AbstractContextManager[None]:
        return reporting(self.complain)

    def _show_busy(self, busy: bool) -> None:
        self._running.setVisible(busy)
        if busy:
            self.complain("")
            self._latest, self._started = ("Working", 0.0), time.monotonic()
            self._paint_progress()

    def _show_progress(self, stage: str, fraction: float) -> None:
        """Each repaint takes time from the work, most of all without a graphics card."""
        self._latest = stage, fraction
        if fraction == 0:  # What came before, such as waiting, says nothing of the pace.
            self._started = time.monotonic()
        if not self._painter.isActive():
            self._painter.start()

    def _paint_progress(self) -> None:
        stage, fraction = self._latest
        left = time_left(time.monotonic() - self._started, fraction)
        self.bar.setFormat(f"{stage}, {left}" if left else f"{stage}…")
        self.bar.setValue(round(100 * fraction))
