"""A fold, which keeps controls out of sight until they are asked for."""

from qtpy.QtWidgets import QPushButton, QWidget

from napari_hact.viewer.widgets.layouts import fill


class Fold(QWidget):
    def __init__(self, title: str, tip: str, content: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, content
        self.button = QPushButton()
        self.button.setToolTip(tip)
        self.button.setCheckable(True)
        self.button.setStyleSheet(
            "QPushButton { background: transparent; text-align: left; padding: 2px 0; }"
        )
        fill(self, self.button, content)
        self.button.toggled.connect(self._show)
        self._show(False)

    def _show(self, is_open: bool) -> None:
        self.button.setText(f"{'▾' if is_open else '▸'} {self._title}")
        self._content.setVisible(is_open)
