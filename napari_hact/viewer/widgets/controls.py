"""The ways in which a dock takes input: buttons, lists, fields, dialogs and shortcuts."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtGui import QColor, QKeySequence, QShortcutEvent, QWheelEvent
from qtpy.QtWidgets import (
    QAction,
    QComboBox,
    QFileDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QMessageBox,
    QPushButton,
    QShortcut,
    QSizePolicy,
    QTableWidgetItem,
    QWidget,
)

from napari_hact.viewer.text import AMBER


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


def tool_button(text: str, tip: str, action: Callable[[bool], object]) -> QPushButton:
    """Make a button that stays down while its tool is in hand. The action is told if it is."""
    made = button(text, tip, lambda: action(made.isChecked()))
    made.setCheckable(True)
    made.setStyleSheet("QPushButton:checked { background: #0072b2; color: white; }")
    return made


def menu_button(text: str, tip: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setMenu(QMenu(made))
    for title, action in actions.items():
        made.menu().addAction(title).triggered.connect(lambda _=False, action=action: action())
    return made


class _ShortList(QListWidget):
    def sizeHint(self) -> QSize:
        """It asks for no more than its least, or its dock would scroll to make room."""
        return self.minimumSize()


def short_list(tip: str, lines: int) -> QListWidget:
    """Make a list of at least `lines` that takes any spare height, and wraps a long entry."""
    made = _ShortList()
    made.setToolTip(tip)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
    made.setMinimumHeight(19 * lines + 4)
    made.setWordWrap(True)
    made.setTextElideMode(Qt.TextElideMode.ElideNone)
    made.setResizeMode(QListWidget.ResizeMode.Adjust)
    made.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
    # napari's grey for a selected row is that of the swatch for "Cannot tell".
    made.setStyleSheet(
        "QListWidget::item { padding: 1px 0; }"
        "QListWidget::item:selected { background: #12405e; color: white; }"
    )
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return made


def mark_row(item: QListWidgetItem | QTableWidgetItem, is_marked: bool) -> None:
    """Make a disagreement stand out."""
    item.setData(Qt.ItemDataRole.ForegroundRole, QColor(AMBER) if is_marked else None)


def field(tip: str, placeholder: str) -> QLineEdit:
    made = QLineEdit()
    made.setToolTip(tip)
    made.setPlaceholderText(placeholder)
    return made


def confirmed(owner: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "HACT", question, buttons.Yes | buttons.No, owner)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    return bool(box.exec() == buttons.Yes)


def typed_choice(tip: str, placeholder: str) -> QComboBox:
    """Make a drop-down list that also takes typed text."""
    made = choice(tip)
    made.setEditable(True)
    made.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    # Completing "Ben" to "Benign" as it is typed would store a label that was not meant.
    made.setCompleter(None)
    made.lineEdit().setPlaceholderText(placeholder)
    return made


class _WheellessComboBox(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the dock must not change a diagnosis or the model on the way."""
        event.ignore()


def choice(tip: str) -> QComboBox:
    """Make a drop-down list that a long entry cannot widen."""
    made = _WheellessComboBox()
    made.setToolTip(tip)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return made


def few_choices(tip: str, *entries: str) -> QComboBox:
    """Make a drop-down list that is as wide as its entries."""
    made = choice(tip)
    made.addItems(entries)
    made.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    return made


def ask_to_open(owner: QWidget, title: str, suffixes: Sequence[str]) -> Path | None:
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in suffixes)
    name, _ = QFileDialog.getOpenFileName(owner, title, "", f"Known files ({patterns});;All (*)")
    return Path(name) if name else None


def ask_to_save(owner: QWidget, title: str, suggestion: Path) -> Path | None:
    """Ask for a name, and give it the suggestion's suffix so that no slide is overwritten."""
    suffix = suggestion.suffix
    name, _ = QFileDialog.getSaveFileName(owner, title, str(suggestion), f"{title} (*{suffix})")
    if not name or Path(name).suffix.lower() == suffix:
        return Path(name) if name else None
    path = Path(name + suffix)
    return path if not path.exists() or confirmed(owner, f"Replace {path.name}?") else None


def shortcut(owner: QWidget, key: str, action: Callable[[], object]) -> None:
    """Bind a key while `owner` is visible, even one that napari's menus use."""
    _Shortcut(owner, key).activated.connect(action)


def menu_actions(window: QWidget, key: QKeySequence) -> list[QAction]:
    actions = (each for menu in window.findChildren(QMenu) for each in menu.actions())
    return [each for each in actions if key in each.shortcuts()]


class _Shortcut(QShortcut):
    """A shortcut that wins over napari's. Qt calls a shared key ambiguous, and neither acts."""

    def __init__(self, owner: QWidget, key: str) -> None:
        super().__init__(QKeySequence(key), owner)
        self.activatedAmbiguously.connect(self.activated)
        owner.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:  # Only now is the owner in napari's window.
            for rival in menu_actions(watched.window(), self.key()):
                rival.installEventFilter(self)
        elif isinstance(event, QShortcutEvent) and event.isAmbiguous():
            self.activated.emit()
            return True
        return False
