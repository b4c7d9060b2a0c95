"""The tool that gives each clicked nucleus a type of the user's choice."""

from collections.abc import Sequence

from qtpy.QtCore import QObject, Signal

from napari_hact.review.marks import Retyping
from napari_hact.viewer.layers.drawing import NUCLEI
from napari_hact.viewer.layers.overlays import Overlays
from napari_hact.viewer.layers.results import ResultLayers
from napari_hact.viewer.state.placement import object_at, pixel_at
from napari_hact.viewer.state.review import ReviewState


class Retyper(QObject):
    changed = Signal()

    def __init__(self, state: ReviewState, overlays: Overlays, results: ResultLayers) -> None:
        super().__init__()
        self._state, self._overlays, self._results = state, overlays, results
        self.type: str | None = None
        """What a click makes of a nucleus, while the tool is in hand."""
        overlays.tools_reset.connect(self.stop)

    @property
    def is_possible(self) -> bool:
        shown = self._results.paintables.get("nuclei")
        return shown is not None and shown.found.types is not None

    def start(self, name: str) -> None:
        self._overlays.reset_tools()
        self._overlays.set_shown(NUCLEI, True)
        self.type = name
        self.changed.emit()

    def stop(self) -> None:
        self.type = None
        self.changed.emit()

    def click(self, world: Sequence[float]) -> None:
        state, shown = self._state, self._results.paintables.get("nuclei")
        roi = state.current
        if roi and shown and object_at(state.image, shown.place, shown.found, world) is not None:
            x, y = pixel_at(state.image, world).round(3).tolist()
            mark = Retyping.checked({"x": x, "y": y, "type": self.type})
            state.update(state.review.with_roi(roi.revised(retypings=(*roi.retypings, mark))))
