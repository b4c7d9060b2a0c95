"""Keys to the colours of classes and heatmaps."""

import html
from collections.abc import Mapping

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QLabel

from napari_hact.entities.segmentation import Types
from napari_hact.review.colouring import HEAT, type_colours


def swatch(colour: str) -> QIcon:
    square = QPixmap(10, 10)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


def colour_key(colours: Mapping[str, str]) -> str:
    """Return HTML with a coloured square before each name."""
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


class TypeKey(QLabel):
    """The colour and the count of each type of nucleus."""

    def __init__(self) -> None:
        super().__init__()
        self.setWordWrap(True)
        self.hide()

    def show_types(self, types: Types | None) -> None:
        names = [] if types is None else types.names.tolist()
        key = {f"{name} {names.count(name):,}": c for name, c in type_colours(types).items()}
        self.setText(colour_key(key))
        self.setVisible(bool(key))
