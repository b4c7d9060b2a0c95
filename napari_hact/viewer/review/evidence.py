"""The heatmaps' legends, the class that they speak for, and the most decisive places."""

from functools import partial

from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QLabel, QToolButton, QWidget

from napari_hact.analysis.findings import PLACE_UM, PLACES
from napari_hact.images.grids import RGB, Floats, pixel_size, resize
from napari_hact.viewer.catalogue import ATTENTION
from napari_hact.viewer.layouts import column, fill, row
from napari_hact.viewer.legends import heat_ramp
from napari_hact.viewer.placement import fly_to
from napari_hact.viewer.session import Session
from napari_hact.viewer.widgets import choice, text_label

_THUMBNAIL_PIXELS = 48
_CLOSE_UP_UM = 200.0


class EvidencePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._results = session, session.results
        self._places_um: list[Floats] = []
        self.classes = choice("The class that the evidence speaks for.")
        self.classes.activated.connect(
            lambda: self._results.show_evidence(self.classes.currentData())
        )
        self.thumbnails = [QToolButton() for _ in range(PLACES)]
        for index, thumbnail in enumerate(self.thumbnails):
            thumbnail.setIconSize(QSize(_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
            thumbnail.setStyleSheet("padding: 1px;")
            thumbnail.setToolTip(f"Decisive place {index + 1}. Click to go there.")
            thumbnail.clicked.connect(partial(self._fly_to, index))
        self.no_places, self.attention_legend = text_label(), text_label()
        self.attention_legend.setText(
            "Attention is yellow where the model looked most. It does not show where tumour is."
        )
        ramp = heat_ramp("From weaker to stronger evidence, within this region.")
        self._for_class = column(
            row(QLabel("For"), self.classes, QLabel(" weak"), ramp, QLabel("strong"), stretch=1),
            row(*self.thumbnails, self.no_places, stretch=PLACES),
        )
        fill(self, self._for_class, self.attention_legend)
        session.overlays.changed.connect(self._show_legend)
        self._results.changed.connect(self._show)
        self._show()
        self._show_legend()

    def _show_legend(self) -> None:
        self.attention_legend.setVisible(self._session.overlays.is_shown(ATTENTION))

    def _show(self) -> None:
        findings, name = self._results.findings, self._results.evidence_for
        region = self._session.desk.current
        self._for_class.setVisible(bool(findings and name))
        if not (findings and name and region and region.result):
            return
        self.classes.clear()
        for each, title in region.result.opinions[0].model.classes.items():
            if each in findings.evidence:
                self.classes.addItem(title, each)
        self.classes.setCurrentIndex(self.classes.findData(name))
        self._places_um = findings.decisive_places(name)
        self.no_places.setText("" if self._places_um else "No region speaks for this class.")
        for index, thumbnail in enumerate(self.thumbnails):
            thumbnail.setVisible(index < len(self._places_um))
        for thumbnail, place in zip(self.thumbnails, self._places_um, strict=False):
            thumbnail.setIcon(_icon(findings.region.around(place, PLACE_UM)))

    def _fly_to(self, index: int) -> None:
        if (findings := self._results.findings) and index < len(self._places_um):
            region = findings.region
            corners_um = self._places_um[index] + [[-_CLOSE_UP_UM / 2], [_CLOSE_UP_UM / 2]]
            corners = corners_um / pixel_size(region.size_um, region.shape) + region.origin
            fly_to(
                self._session.viewer, self._session.desk.image, corners[:, ::-1].ravel().tolist()
            )


def _icon(pixels: RGB) -> QIcon:
    side = 2 * _THUMBNAIL_PIXELS
    content = resize(pixels, (side, side)).tobytes()
    return QIcon(
        QPixmap.fromImage(QImage(content, side, side, 3 * side, QImage.Format.Format_RGB888).copy())
    )
