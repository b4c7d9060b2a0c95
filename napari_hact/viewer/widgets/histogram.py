"""A histogram small enough to stand beside a few lines of text."""

from collections.abc import Sequence

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

_AXIS_PIXELS = 12


class Histogram(QWidget):
    """Its bins are equally wide, and the last takes all larger values too."""

    def __init__(self, edges: Sequence[float], unit: str, colour: str) -> None:
        super().__init__()
        self.counts: list[int] = []
        self._ticks = f"{edges[0]:g}", f"{(edges[0] + edges[-1]) / 2:g} {unit}", f"{edges[-1]:g}+"
        self._colour = QColor(colour)
        self.setFixedSize(120, 40)

    def show_counts(self, counts: Sequence[int]) -> None:
        self.counts = list(counts)
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        if not any(self.counts):
            return
        painter, font = QPainter(self), self.font()
        step, floor = self.width() / len(self.counts), self.height() - _AXIS_PIXELS
        for index, count in enumerate(self.counts):
            height = max(floor * count / max(self.counts), bool(count))
            painter.fillRect(QRectF(index * step, floor - height, step - 1, height), self._colour)
        font.setPixelSize(_AXIS_PIXELS - 2)
        painter.setFont(font)
        painter.drawLine(0, floor, self.width(), floor)
        axis, align = QRectF(0, floor, self.width(), _AXIS_PIXELS), Qt.AlignmentFlag
        sides = align.AlignLeft, align.AlignHCenter, align.AlignRight
        for tick, side in zip(self._ticks, sides, strict=True):
            painter.drawText(axis, side, tick)
