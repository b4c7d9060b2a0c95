"""Keys to the colours of classes and heatmaps."""

import html
from collections.abc import Mapping

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QLabel,
)

from napari_hact.analysis.colouring import HEAT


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
