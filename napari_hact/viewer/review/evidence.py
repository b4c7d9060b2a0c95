"""The heatmaps' legends, the class that they speak for, and the most decisive places."""

from functools import partial

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QLabel, QToolButton, QVBoxLayout, QWidget

from napari_hact.images.grids import Floats, pixel_size, resize
from napari_hact.images.region import Region
from napari_hact.viewer.catalogue import ATTENTION, EVIDENCE, HEAT, NUCLEAR_EVIDENCE
from napari_hact.viewer.placement import micrometres_to_image, to_world, transformed
from napari_hact.viewer.review.jobs import Answer, evidence_drawings
from napari_hact.viewer.session import Session
from napari_hact.viewer.widgets import choice, row, text_label

_PLACES = 6
_THUMBNAIL_UM = 80.0
_THUMBNAIL_PIXELS = 48
_CLOSE_UP_UM = 220.0


class EvidencePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown: tuple[Image, Answer] | None = None
        self._places_um: list[Floats] = []
        self.classes = choice("The class that the evidence speaks for.")
        self.classes.activated.connect(self._redraw)
        self.thumbnails = [QToolButton() for _ in range(_PLACES)]
        for index, thumbnail in enumerate(self.thumbnails):
            thumbnail.setIconSize(QSize(_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
            thumbnail.setStyleSheet("padding: 1px;")
            thumbnail.setToolTip(f"Decisive place {index + 1}. Click to go there.")
            thumbnail.clicked.connect(partial(self._fly_to, index))
        self.evidence_legend = _legend("Weaker", "Stronger, within this region")
        self.no_places = text_label()
        self.attention_legend = text_label()
        self.attention_legend.setText(
            "Attention is yellow where MS-RGCN looked most. It does not show where tumour is."
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.attention_legend)
        layout.addWidget(row(QLabel("Evidence for"), self.classes, stretch=1))
        layout.addWidget(self.evidence_legend)
        layout.addWidget(row(*self.thumbnails, self.no_places, stretch=_PLACES))
        session.overlays.changed.connect(self._show_legends)
        self.clear()

    def clear(self) -> None:
        self._shown = None
        self.hide()

    def show_answer(self, image: Image, answer: Answer) -> None:
        self._shown = image, answer
        self.classes.clear()
        for name, title in answer.analysis.card.classes.items():
            self.classes.addItem(title, name)
        self.classes.setCurrentIndex(self.classes.findData(answer.analysis.prediction))
        self._show_places(answer)
        self.show()

    def _show_legends(self) -> None:
        is_shown = self._session.overlays.is_shown
        self.evidence_legend.setVisible(is_shown(EVIDENCE) or is_shown(NUCLEAR_EVIDENCE))
        self.attention_legend.setVisible(is_shown(ATTENTION))

    def _redraw(self) -> None:
        if self._shown:
            image, answer = self._shown
            drawings = evidence_drawings(answer.region, answer.analysis, self.classes.currentData())
            self._session.overlays.draw(image, drawings)
            self._show_places(answer)

    def _show_places(self, answer: Answer) -> None:
        name = self.classes.currentData()
        self._places_um = answer.analysis.decisive_places(name, _PLACES, _THUMBNAIL_UM)
        self.no_places.setText("" if self._places_um else "No region speaks for this class.")
        for index, thumbnail in enumerate(self.thumbnails):
            thumbnail.setVisible(index < len(self._places_um))
        for thumbnail, place in zip(self.thumbnails, self._places_um, strict=False):
            thumbnail.setIcon(_thumbnail(answer.region, place))

    def _fly_to(self, index: int) -> None:
        if self._shown and index < len(self._places_um):
            image, answer = self._shown
            matrix = to_world(image) @ micrometres_to_image(answer.region)
            viewer = self._session.viewer
            viewer.scene.camera.center = tuple(transformed(matrix, self._places_um[index]))
            viewer.scene.camera.zoom = 600 / (_CLOSE_UP_UM * np.linalg.norm(matrix[:2, 0]))


def _thumbnail(region: Region, centre_um: Floats) -> QIcon:
    step = pixel_size(region.size_um, region.shape)
    size = np.minimum(np.ceil(_THUMBNAIL_UM / step), region.shape).astype(int)
    top, left = (centre_um / step - size / 2).clip(0, region.shape - size).astype(int)
    side = 2 * _THUMBNAIL_PIXELS
    pixels = resize(region.pixels[top : top + size[0], left : left + size[1]], (side, side))
    picture = QImage(pixels.tobytes(), side, side, 3 * side, QImage.Format.Format_RGB888).copy()
    return QIcon(QPixmap.fromImage(picture))


def _legend(low: str, high: str) -> QWidget:
    stops = ", ".join(
        f"stop: {index / (len(HEAT) - 1)} rgba{tuple(round(255 * value) for value in colour)}"
        for index, colour in enumerate(HEAT)
    )
    ramp = QLabel()
    ramp.setFixedHeight(10)
    ramp.setStyleSheet(f"background: qlineargradient(x1: 0, y1: 0, x2: 1, y2: 0, {stops});")
    return row(QLabel(low), ramp, QLabel(high), stretch=1)
