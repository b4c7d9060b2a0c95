"""The layers that show a review's scan: a wash that fades as you zoom in, and lesions' outlines."""

from typing import Any

import numpy as np
import shapely
from napari.layers import Image, Layer, Vectors
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, QRect, Signal

from napari_hact.images.grids import Floats
from napari_hact.review.scan_colours import LESION, LESION_OUTLINE, map_colours, map_names
from napari_hact.review.slide_map import Lesion, SlideMap
from napari_hact.viewer.layers.tags import Tags
from napari_hact.viewer.state.placement import (
    follow,
    insert_above,
    on_move,
    placement,
    screen_pixel,
    to_canvas,
    transformed,
)
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.worker import single_shot

NAME, OUTLINES = "Scan", "Lesions"
_RANKS = {NAME: -2, OUTLINES: -1}
_OPACITY = 0.6
# The wash starts to fade at this many micrometres to a screen pixel, and is gone this much closer.
_FAR_UM, _FADE = 12.0, 3.0
# A map without outlines never fades altogether.
_FAINTEST = 0.15
_SCREEN_PIXELS = 2.0
_MAX_TAGS, _MIN_WIDTH_FOR_TAG = 20, 12


class ScanLayer(QObject):
    changed = Signal()

    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        super().__init__()
        self._viewer, self._state = viewer, state
        self._layers: dict[str, tuple[Layer, Floats]] = {}
        """Each with its matrix to the image."""
        self._slide: SlideMap | None = None
        self._map: str | None = LESION
        self._is_visible = False
        self._drawn: tuple[object, ...] = (None,)
        self.tags = _LesionTags(viewer, self)
        self._show_timer = single_shot(self, self._show)
        self._fade_timer = single_shot(self, self._fade, 60)
        state.changed.connect(self._show_timer.start)
        viewer.scene.camera.events.zoom.connect(self._on_zoom)
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def slide(self) -> SlideMap | None:
        """Of the open review's scan."""
        scan = self._state.review.fresh_scan if self._state.is_open else None
        if scan is not (self._slide and self._slide.scan):
            self._slide = SlideMap(scan) if scan else None
        return self._slide

    @property
    def map_name(self) -> str | None:
        """The map that was chosen, or else the best that this scan has."""
        if not ((slide := self.slide) and self._map):
            return None
        return self._map if self._map in (names := map_names(slide)) else names[0]

    @property
    def layer(self) -> Image | None:
        return self._layer(NAME)

    @property
    def outlines(self) -> Vectors | None:
        return self._layer(OUTLINES)

    @property
    def shown_lesions(self) -> list[Lesion]:
        outlines, slide = self.outlines, self.slide
        return slide.lesions if slide and outlines is not None and outlines.visible else []

    def show_map(self, name: str | None) -> None:
        self._map = name
        self._show()

    def set_visible(self, is_visible: bool) -> None:
        self._is_visible = is_visible
        for layer, _ in self._layers.values():
            layer.visible = is_visible
        self._show_timer.start()

    def _layer(self, name: str) -> Any:
        return self._layers[name][0] if name in self._layers else None

    def _show(self) -> None:
        """Layers are added only once they are to be seen, and go when they have nothing to show."""
        slide, name, image = self.slide, self.map_name, self._state.image
        if self._drawn == (wanted := (slide, name, image, self._is_visible)):
            return
        # Switched on by hand, a hidden layer must not show another scan.
        is_stale = not self._is_visible and slide is not self._drawn[0]
        self._drawn = wanted
        layers = self._viewer.layers
        has_lesions = slide and name and slide.lesions
        for title, (layer, _) in list(self._layers.items()):
            is_needed = has_lesions if title == OUTLINES else name
            if is_stale or not is_needed or layers.index(layer) < layers.index(image):
                layers.remove(layer)
        if slide and name and self._is_visible:
            # Without a mask of the tissue, smoothing would blur whole windows into each other.
            is_fine = any(each.tissue for each in slide.scan.windows)
            self._fill(NAME, map_colours(slide, name), _to_image(slide))
            self._layer(NAME).interpolation2d = "linear" if is_fine else "nearest"
            if has_lesions:
                self._fill(OUTLINES, _edges(slide.lesions), np.eye(3))
            self._fade()
        self.changed.emit()

    def _fill(self, name: str, data: Any, to_image: Floats) -> None:
        image, layer = self._state.image, self._layer(name)
        if layer is None:
            place = placement(image, to_image) | {"name": name}
            if name == NAME:
                layer = Image(data, rgb=True, **place)
            else:
                style = {"edge_color": LESION_OUTLINE, "vector_style": "line", "opacity": 1.0}
                layer = Vectors(data, **style, **place)
            insert_above(self._viewer, image, layer, _RANKS[name])
            layer.events.visible.connect(self._on_visible)
        else:
            layer.data = data
            follow(image, layer, to_image)
        self._layers[name] = layer, to_image
        on_move(image, self._follow_image)

    def _fade(self) -> None:
        slide, image = self.slide, self._state.image
        if not (slide and image is not None and self._is_visible):
            return
        pixel, mpp = screen_pixel(self._viewer, image), slide.scan.pixel_size[0]
        # A small image starts closer than that.
        far = min(_FAR_UM / mpp, np.divide(slide.scan.box.shape, self._viewer.canvas.size).max())
        least = 0 if self.map_name == LESION else _FAINTEST
        if self.layer is not None:
            self.layer.opacity = float(np.interp(pixel, (far / _FADE, far), (least, _OPACITY)))
        if self.outlines is not None:
            self.outlines.edge_width = _SCREEN_PIXELS * pixel

    def _follow_image(self, _: Any) -> None:
        for layer, to_image in self._layers.values() if self._state.image is not None else ():
            follow(self._state.image, layer, to_image)

    def _on_zoom(self, _: Any) -> None:
        self._fade_timer.start()

    def _on_visible(self, _: Any) -> None:
        self.changed.emit()

    def _on_removed(self, event: Any) -> None:
        self._layers = {n: each for n, each in self._layers.items() if each[0] is not event.value}
        self.changed.emit()


