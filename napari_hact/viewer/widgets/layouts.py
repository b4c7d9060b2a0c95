"""Arranging widgets in rows, columns and tabs, and docks in napari's window."""

from collections.abc import Callable, Mapping, Sequence

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import (
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QListWidget,
    QMainWindow,
    QScrollArea,
    QSplitter,
    QTabBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from napari_hact.viewer.worker import single_shot

_OURS = "napari-hact dock"
_NARROWEST, _WIDEST_NEEDED = 384, 480


def row(*widgets: QWidget, stretch: int | None = 0) -> QWidget:
    """Put widgets in a row. The one at index `stretch` takes the spare width."""
    made = QWidget()
    layout = QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch))
    return made


def fill(owner: QWidget, *widgets: QWidget, spacing: int = 4) -> None:
    """Stack widgets from the top of `owner`."""
    layout = QVBoxLayout(owner)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    layout.setAlignment(Qt.AlignmentFlag.AlignTop)
    for widget in widgets:
        layout.addWidget(widget)


def column(*widgets: QWidget, spacing: int = 4) -> QWidget:
    made = QWidget()
    fill(made, *widgets, spacing=spacing)
    return made


def fill_with_column(dock: QWidget, *widgets: QWidget) -> None:
    """Stack widgets in a column that scrolls on a small screen."""
    layout = QVBoxLayout(dock)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(scrolling(*widgets))


def scrolling(*widgets: QWidget, growing: Sequence[QWidget] = ()) -> QScrollArea:
    """Those that are `growing` have the spare height, as far as they can use it."""
    content = column(*widgets)
    content.layout().setContentsMargins(6, 2, 6, 2)
    content.layout().addStretch()
    for each in growing:
        content.layout().setStretchFactor(each, 1)
    return _Scroller(content)


def split(upper: QWidget, lower: QWidget, upper_share: float) -> QSplitter:
    """One above the other, with a border that only the user moves, and never their content."""
    made = QSplitter(Qt.Orientation.Vertical)
    made.setChildrenCollapsible(False)
    for each in (upper, lower):
        made.addWidget(each)
    made.setSizes([round(10_000 * share) for share in (upper_share, 1 - upper_share)])
    return made


class _Scroller(QScrollArea):
    """It scrolls only up and down, so it stays wide enough for its content and its bar."""

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_NARROWEST)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Show) and self.widget():
            needed = self.widget().minimumSizeHint() + self.verticalScrollBar().sizeHint()
            self.setMinimumWidth(min(max(needed.width(), _NARROWEST), _WIDEST_NEEDED))
        return bool(super().eventFilter(watched, event))


def tabify_when_docked(dock: QWidget, on_raised: Callable[[], None] | None = None) -> None:
    """Make the dock share a tab bar with our other docks, as two do not fit a laptop's screen."""

    def tabify() -> None:
        frame, window = dock.parentWidget(), dock.window()
        if not (isinstance(frame, QDockWidget) and isinstance(window, QMainWindow)):
            return
        if on_raised:
            raised = single_shot(
                dock, lambda: None if dock.visibleRegion().isEmpty() else on_raised()
            )
            frame.visibilityChanged.connect(raised.start)
        for other in window.findChildren(QDockWidget):
            is_ours = other.widget() is not None and other.widget().property(_OURS)
            if is_ours and other is not frame and other.isVisible() and not other.isFloating():
                window.tabifyDockWidget(other, frame)
                frame.raise_()
                return

    dock.setProperty(_OURS, True)
    single_shot(dock, tabify).start()


class Pages(QWidget):
    """Tabs whose current page scrolls if it must, and whose lists fill the space below them."""

    def __init__(self, pages: Mapping[str, QWidget]) -> None:
        super().__init__()
        self._pages, self.tabs = list(pages.values()), QTabBar()
        for title in pages:
            self.tabs.addTab(title)
        for arrow in self.tabs.findChildren(QToolButton):
            arrow.setToolTip("More tabs.")
        bar = row(self.tabs)
        bar.layout().setContentsMargins(6, 0, 6, 0)
        with_lists = [page for page in self._pages if page.findChildren(QListWidget)]
        fill(self, bar, scrolling(*self._pages, growing=with_lists), spacing=2)
        self.tabs.currentChanged.connect(self._show)
        self._show(0)

    def turn_to(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self._pages.index(page))

    def _show(self, index: int) -> None:
        for number, page in enumerate(self._pages):
            page.setVisible(number == index)
