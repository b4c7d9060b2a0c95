"""Text on the canvas, as white labels. napari's own text is lost against dark tissue."""

from typing import Any

from napari.layers import Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import QLabel

from napari_hact.images.grids import Floats
from napari_hact.viewer.state.placement import canvas_widget, to_canvas
from napari_hact.viewer.text import text_label
from napari_hact.viewer.worker import single_shot

TAG_STYLE = "color: black; background: white; font-size: 12px; padding: 0 2px;"


class Tags(QObject):
    """Labels that follow the shapes of one layer as the view moves."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self._layer: Shapes | None = None
        self._labels: list[QLabel] = []
        self._place_timer = single_shot(self, self._show)
        canvas_widget(viewer).destroyed.connect(self._on_closed)
        for each in (viewer.scene.camera, viewer.dims, viewer.canvas, viewer.canvas.grid):
            each.events.connect(self._on_view)

    @property
    def shown(self) -> list[QLabel]:
        return [label for label in self._labels if not label.isHidden()]

    def follow(self, layer: Shapes | None) -> None:
        """Show the tags while this layer is visible."""
        if layer is not None:
            for event in (layer.events.visible, layer.text.events.visible):
                event.connect(self._on_view)
        self._layer = layer
        self._place_timer.start()

    def _place(self, to_screen: Floats) -> int:
        """Fill and move the first labels, and return how many."""
        raise NotImplementedError

    def _label(self, index: int) -> QLabel:
        if index == len(self._labels):
            label = text_label(TAG_STYLE, wraps=False)
            label.setParent(canvas_widget(self._viewer))
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            self._labels.append(label)
        return self._labels[index]

    def _show(self) -> None:
        layer = self._layer
        is_on = layer is not None and layer.visible and layer.text.visible
        matrix = to_canvas(self._viewer, layer) if is_on else None
        count = 0 if matrix is None else self._place(matrix)
        for index, label in enumerate(self._labels):
            label.setVisible(index < count)

    def _on_view(self, _: Any) -> None:
        self._place_timer.start()

    def _on_closed(self) -> None:
        self._layer, self._labels = None, []