class _LesionTags(Tags):
    """Each lesion's number, as in the list."""

    def __init__(self, viewer: ViewerModel, scan: ScanLayer) -> None:
        super().__init__(viewer)
        self._scan: ScanLayer | None = scan
        scan.changed.connect(self._place_timer.start)

    def _show(self) -> None:
        outlines = self._scan and self._scan.outlines
        matrix = None if outlines is None else to_canvas(self._viewer, outlines)
        count = 0 if matrix is None else self._place(matrix)
        for index, label in enumerate(self._labels):
            label.setVisible(index < count)

    def _place(self, to_screen: Floats) -> int:
        taken: list[QRect] = []
        for number, lesion in enumerate(self._scan.shown_lesions if self._scan else (), start=1):
            corners = transformed(to_screen, np.reshape(lesion.outline.bounds, (2, 2))[:, ::-1])
            low, high = corners.min(axis=0), corners.max(axis=0)
            in_view = (high > 0).all() and (low < self._viewer.canvas.size).all()
            if in_view and (high - low).max() > _MIN_WIDTH_FOR_TAG and len(taken) < _MAX_TAGS:
                label = self._label(len(taken))
                label.setText(f"Lesion {number}")
                label.adjustSize()
                # Below, because a region's tag is above.
                top = min(high[0] + 2, self._viewer.canvas.size[0] - label.height())
                left = min(low[1], self._viewer.canvas.size[1] - label.width())
                label.move(int(max(left, 0)), int(top))
                if not any(label.geometry().intersects(each) for each in taken):
                    taken.append(label.geometry())
        return len(taken)

    def _on_closed(self) -> None:
        super()._on_closed()
        self._scan = None


def _to_image(slide: SlideMap) -> Floats:
    box = slide.scan.box
    step = np.divide(box.shape, slide.tissue.shape)
    matrix = np.diag([*step, 1])
    matrix[:2, 2] = np.add((box.top, box.left), step / 2 - 0.5)
    return matrix


def _edges(lesions: list[Lesion]) -> Floats:
    rings = [shapely.get_coordinates(each.outline)[:, ::-1] - 0.5 for each in lesions]
    return np.vstack([np.stack([each[:-1], np.diff(each, axis=0)], axis=1) for each in rings])
