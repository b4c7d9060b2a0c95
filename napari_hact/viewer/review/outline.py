"""Drawing the region to classify."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_hact.viewer.picker import ImagePicker
from napari_hact.viewer.placement import placement
from napari_hact.viewer.source import drawn_shapes
from napari_hact.viewer.widgets import button

_LAYER = "Outline"


def outline_layer(viewer: ViewerModel, image: Image, name: str) -> Shapes:
    return viewer.add_shapes(
        name=name,
        edge_color="#00305a",
        face_color="transparent",
        edge_width=max(2.0, max(image.level_shapes[0][-2:]) / 300),
        opacity=1.0,
        **placement(image, np.eye(3)),
    )


class OutlineTools(QWidget):
    changed = Signal()

    def __init__(self, viewer: ViewerModel, picker: ImagePicker) -> None:
        super().__init__()
        self._viewer, self._picker = viewer, picker
        self.rectangle = button(
            "Rectangle", "Drag a rectangle on the image.", partial(self._draw, "add_rectangle")
        )
        self.polygon = button(
            "Polygon",
            "Click each corner, and double-click to finish.",
            partial(self._draw, "add_polygon"),
        )
        self.whole = button(
            "Whole image", "Hide the outlines and use all of the image.", self._hide
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for tool in (self.rectangle, self.polygon, self.whole):
            layout.addWidget(tool)
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered):
            event.connect(self._watch)
        picker.changed.connect(self.changed)
        self._watch()

    @property
    def drawn(self) -> bool:
        return drawn_shapes(self._viewer, self._picker.image)[0] is not None

    def finish(self) -> None:
        """Close a polygon that is still being drawn, and let clicks reach the tissue again."""
        for layer in self._shapes_layers():
            chosen = set(layer.selected_data)
            layer.mode = "pan_zoom"
            layer.selected_data = {index for index in chosen if index < layer.nshapes}

    def _shapes_layers(self) -> list[Shapes]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Shapes)]

    def _draw(self, mode: str) -> None:
        image, layers = self._picker.image, self._viewer.layers
        if image is None:
            return
        layer = next((each for each in self._shapes_layers() if each.name == _LAYER), None)
        if layer is None:
            layer = outline_layer(self._viewer, image, _LAYER)
        layers.move(layers.index(layer), len(layers))
        layer.visible = True
        layers.selection.active = layer
        layer.mode = mode

    def _hide(self) -> None:
        for layer in self._shapes_layers():
            layer.visible = False

    def _watch(self, _: Any = None) -> None:
        for layer in self._shapes_layers():
            layer.events.data.connect(self._watch)
            layer.events.visible.connect(self._watch)
        self.changed.emit()
