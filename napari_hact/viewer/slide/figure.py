"""The view as a figure: the canvas with its tags, above a scale bar and a legend."""

from functools import reduce
from math import floor, log10
from pathlib import Path

import numpy as np
from PIL import ImageQt
from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QImage, QPainter
from qtpy.QtWidgets import QLabel, QWidget

from napari_hact.images.grids import Floats, Shape
from napari_hact.review.scan_colours import LESION_OUTLINE, SUSPICION, map_key
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import replacing
from napari_hact.viewer.layers.drawing import EVIDENCE, NUCLEAR_EVIDENCE
from napari_hact.viewer.session import Session
from napari_hact.viewer.slide.minimap import as_qimage
from napari_hact.viewer.state.placement import canvas_widget, screen_pixel, to_canvas, transformed
from napari_hact.viewer.text import text_label
from napari_hact.viewer.widgets.layouts import column, row
from napari_hact.viewer.widgets.legends import colour_key, heat_ramp
from napari_hact.viewer.widgets.overlay_key import OverlayKey

_SCALE = 2
"""The figure's pixels to one of the screen's."""
_LONGEST_BAR, _NARROWEST = 0.25, 360
_STYLE = "QWidget { background: white; color: black; font-size: 12px; }"


def write_view(session: Session, path: Path) -> None:
    figure = ImageQt.fromqimage(draw_view(session)).convert("RGB")
    with replacing(path) as draft:
        figure.save(draft, "PNG")


def draw_view(session: Session) -> QImage:
    viewer, image = session.viewer, session.state.image
    pixel_size = session.state.review.pixel_size
    if pixel_size is None:
        raise InputError("Give the pixel size first, which the scale bar needs.")
    if (matrix := to_canvas(viewer, image)) is None:
        raise InputError("A figure needs the plain 2D view, without the grid.")
    canvas = canvas_widget(viewer)
    tags = [each for each in canvas.children() if isinstance(each, QLabel) and not each.isHidden()]
    frame = _on_canvas(matrix, session.state.review.slide.shape) & canvas.rect()
    if frame.isEmpty():
        raise InputError("The image is out of view.")
    frame = reduce(QRect.united, (each.geometry() for each in tags), frame) & canvas.rect()
    width = max(frame.width(), _NARROWEST)
    footer = column(
        _scale_bar(pixel_size[0] * screen_pixel(viewer, image), width), *_legend(session)
    )
    footer.layout().setContentsMargins(8, 6, 8, 6)
    footer.setStyleSheet(_STYLE)
    footer.ensurePolished()
    footer.setFixedSize(width, max(footer.heightForWidth(width), footer.minimumSizeHint().height()))

    size = _SCALE * width, _SCALE * (frame.height() + footer.height())
    figure, view = QImage(*size, QImage.Format.Format_RGB32), _canvas(session)
    figure.fill(Qt.GlobalColor.white)
    with QPainter(figure) as painter:
        painter.scale(_SCALE, _SCALE)
        footer.render(painter, QPoint(0, frame.height()))
        painter.translate(-frame.topLeft())
        painter.setClipRect(frame)
        painter.drawImage(canvas.rect(), view)
        for tag in tags:
            tag.render(painter, tag.pos())
    return figure


def _on_canvas(matrix: Floats, shape: Shape) -> QRect:
    """Where the image lies, so that the black around it is left out."""
    corners = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * shape - 0.5
    corners = transformed(matrix, corners).clip(-1e6, 1e6)[:, ::-1]
    low, high = np.ceil(corners.min(axis=0)), np.floor(corners.max(axis=0))
    return QRect(*map(int, (*low, *(high - low))))


def _canvas(session: Session) -> QImage:
    """Without napari's scale bar, which would be a second one."""
    viewer = session.viewer
    own_bar = viewer.canvas.overlays.scale_bar
    was_visible, own_bar.visible = own_bar.visible, False
    try:
        scale = max(1, _SCALE / canvas_widget(viewer).devicePixelRatioF())
        return as_qimage(viewer.screenshot(scale=scale, flash=False)[..., :3])
    finally:
        own_bar.visible = was_visible


def _scale_bar(um_per_pixel: float, width: int) -> QWidget:
    longest = _LONGEST_BAR * width * um_per_pixel
    decade = 10.0 ** floor(log10(longest))
    length_um = max(each * decade for each in (1, 2, 5) if each * decade <= longest * 1.001)
    bar = text_label("background: black;")
    bar.setFixedSize(round(length_um / um_per_pixel), 5)
    text = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    notice = text_label("color: gray;", text="For research use only", wraps=False)
    notice.setAlignment(Qt.AlignmentFlag.AlignRight)
    return row(bar, text_label(text=text, wraps=False), notice, stretch=2)


def _legend(session: Session) -> list[QWidget]:
    """Of what is on show. The regions' tags speak for themselves."""
    lines: list[QWidget] = []
    scan, overlays = session.scan, session.overlays
    slide, name = scan.slide, scan.map_name
    is_washed = scan.layer is not None and scan.layer.visible and scan.layer.opacity > 0
    key = map_key(slide.scan, name) if slide and name and is_washed else {}
    key |= {"Outline of a suspected lesion": LESION_OUTLINE} if scan.shown_lesions else {}
    if key:
        lines.append(label := QLabel(colour_key(key)))
        label.setWordWrap(True)
    if is_washed and name == SUSPICION:
        lines.append(_ramp("Suspicion, from low to high."))
    roi, subject = session.state.current, overlays.subject
    if (
        subject
        and subject.evidence_for
        and any(map(overlays.is_shown, (EVIDENCE, NUCLEAR_EVIDENCE)))
    ):
        titles = roi.result.opinions[0].model.classes if roi and roi.result else {}
        title = titles.get(subject.evidence_for, subject.evidence_for)
        lines.append(_ramp(f"Evidence for {title}, from weak to strong."))
    return [*lines, OverlayKey(overlays)]


def _ramp(text: str) -> QWidget:
    return row(heat_ramp(""), text_label(text=text), stretch=1)
