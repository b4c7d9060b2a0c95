"""Handing the user napari's paint tools on the nuclei or the tissue regions."""

from functools import partial

from qtpy.QtWidgets import QLabel, QWidget

from napari_hact.analysis.corrections import Correctable
from napari_hact.viewer.layouts import fill, row
from napari_hact.viewer.result_layers import CORRECTABLE
from napari_hact.viewer.session import Session
from napari_hact.viewer.widgets import button, confirmed, menu_button

_BRUSH_UM = {"nuclei": 7, "regions": 25}


class CorrectionTools(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._desk = session, session.desk
        self.menus = {
            "nuclei": menu_button(
                "Nuclei",
                "Repaint nuclei, and then classify again.",
                {
                    "Paint new ones": partial(self.begin, "nuclei", "paint"),
                    "Click to delete": partial(self.begin, "nuclei", "fill", erases=True),
                    "Erase, to trim or split": partial(self.begin, "nuclei", "erase"),
                },
            ),
            "regions": menu_button(
                "Tissue regions",
                "Repaint tissue regions, and then classify again.",
                {
                    "Paint new ones": partial(self.begin, "regions", "paint"),
                    "Click to merge": partial(self.begin, "regions", "fill"),
                    "Click to leave out": partial(self.begin, "regions", "fill", erases=True),
                },
            ),
        }
        self.reset = button("Reset", "Drop this region's corrections.", self._reset)
        fill(self, row(QLabel("Correct"), *self.menus.values(), self.reset, stretch=None))
        self._desk.changed.connect(self._show)
        session.overlays.changed.connect(self._show)
        self._show()

    def begin(self, kind: Correctable, mode: str, *, erases: bool = False) -> None:
        overlays, findings = self._session.overlays, self._session.results.findings
        if findings is None:
            return
        overlays.set_shown(CORRECTABLE[kind], True)
        overlays.make_editable(CORRECTABLE[kind])
        for layer in overlays.layers(CORRECTABLE[kind]):
            self._session.viewer.layers.selection.active = layer
            layer.brush_size = _BRUSH_UM[kind] * len(layer.data) / findings.region.size_um[0]
            layer.selected_label = 0 if erases else layer.data.max() + 1
            layer.mode = mode

    def _show(self) -> None:
        overlays, region = self._session.overlays, self._desk.current
        for kind, toggle in CORRECTABLE.items():
            is_ours = overlays.owner is self._session.results
            self.menus[kind].setEnabled(is_ours and bool(overlays.layers(toggle)))
        self.reset.setEnabled(bool(region and region.corrections))

    def _reset(self) -> None:
        region = self._desk.current
        if region and confirmed(self, f"Drop your corrections of region {region.number} for good?"):
            self._desk.update(self._desk.review.with_region(region.revised(corrections={})))
            self._session.results.redraw()
