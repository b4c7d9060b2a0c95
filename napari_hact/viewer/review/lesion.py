"""The button that goes to the lesion map's peak."""

import numpy as np
from qtpy.QtWidgets import QPushButton

from napari_hact.images.grids import Floats, pixel_size
from napari_hact.models.trust import FOCUS_WORDS
from napari_hact.viewer.layers.drawing import LESION
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.placement import zoom_to_place

_CLOSE_UP_UM = 400.0


class PeakButton(QPushButton):
    """It is offered where the answer speaks of a small part, which the user has yet to find."""

    def __init__(self, session: Session) -> None:
        super().__init__("Go to the most suspect place")
        self._session = session
        self.setToolTip("Show the lesion map, and zoom in on its peak.")
        self.clicked.connect(self._go)
        session.state.changed.connect(self._show)
        session.results.changed.connect(self._show)
        self.hide()
        self._show()

    def _peak_um(self) -> Floats | None:
        maps = self._session.results.maps
        if maps is None or maps.lesion is None or not maps.lesion.any():
            return None
        cell = np.unravel_index(maps.lesion.argmax(), maps.lesion.shape)
        return np.add(cell, 0.5) * pixel_size(maps.region.size_um, maps.lesion.shape)

    def _show(self) -> None:
        state = self._session.state
        result = state.review.fresh_result(state.current) if state.current else None
        is_asked = result is not None and FOCUS_WORDS in result.opinions[0].message
        self.setVisible(is_asked and self._peak_um() is not None)

    def _go(self) -> None:
        session = self._session
        if (maps := session.results.maps) and (peak := self._peak_um()) is not None:
            session.overlays.set_shown(LESION, True)
            zoom_to_place(session.viewer, session.state.image, maps.region, peak, _CLOSE_UP_UM)
