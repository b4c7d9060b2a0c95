"""The Evidence tab: a checkbox for each overlay, and the evidence for one class."""

from functools import partial

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QSlider, QToolButton, QWidget

from napari_hact.analysis.maps import PLACE_UM, PLACES
from napari_hact.images.grids import RGB, Floats, resize
from napari_hact.review.result import Opinion
from napari_hact.viewer.layers.drawing import EVIDENCE, PATTERNS, TOGGLES, Toggle
from napari_hact.viewer.layers.overlays import Overlays
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.placement import zoom_to_place
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.controls import button, choice, shortcut
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import heat_ramp

_THUMBNAIL_PIXELS = 48
_CLOSE_UP_UM = 200.0


class TogglePanel(QWidget):
    def __init__(self, overlays: Overlays, dock: QWidget) -> None:
        super().__init__()
        self._overlays = overlays
        self.boxes: dict[Toggle, QCheckBox] = {}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        # In the order of the number keys, where 0 is last.
        ordered = sorted(TOGGLES, key=lambda toggle: "1234567890MG".index(toggle.key[-1]))
        for toggle in ordered:
            box = self.boxes[toggle] = QCheckBox(toggle.label or toggle.name)
            box.setToolTip(f"{toggle.tip} ({toggle.key})")
            box.toggled.connect(partial(overlays.set_shown, toggle))
            shortcut(dock, toggle.key, box.click)
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setToolTip("How strongly the overlays cover the tissue.")
        self.opacity.setRange(10, 150)
        self.opacity.setValue(100)
        self.opacity.valueChanged.connect(lambda percent: overlays.set_opacity(percent / 100))
        # No model has both, so the pattern map takes the place of the evidence.
        cells = [toggle for toggle in ordered if toggle is not PATTERNS]
        for toggle, box in self.boxes.items():
            grid.addWidget(box, *divmod(cells.index(EVIDENCE if toggle is PATTERNS else toggle), 3))
        self.opacity.setMinimumWidth(40)
        opacity = row(QLabel("Opacity"), self.opacity, stretch=1)
        grid.addWidget(opacity, *divmod(len(cells), 3))
        overlays.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for toggle, box in self.boxes.items():
            box.setEnabled(self._overlays.offers(toggle))
            with QSignalBlocker(box):
                box.setChecked(self._overlays.is_shown(toggle))
        self.boxes[PATTERNS].setVisible(has_patterns := self._overlays.offers(PATTERNS))
        self.boxes[EVIDENCE].setVisible(not has_patterns)


class EvidencePanel(QWidget):
    """The class that the heatmaps speak for, their legend, and the most decisive places."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._results = session, session.results
        self._places_um: list[Floats] = []
        self.classes = choice("The class that the evidence speaks for.")
        self.classes.setPlaceholderText("Choose a class")
        self.classes.activated.connect(
            lambda: self._results.show_evidence(self.classes.currentData())
        )
        self.thumbnails = [QToolButton() for _ in range(PLACES)]
        for index, thumbnail in enumerate(self.thumbnails):
            thumbnail.setIconSize(QSize(_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
            thumbnail.setStyleSheet("padding: 1px;")
            thumbnail.setToolTip(f"Decisive place {index + 1}. Click to go there.")
            thumbnail.clicked.connect(partial(self._zoom_to, index))
        self.no_places, self.caveat = text_label(), text_label()
        ramp = heat_ramp("From weaker to stronger evidence, within this region.")
        self._for_class = column(
            row(QLabel("For"), self.classes, QLabel(" weak"), ramp, QLabel("strong"), stretch=1),
            self.caveat,
            row(*self.thumbnails, self.no_places, stretch=PLACES),
        )
        self.back = button(
            "Show this region's evidence",
            "The layers now hold what the Pipeline dock found.",
            self._results.redraw,
        )
        fill(self, self.back, self._for_class)
        self._results.changed.connect(self._show)
        session.state.changed.connect(self._show_back_button)
        self._show()

    def _show_back_button(self) -> None:
        self.back.setVisible(self._results.is_displaced)

    def _show(self) -> None:
        maps, name = self._results.maps, self._results.evidence_for
        roi = self._session.state.current
        self._show_back_button()
        self.classes.clear()
        self._for_class.setVisible(bool(maps and maps.evidence))
        if not (maps and maps.evidence and roi and roi.result):
            return
        opinion = roi.result.opinions[0]
        for each, title in opinion.model.classes.items():
            if each in maps.evidence:
                self.classes.addItem(title, each)
        self.classes.setCurrentIndex(self.classes.findData(name) if name else -1)
        show_text(self.caveat, _caveat(opinion, name))
        self._places_um = maps.decisive_places(name) if name else []
        is_bare = name and not self._places_um
        self.no_places.setText("No superpixel speaks for this class." if is_bare else "")
        for index, thumbnail in enumerate(self.thumbnails):
            thumbnail.setVisible(index < len(self._places_um))
        for thumbnail, place in zip(self.thumbnails, self._places_um, strict=False):
            thumbnail.setIcon(_icon(maps.region.around(place, PLACE_UM)))

    def _zoom_to(self, index: int) -> None:
        if (maps := self._results.maps) and index < len(self._places_um):
            session, place = self._session, self._places_um[index]
            zoom_to_place(session.viewer, session.state.image, maps.region, place, _CLOSE_UP_UM)


def _caveat(opinion: Opinion, name: str | None) -> str:
    if name is None:
        return "Choose a class to see what would speak for it."
    if opinion.says.classes == (name,):
        return ""
    if name in opinion.says.classes:
        return "For one of the classes that the model cannot tell apart."
    return "What would speak for this class. It is not the model's answer."


def _icon(pixels: RGB) -> QIcon:
    size = 2 * _THUMBNAIL_PIXELS
    content = resize(pixels, (size, size)).tobytes()
    image = QImage(content, size, size, 3 * size, QImage.Format.Format_RGB888)
    return QIcon(QPixmap.fromImage(image.copy()))
