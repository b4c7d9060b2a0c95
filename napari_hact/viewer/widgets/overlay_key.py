"""The legend of the overlays that are on screen."""

from qtpy.QtWidgets import QLabel, QWidget

from napari_hact.analysis.measurements import SUSPECTED
from napari_hact.review.colouring import LESION_HEAT, PATTERN_COLOURS, TISSUE_COLOURS, type_colours
from napari_hact.spec.preprocessing import TISSUE_CLASSES
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.overlays import Overlays
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.widgets.legends import colour_key, heat_ramp

_BY_TYPE = drawing.NUCLEI, drawing.CELL_GRAPH
_BY_CLASS = drawing.SUPERPIXELS, drawing.TISSUE_GRAPH, drawing.ASSIGNMENT
_ATTENTION = "Yellow is where the model looked, not where tumour is."
_LESION = f"Suspicion of carcinoma, ringed from {SUSPECTED:.0%}."
_SCALES = "The tile under the pointer: "


class OverlayKey(QWidget):
    """A line for each kind of colour that the shown layers use, apart from the evidence."""

    def __init__(self, overlays: Overlays) -> None:
        super().__init__()
        self._overlays = overlays
        self._keyed: object = None
        self.types, self.classes, self.scales = QLabel(), QLabel(), QLabel()
        for label in (self.types, self.classes, self.scales):
            label.setWordWrap(True)
        self.scales.setText(_SCALES + colour_key(drawing.SCALE_COLOURS))
        ramp = heat_ramp("From no suspicion of carcinoma to the strongest.", LESION_HEAT)
        self.lesion = row(ramp, text_label(text=_LESION), stretch=1)
        self.attention = text_label(text=_ATTENTION)
        self.patterns = QLabel(f"{colour_key(PATTERN_COLOURS)} &nbsp;Benign is clear.")
        lines = self.types, self.classes, self.patterns, self.lesion, self.attention, self.scales
        fill(self, *lines, spacing=1)
        overlays.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        subject = self._overlays.subject
        maps = subject.maps if subject else None
        shown = {each for each in drawing.TOGGLES if self._overlays.is_shown(each)}
        if (maps, shown) == self._keyed:
            return
        self._keyed = maps, shown
        nuclei = maps.nuclei if maps and shown.intersection(_BY_TYPE) else None
        types = type_colours(None if nuclei is None else nuclei.types)
        key = {name.capitalize(): colour for name, colour in types.items()}
        show_text(self.types, f"Nuclei: {colour_key(key)}" if key else "")
        has_classes = maps and maps.tissue_classes and shown.intersection(_BY_CLASS)
        key = {title: TISSUE_COLOURS[name] for name, title in TISSUE_CLASSES.items()}
        show_text(self.classes, colour_key(key) if has_classes else "")
        self.patterns.setVisible(drawing.PATTERNS in shown)
        self.lesion.setVisible(drawing.LESION in shown)
        self.attention.setVisible(drawing.ATTENTION in shown)
        self.scales.setVisible(drawing.MULTISCALE_GRAPH in shown)
