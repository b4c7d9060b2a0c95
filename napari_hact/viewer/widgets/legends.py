"""Keys to the colours of classes and heatmaps."""

import html
from collections.abc import Mapping

from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QLabel

from napari_hact.review.colouring import HEAT, Ramp

_DARK = 80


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
        f"{_square(colour)}&nbsp;{html.escape(name).replace(' ', '&nbsp;')}"
        for name, colour in colours.items()
    )


def _square(colour: str) -> str:
    """A dark one is set on grey, as it would vanish in napari's dark theme."""
    ground = "; background: #c8ccd0" if QColor(colour).lightness() < _DARK else ""
    return f"<span style='color: {colour}{ground}'>■</span>"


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
