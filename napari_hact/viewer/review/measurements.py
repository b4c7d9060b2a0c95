"""The Measure tab: what was counted and measured in the chosen region, and the ruler."""

from collections.abc import Callable, Mapping

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_hact.analysis.measurements import MEASURES, SIZE_BINS_UM2, size_histogram
from napari_hact.review.colouring import PATTERN_COLOURS, TISSUE_COLOURS, TYPE_COLOURS
from napari_hact.review.result import Result
from napari_hact.spec.architectures import PATTERNS
from napari_hact.spec.preprocessing import NUCLEUS_TYPES, TISSUE_CLASSES
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import button, tool_button
from napari_hact.viewer.widgets.histogram import Histogram
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import colour_key

_HEADING, _VALUE = "color: gray;", "font-weight: bold;"
_QUARTILES = "epithelial_area_q1_um2", "epithelial_area_q3_um2"
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class MeasurementPanel(QWidget):
    def __init__(self, session: Session, ruler: QWidget) -> None:
        super().__init__()
        self._state, self._results = session.state, session.results
        self.values = {name: text_label(_VALUE, wraps=False) for name in MEASURES}
        self.note = text_label()
        self.histogram = Histogram(SIZE_BINS_UM2, "µm²", TYPE_COLOURS["epithelial"])
        for name, label in self.values.items():
            label.setToolTip(MEASURES[name].title)
            label.setAlignment(_RIGHT)
        self._parts: dict[QWidget, str] = {}
        """Each is shown only if the result has this measure."""
        size = self._line("Area", "area_mm2", " Longest diameter", "longest_diameter_mm")
        tables = row(
            self._tissue_table(), self._pattern_table(), QWidget(), self._nuclei_table(), stretch=2
        )
        lines = [
            self._line(MEASURES[name].title, name)
            for name in ("epithelial_cell_share", "lymphocytes_per_mm2_stroma")
        ]
        lesion = self._line("Suspected lesion", "lesion_mm2", " Extent", "lesion_extent_mm")
        tumour = self._line("Suspected tumour", "tumour_share", " of the tissue")
        length = self._line("Its length", "tumour_length_mm", " of", "tissue_length_mm")
        sizes = self._line("Median epithelial nucleus", "epithelial_area_median_um2")
        self._parts[self.histogram] = "epithelial_area_median_um2"
        head = row(column(self.note, size, lesion, tumour, length, spacing=1), ruler)
        fill(self, head, tables, row(column(*lines, sizes, spacing=1), self.histogram), spacing=1)
        self._state.changed.connect(self._show)
        self._results.changed.connect(self._show)
        self._show()

    def _line(self, *parts: str) -> QWidget:
        """Lay out words and measures in a row."""
        labels = [self.values.get(each) or text_label(text=each, wraps=False) for each in parts]
        made = row(*labels, QWidget(), stretch=len(labels))
        made.layout().setSpacing(1)
        self._parts[made] = next(each for each in parts if each in MEASURES)
        return made

    def _tissue_table(self) -> QWidget:
        rows = {
            colour_key({title: TISSUE_COLOURS[name]}): (f"{name}_share",)
            for name, title in TISSUE_CLASSES.items()
        }
        return self._table(("Tissue", "Share"), rows)

    def _pattern_table(self) -> QWidget:
        rows = {
            colour_key({title: PATTERN_COLOURS[title]}): (f"pattern_{name}_share",)
            for name, title in list(PATTERNS.items())[1:]
        }
        return self._table(("Tumour", "Share"), rows)

    def _nuclei_table(self) -> QWidget:
        rows = {
            colour_key({name.capitalize(): TYPE_COLOURS[name]}): (f"n_{name}", f"{name}_per_mm2")
            for name in NUCLEUS_TYPES
        }
        return self._table(("Nuclei", "Count", "per mm²"), rows)

    def _table(self, headings: tuple[str, ...], rows: Mapping[str, tuple[str, ...]]) -> QWidget:
        made = QWidget()
        grid = QGridLayout(made)
        grid.setContentsMargins(0, 3, 0, 3)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(6)
        for index, heading in enumerate(headings):
            grid.addWidget(label := text_label(_HEADING, text=heading, wraps=False), 0, index)
            if index:
                label.setAlignment(_RIGHT)
        for line, (key, names) in enumerate(rows.items(), start=1):
            grid.addWidget(QLabel(key), line, 0)
            for index, name in enumerate(names, start=1):
                grid.addWidget(self.values[name], line, index)
        grid.setRowStretch(len(rows) + 1, 1)
        self._parts[made] = names[0]
        return made

    def _show(self) -> None:
        roi = self._state.current
        result = self._state.review.fresh_result(roi) if roi else None
        found = result.measurements if result else {}
        note = _note(result, has_result=bool(roi and roi.result))
        show_text(self.note, "Hidden until you commit." if self._state.is_model_hidden else note)
        for name, label in self.values.items():
            label.setText(_text(name, found[name]) if name in found else "")
        for part, name in self._parts.items():
            part.setVisible(name in found)
        quartiles = (
            f"{MEASURES[name].title}: {_text(name, found[name])}"
            for name in _QUARTILES
            if name in found
        )
        self.histogram.setToolTip(
            "\n".join(["How many epithelial nuclei have each area.", *quartiles])
        )
        maps = self._results.maps if found and self._results.is_measured else None
        nuclei = maps.nuclei if maps else None
        self.histogram.show_counts([] if nuclei is None else size_histogram(nuclei).tolist())


class RulerTools(QWidget):
    def __init__(
        self, session: Session, picker: ImagePicker, show_error: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._session, self._ruler, self._picker = session, session.ruler, picker
        self.ruler = tool_button("Ruler", "Drag a line on the image to read its length.", self._use)
        self.clear = button("Clear", "Remove the ruler's lines.", self._ruler.clear)
        self._show_error = show_error
        fill(self, row(self.ruler, self.clear))
        self._ruler.changed.connect(self._show)
        self._show()

    def _use(self, is_wanted: bool) -> None:
        self._session.put_tools_down()
        with showing_errors(self._show_error):
            if is_wanted:
                self._picker.whole_extent()
                self._ruler.start()
        self.ruler.setChecked(self._ruler.is_in_hand)

    def _show(self) -> None:
        self.ruler.setChecked(self._ruler.is_in_hand)
        self.clear.setEnabled(bool(self._ruler.lines))


def _text(name: str, value: float) -> str:
    """Leave out a unit that the column's heading gives."""
    measure = MEASURES[name]
    return (measure._replace(unit="") if name.endswith("_per_mm2") else measure).text(value)


def _note(result: Result | None, *, has_result: bool) -> str:
    if result is None:
        return "Out of date. Press Classify." if has_result else "Classify a region to measure it."
    if not result.opinions[0].prediction:
        return "A region that was not classified is not measured."
    if not result.measurements:
        return "This result has no measurements. Classify again to get them."
    if not result.opinions[0].is_meaningful:
        return "The tissue is unfamiliar, so its types and classes may be wrong."
    return ""
