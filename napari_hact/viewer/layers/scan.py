"""The layer that shows a review's scan."""

from typing import Any

import numpy as np
from napari.layers import Image
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject

from napari_hact.images.grids import Floats
from napari_hact.review.colouring import HEAT_OPACITY, class_map, suspicion_map
from napari_hact.review.scan import Scan
from napari_hact.viewer.state.placement import follow, insert_above, on_move, placement
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.worker import single_shot

NAME = "Scan"
MAPS = {"Suspicion": suspicion_map, "Class": class_map}
_RANK = -1


class ScanLayer(QObject):
    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        super().__init__()
        self._viewer, self._state = viewer, state
        self.layer: Image | None = None
        self._map: str | None = "Suspicion"
        self._is_visible = False
        self._shown: tuple[Scan | None, str | None] = None, None
        self._show_timer = single_shot(self, self._show)
        state.changed.connect(self._show_timer.start)

    def show_map(self, name: str | None) -> None:
        self._map = name
        self._show()

    def set_visible(self, is_visible: bool) -> None:
        self._is_visible = is_visible
        if self.layer is not None:
            self.layer.visible = is_visible

    def _show(self) -> None:
        image, layers = self._state.image, self._viewer.layers
        scan = self._state.review.fresh_scan if self._state.is_open and self._map else None
        before, before_map = self._shown
        if scan is before and self._map == before_map:
            return
        self._shown = scan, self._map
        is_alike = scan and before and (scan.box, scan.grid) == (before.box, before.grid)
        if self.layer in layers and not (
            is_alike and layers.index(self.layer) > layers.index(image)
        ):
            layers.remove(self.layer)
        if scan is None:
            return
        pixels = MAPS[self._map if scan.weights and self._map else "Class"](scan)
        if self.layer is not None and self.layer in layers:
            self.layer.data = pixels
        else:
            place = placement(image, _to_image(scan)) | {"visible": self._is_visible}
            self.layer = Image(pixels, name=NAME, rgb=True, opacity=HEAT_OPACITY, **place)
            insert_above(self._viewer, image, self.layer, _RANK)
            on_move(image, self._follow_image)

    def _follow_image(self, _: Any) -> None:
        if self.layer is not None and self._state.image is not None and self._shown[0]:
            follow(self._state.image, self.layer, _to_image(self._shown[0]))


def _to_image(scan: Scan) -> Floats:
    step = np.divide(scan.box.shape, scan.grid)
    matrix = np.diag([*step, 1])
    matrix[:2, 2] = np.add((scan.box.top, scan.box.left), step / 2 - 0.5)
    return matrix
