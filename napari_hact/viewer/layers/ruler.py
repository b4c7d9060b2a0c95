"""The ruler: a Shapes layer of lines, each with its length beside it."""

from typing import Any

import numpy as np
from napari.layers import Image, Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import Signal

from napari_hact.images.grids import Floats
from napari_hact.viewer.layers.tags import Tags
from napari_hact.viewer.state.images import pixel_size_of
from napari_hact.viewer.state.placement import (
    follow,
    insert_above,
    on_move,
    placement,
    screen_pixel,
    to_world,
    transformed,
)
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import length_text
from napari_hact.viewer.worker import single_shot

NAME = "Ruler"
_RANK = 101
_COLOUR, _SCREEN_PIXELS = "#101010", 3.0
_TAG_OFFSET = 8


class Ruler(Tags):
    """As one of the plugin's ranked layers, it is never searched for outlines."""

    changed = Signal()

    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        super().__init__(viewer)
        self._state = state
        self._style_timer = single_shot(self, self._restyle, 60)
        self._clear_timer = single_shot(self, self.clear)
        # napari may be in the middle of removing the image.
        state.opened.connect(self._clear_timer.start)
        state.changed.connect(self._place_timer.start)
        viewer.scene.camera.events.zoom.connect(self._on_zoom)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.layers.selection.events.active.connect(self._on_change)

    @property
    def is_in_hand(self) -> bool:
        layer, active = self._layer, self._viewer.layers.selection.active
        return layer is not None and layer is active and layer.mode == "add_line"

    @property
    def lines(self) -> list[Floats]:
        """The corners of each line, in the layer's coordinates."""
        layer = self._layer
        shapes = () if layer is None else zip(layer.data, layer.shape_type, strict=True)
        return [corners for corners, kind in shapes if kind in ("line", "path")]

    def length_um(self, line: Floats) -> float | None:
        """Measure in the image's pixels, because the world's unit may be any or none."""
        image = self._state.image
        if image is None or (pixel_size := pixel_size_of(image)[0]) is None:
            return None
        pixels = transformed(np.linalg.inv(to_world(image)) @ to_world(self._layer), line)
        return float(np.linalg.norm(np.diff(pixels, axis=0) * pixel_size, axis=1).sum())

    def start(self) -> None:
        if self._clear_timer.isActive():
            self.clear()
        layer = self._new_layer(self._state.image) if self._layer is None else self._layer
        self.follow(layer)
        self._restyle()
        layer.visible = True
        self._viewer.layers.selection.active = layer
        layer.mode = "add_line"

    def stop(self) -> None:
        if self._layer is not None:
            self._layer.mode, self._layer.selected_data = "pan_zoom", set()

    def clear(self) -> None:
        self._clear_timer.stop()
        if self._layer is not None:
            self._viewer.layers.remove(self._layer)

    def _new_layer(self, image: Image) -> Shapes:
        colours = {"edge_color": _COLOUR, "face_color": "transparent", "opacity": 1.0}
        layer = Shapes(name=NAME, ndim=2, **colours, **placement(image, np.eye(3)))
        # Only set_data comes while a line is being dragged.
        for event in (layer.events.set_data, layer.events.data, layer.events.mode):
            event.connect(self._on_change)
        insert_above(self._viewer, image, layer, _RANK)
        on_move(image, self._follow_image)
        return layer

    def _place(self, to_screen: Floats) -> int:
        count = 0
        for line in self.lines:
            if (length := self.length_um(line)) != 0:
                label = self._label(count)
                label.setText("No pixel size" if length is None else length_text(length))
                label.adjustSize()
                top, left = transformed(to_screen, line).mean(axis=0).clip(-1e6, 1e6) + _TAG_OFFSET
                label.move(int(left), int(top))
                count += 1
        return count

    def _restyle(self) -> None:
        if (layer := self._layer) is not None:
            layer.current_edge_width = width = _SCREEN_PIXELS * screen_pixel(self._viewer, layer)
            layer.edge_width = [width] * layer.nshapes
            layer.refresh(thumbnail=False)

    def _follow_image(self, _: Any) -> None:
        if self._layer is not None and self._state.image is not None:
            follow(self._state.image, self._layer, np.eye(3))
            self._style_timer.start()

    def _on_zoom(self, _: Any) -> None:
        self._style_timer.start()

    def _on_change(self, _: Any) -> None:
        self._place_timer.start()
        self.changed.emit()

    def _on_removed(self, event: Any) -> None:
        if event.value is self._layer:
            self.follow(None)
            self.changed.emit()
