"""Keys to the colours of classes and heatmaps."""

import html
from collections.abc import Mapping

from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QLabel

from napari_hact.review.colouring import HEAT, Ramp


def swatch(colour: str) -> QIcon:
    """A white rim keeps any colour apart from the row behind it."""
    square = QPixmap(12, 12)
    square.fill(QColor("white"))
    painter = QPainter(square)
    painter.fillRect(1, 1, 10, 10, QColor(colour))
    painter.end()
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


def colour_key(colours: Mapping[str, str]) -> str:
    """Return HTML with a coloured square before each name."""
    return " ".join(
        f"<span style='color: {colour}'>■</span>&nbsp;{html.escape(name).replace(' ', '&nbsp;')}"
        for name, colour in colours.items()
    )


def heat_ramp(tip: str, colours: Ramp = HEAT) -> QLabel:
    stops = ", ".join(
        f"stop: {index / (len(colours) - 1)} rgba{tuple(round(255 * value) for value in colour)}"
        for index, colour in enumerate(colours)
    )
    ramp = QLabel()
    ramp.setToolTip(tip)
    ramp.setFixedSize(70, 10)
    ramp.setStyleSheet(
        f"QLabel {{ background: qlineargradient(x1: 0, y1: 0, x2: 1, y2: 0, {stops}); }}"
    )
    return ramp
