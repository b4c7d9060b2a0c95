"""A small picture of the whole slide that shows where you are and where you have looked."""

from collections.abc import Iterable

import cv2
import numpy as np
import shapely
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget
from shapely.geometry.base import BaseGeometry

from napari_hact.images.grids import RGB, Floats, Shape, resize

SURVEYED, EXAMINED = 4, 10
"""The magnifications from which a place counts as half and as fully looked at."""

_WIDTH, _HEIGHT = 240, 150
_BRIGHTNESS = 0.64, 0.84, 1.0
_TRAIL_SIDE = 512
_HERE = "#0050ff"
_SMALLEST_MARK = 6


class Trail:
    """How closely each place of one slide has been looked at: 0, 1 or 2."""

    def __init__(self, shape: Shape) -> None:
        size = np.ceil(np.multiply(shape, _TRAIL_SIDE / max(shape))).astype(int)
        self.levels = np.zeros(size, np.uint8)
        self._scale = (size / shape)[::-1]

    def add(self, corners: Floats, magnification: float) -> None:
        """`corners` are those of the view, in the slide's (x, y) pixels."""
        if level := sum(round(magnification, 1) >= each for each in (SURVEYED, EXAMINED)):
            ring = (corners * self._scale - 0.5).round().clip(-1e6, 1e6).astype(np.int32)
            seen = cv2.fillConvexPoly(np.zeros_like(self.levels), ring, (level,))
            self.levels = np.maximum(self.levels, seen)


class Minimap(QWidget):
    """All its coordinates are the slide's (x, y) pixels."""

    pointed_at = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip(
            f"Click or drag to go there. What you have seen at {SURVEYED}x is lighter, "
            f"and at {EXAMINED}x or more, lightest."
        )
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._scale = 1.0
        self._overview: RGB = np.zeros((1, 1, 3), np.uint8)
        self._picture = QImage()
        self._view: Floats = np.zeros((4, 2))
        self._outlines: list[tuple[QPolygonF, str]] = []

    def show_slide(self, overview: RGB, shape: Shape) -> None:
        self._scale = min(_HEIGHT / shape[0], _WIDTH / shape[1])
        height, width = (max(1, round(each * self._scale)) for each in shape)
        self.setFixedSize(width, height)
        self._overview = resize(overview, (2 * height, 2 * width))

    def show_trail(self, trail: Trail) -> None:
        brightness = np.array(_BRIGHTNESS, np.float32)[trail.levels]
        brightness = resize(brightness, (self._overview.shape[0], self._overview.shape[1]))
        self._picture = as_qimage((self._overview * brightness[..., None]).astype(np.uint8))
        self.update()

    def show_view(self, corners: Floats) -> None:
        self._view = corners
        self.update()

    def show_outlines(self, outlines: Iterable[tuple[BaseGeometry, str]]) -> None:
        self._outlines = [
            (self._polygon(shapely.get_coordinates(ring.simplify(0.5 / self._scale))), colour)
            for outline, colour in outlines
            for ring in shapely.get_rings(shapely.get_parts(outline))
        ]
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(QRectF(self.rect()), self._picture)
        for polygon, colour in self._outlines:
            painter.setPen(QPen(QColor(colour), 1.2))
            painter.drawPolygon(polygon)
        view = self._polygon(self._view)
        painter.setPen(QPen(QColor(_HERE), 1.6))
        painter.drawPolygon(view)
        # At high power the frame is a mere dot.
        if (box := view.boundingRect()).width() < 2 * _SMALLEST_MARK:
            painter.setPen(QPen(QColor(_HERE), 0.6))
            x, y = box.center().x(), box.center().y()
            painter.drawLine(QPointF(0, y), QPointF(self.width(), y))
            painter.drawLine(QPointF(x, 0), QPointF(x, self.height()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        x, y = np.clip((event.pos().x(), event.pos().y()), 0, (self.width(), self.height()))
        self.pointed_at.emit(x / self._scale, y / self._scale)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() != Qt.MouseButton.NoButton:
            self.mousePressEvent(event)

    def _polygon(self, corners: Floats) -> QPolygonF:
        return QPolygonF([QPointF(*each) for each in (corners * self._scale).clip(-1e5, 1e5)])


def as_qimage(pixels: RGB) -> QImage:
    height, width, _ = pixels.shape
    content = pixels.tobytes()
    return QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
