"""The list of a scan's lesions and other places to look at, each with a thumbnail."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import shapely
from qtpy.QtCore import QEvent, QSignalBlocker, QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from napari_hact.images.grids import RGB
from napari_hact.images.picture import Box, Picture
from napari_hact.review.colouring import NO_CLASS, colour_of
from napari_hact.review.slide_map import Finding, SlideMap
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.slide.minimap import as_qimage
from napari_hact.viewer.text import plain_tip
from napari_hact.viewer.widgets.controls import button
from napari_hact.viewer.worker import FILES, Runner

_THUMBNAIL, _STRIPE, _ROW = 38, 6, 40


class FindingList(QListWidget):
    region_asked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.findings: list[Finding] = []
        self.runner = Runner(self, FILES)
        self._colours: list[str] = []
        self._picture: Picture | None = None
        self._thumbnails: dict[Box, QPixmap] = {}
        self._pointed = -1
        self.setToolTip("The places to look at first. Click one to go there.")
        self.setIconSize(QSize(_STRIPE + _THUMBNAIL, _THUMBNAIL))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(2 * _ROW + 4)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setStyleSheet(
            f"QListWidget::item {{ height: {_ROW}px; padding: 0; }}"
            "QListWidget::item:selected { background: #12405e; color: white; }"
            "QPushButton { padding: 1px 6px; background: #0072b2; color: white; }"
        )
        # One button goes to whichever line is pointed at, or else to the chosen one.
        self.add = button("Make it a region", "Add this place to the regions.", self._ask)
        self.add.setParent(self.viewport())
        self.setMouseTracking(True)
        self.entered.connect(lambda index: self._point_at(index.row()))
        self.currentRowChanged.connect(self._point_at)
        self.verticalScrollBar().valueChanged.connect(self._place_button)

    def sizeHint(self) -> QSize:
        """It asks for no more than its least, or the dock would scroll to make room."""
        return self.minimumSize()

    def show_findings(self, slide: SlideMap, picture: Picture) -> None:
        """The chosen place stays chosen as a running scan reorders the list."""
        is_same = picture.pixels is (self._picture and self._picture.pixels)
        chosen = self.findings[self.currentRow()] if is_same and self.currentRow() >= 0 else None
        self.findings, self._picture, model = slide.findings(), picture, slide.scan.model
        self._colours = [
            colour_of(f.answer, model) if f.answer else NO_CLASS for f in self.findings
        ]
        boxes = [_around(each) for each in self.findings]
        known = self._thumbnails if is_same else {}
        self._thumbnails = {box: known[box] for box in boxes if box in known}
        scrolled = self.verticalScrollBar().value() * is_same
        with QSignalBlocker(self):
            self.clear()
            for index, each in enumerate(self.findings):
                item = QListWidgetItem(self._icon(index), f"{each.caption}\n{each.wording}")
                item.setToolTip(plain_tip(each.note))
                self.addItem(item)
            self.setCurrentRow(self._like(chosen))
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)
        self._point_at(self._pointed if self.underMouse() else self.currentRow())
        missing = [box for box in boxes if box not in self._thumbnails]
        self.runner.start(partial(_thumbnails, picture, missing), self._add_thumbnail)

    def leaveEvent(self, _: QEvent) -> None:
        self._point_at(self.currentRow())

    def resizeEvent(self, event: QEvent) -> None:
        super().resizeEvent(event)
        self._place_button()

    def _like(self, chosen: Finding | None) -> int:
        if chosen is None or not self.findings:
            return -1
        shared = [(each.outline & chosen.outline).area for each in self.findings]
        return int(np.argmax(shared)) if max(shared) > chosen.outline.area / 3 else -1

    def _point_at(self, index: int) -> None:
        self._pointed = index if 0 <= index < self.count() else 0
        self._place_button()

    def _place_button(self) -> None:
        self.add.setVisible(self.count() > 0)
        if item := self.item(self._pointed):
            self.add.adjustSize()
            left = self.viewport().width() - self.add.width() - 2
            self.add.move(left, self.visualItemRect(item).top() + 2)

    def _ask(self) -> None:
        self.setCurrentRow(self._pointed)
        self.region_asked.emit(self.findings[self._pointed])

    def _add_thumbnail(self, made: tuple[Box, RGB]) -> None:
        self._thumbnails[made[0]] = QPixmap.fromImage(as_qimage(made[1]))
        for index, each in enumerate(self.findings):
            if _around(each) == made[0]:
                self.item(index).setIcon(self._icon(index))

    def _icon(self, index: int) -> QIcon:
        """With a stripe in the colour of its answer."""
        pixmap = QPixmap(2 * self.iconSize())
        pixmap.fill(QColor("white"))
        painter = QPainter(pixmap)
        painter.fillRect(0, 0, 2 * _STRIPE, pixmap.height(), QColor(self._colours[index]))
        if tissue := self._thumbnails.get(_around(self.findings[index])):
            painter.drawPixmap(2 * _STRIPE, 0, 2 * _THUMBNAIL, 2 * _THUMBNAIL, tissue)
        painter.end()
        icon = QIcon(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)
        return icon


def _around(finding: Finding) -> Box:
    """A square on it. Of a long lesion, that is a part."""
    left, top, right, bottom = finding.outline.bounds
    middle, half = (
        finding.outline.representative_point(),
        max(min(right - left, bottom - top) / 2, 1),
    )
    return Box(*map(round, middle.buffer(half, cap_style="square").bounds))


def _thumbnails(picture: Picture, boxes: Sequence[Box], _: Progress) -> Iterator[tuple[Box, RGB]]:
    for box in boxes:
        extent = picture.extent(1.0, shapely.box(*box))
        yield box, extent.glance(max(box.shape) / (2 * _THUMBNAIL)).pixels
