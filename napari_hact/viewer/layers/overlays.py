"""Putting drawings into napari layers, and showing or hiding them, in the main thread."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Vectors
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, Signal

from napari_hact.analysis.maps import Maps
from napari_hact.viewer.layers.drawing import EVIDENCE, TOGGLES, Drawing, Toggle
from napari_hact.viewer.state.placement import (
    RANK,
    canvas_widget,
    follow,
    insert_above,
    on_move,
    placement,
)
from napari_hact.viewer.worker import single_shot

_TURN_SECONDS = 0.025
# napari keeps these for each point or line, or scales them with the image.
_RESTYLED = "size", "face_color", "border_color", "edge_color", "edge_width"


class Subject(NamedTuple):
    """The image and the result that the overlays show, which the pointer looks things up in."""

    image: Image
    maps: Maps
    evidence_for: str | None = None


class Overlays(QObject):
    """The layers that show one result. The Review and Pipeline docks take turns to own them.

    A drawing gets its layer when it is first shown, and the layers go with their image. Until then
    they are emptied and reused, because napari collects all garbage whenever one is removed.
    Only a few are filled in each turn of the event loop, so that the window stays responsive.
    """

    changed = Signal()
    claimed = Signal()
    """The overlays were cleared, for a new owner or for none."""
    corrected = Signal()
    tools_reset = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self._image: Image | None = None
        self.owner: object = None
        self.subject: Subject | None = None
        self._layers: dict[str, Layer] = {}
        self._drawings: dict[str, Drawing] = {}
        """All that can be shown. A layer holds the drawing of its name, or else is empty."""
        self._leaving: list[Layer] = []
        """Hidden layers of the last image."""
        self._to_empty: set[str] = set()
        """Hidden layers that still hold an earlier result."""
        self._shown = {EVIDENCE}
        self._hidden: set[Toggle] = set()
        self._opacity = 1.0
        self._steps: deque[Callable[[], None]] = deque()
        self._step_timer = single_shot(self, self._step, 1)
        viewer.layers.events.removed.connect(self._on_removed)
        for event in (viewer.layers.events.inserting, viewer.layers.events.removing):
            event.connect(self._use_the_canvas_context)

    @property
    def settled(self) -> bool:
        return not (self._leaving or self._steps or self._to_empty)

    def offers(self, toggle: Toggle) -> bool:
        """Whether the result has this overlay, shown or not."""
        return toggle.name in self._drawings

    def main_layer(self, toggle: Toggle) -> Layer | None:
        """There is none until the overlay is first shown."""
        return self._layers.get(toggle.name) if self.offers(toggle) else None

    def draw(self, image: Image, drawings: Iterable[Drawing]) -> None:
        """Offer each drawing under its name, beginning with those that will be visible."""
        self.move_to(image)
        ordered = sorted(drawings, key=lambda each: not self._is_wanted(each))
        self._queue([partial(self._remove_unfit, ordered)])
        self._queue(partial(self._offer, drawing) for drawing in ordered)

    def update(self, drawings: Iterable[Drawing]) -> None:
        """Change drawings where they stand. One that is being corrected keeps its labels."""
        self._queue(partial(self._update, drawing) for drawing in drawings)

    def move_to(self, image: Image | None) -> None:
        """Remove the layers of any other image."""
        if image is not self._image:
            self._clear()
            self._leaving += self._layers.values()
            self._image, self._layers = image, {}
            if image is not None:
                on_move(image, self._follow_image)

    def claim(self, owner: object) -> None:
        """Clear the overlays, and hand them to a new owner or to none."""
        self.reset_tools()
        self.owner, self.subject, self._hidden = owner, None, set()
        self._clear()
        self.claimed.emit()

    def erase(self, name: str) -> None:
        self._queue([partial(self._erase, name)])

    def make_editable(self, toggle: Toggle) -> None:
        """Replace a pyramid by its finest level, because napari cannot paint on a pyramid."""
        if (drawing := self._drawings.get(toggle.name)) and drawing.is_pyramid:
            self._offer(replace(drawing, data=drawing.data[0]))

    def reset_tools(self) -> None:
        """Go back to panning, so that the next click on the tissue does not paint."""
        for layer in self._layers.values():
            if layer.mode != "pan_zoom":
                layer.mode = "pan_zoom"
        self.tools_reset.emit()

    def is_shown(self, toggle: Toggle) -> bool:
        return (layer := self.main_layer(toggle)) is not None and bool(layer.visible)

    def set_shown(self, toggle: Toggle, shown: bool) -> None:
        self._shown = self._shown | {toggle} if shown else self._shown - {toggle}
        for drawing in [each for each in self._drawings.values() if each.toggle is toggle]:
            self._show(drawing, shown)
        self.changed.emit()

    def hide_temporarily(self, toggles: Iterable[Toggle]) -> None:
        """Hide these for now, and bring back any others as the user had them."""
        before, self._hidden = self._hidden, set(toggles)
        shown = self._shown
        for drawing in list(self._drawings.values()):
            if drawing.toggle in before ^ self._hidden:
                self._show(drawing, self._is_wanted(drawing))
                self.changed.emit()
        self._shown = shown

    def set_opacity(self, factor: float) -> None:
        self._opacity = factor
        for name in self._drawings.keys() & self._layers.keys():
            self._layers[name].opacity = min(1.0, factor * self._drawings[name].opacity)

    def _is_wanted(self, drawing: Drawing) -> bool:
        is_asked_for = drawing.is_always_shown or drawing.toggle in self._shown
        return is_asked_for and drawing.toggle not in self._hidden

    def _queue(self, steps: Iterable[Callable[[], None]]) -> None:
        self._steps.extend(steps)
        self._step_timer.start()

    def _step(self) -> None:
        """Run queued steps until a layer appears or time is up, as each turn costs a redraw."""
        until, seen = time.perf_counter() + _TURN_SECONDS, self._n_visible()
        while not self.settled and time.perf_counter() < until and self._n_visible() == seen:
            self._step_timer.start()
            if self._leaving:
                leaving, self._leaving = self._leaving, []
                self._remove(leaving)
            elif self._steps:
                self._steps.popleft()()
            elif (name := self._to_empty.pop()) in self._layers:
                _empty(self._layers[name])
        self.changed.emit()

    def _n_visible(self) -> int:
        return sum(layer.visible for layer in self._layers.values())

    def _clear(self) -> None:
        offered, self._drawings = self._drawings, {}
        for name in offered.keys() & self._layers.keys():
            _set_visible(self._layers[name], False)
            self._to_empty.add(name)
        self._steps.clear()
        self._queue([self._stack_on_image])

    def _offer(self, drawing: Drawing) -> None:
        if self._image not in self._viewer.layers:
            return
        self._remove_unfit([drawing])
        self._drawings[drawing.name] = drawing
        if (is_wanted := self._is_wanted(drawing)) or drawing.name in self._layers:
            self._fill(drawing, is_wanted)

    def _show(self, drawing: Drawing, is_visible: bool) -> None:
        if drawing.name in self._layers:
            _set_visible(self._layers[drawing.name], is_visible)
        elif is_visible:
            self._fill(drawing, is_visible)

    def _fill(self, drawing: Drawing, is_visible: bool) -> None:
        # Without its drawing, the layer's events are not taken for the user's doing.
        del self._drawings[drawing.name]
        self._to_empty.discard(drawing.name)
        if drawing.kind == "labels" and not drawing.is_pyramid:
            drawing = replace(drawing, data=drawing.data.copy())  # A brush changes it in place.
        if (layer := self._layers.get(drawing.name)) is not None:
            _set_visible(layer, False)
            _refill(layer, drawing, self._image)
        else:
            layer = self._layers[drawing.name] = _new_layer(drawing, self._image)
            rank = TOGGLES.index(drawing.toggle) if drawing.toggle else len(TOGGLES)
            # Dots lie on their lines, and a tint under its contours, whichever is added first.
            above = 0 if drawing.is_main else 0.1 if drawing.kind == "points" else -0.1
            insert_above(self._viewer, self._image, layer, rank + above)
            layer.events.visible.connect(self._on_visibility)
            if isinstance(layer, Labels):
                layer.events.paint.connect(self._on_paint)
                layer.events.set_data.connect(self._on_paint)  # Undoing sends no paint event.
        if layer.opacity != (opacity := min(1.0, drawing.opacity * self._opacity)):
            layer.opacity = opacity
        _set_visible(layer, is_visible)
        self._drawings[drawing.name] = drawing

    def _update(self, drawing: Drawing) -> None:
        if (before := self._drawings.get(drawing.name)) is None:
            return
        if drawing.kind == "labels":
            if not drawing.is_correctable:
                _finest(before)[:] = _finest(drawing)  # The coarser levels are views of it.
            drawing = replace(drawing, data=before.data)
        if (layer := self._layers.get(drawing.name)) is not None:
            if drawing.kind != "labels" and not np.array_equal(before.data, drawing.data):
                _replace_data(layer, drawing.data)
            _restyle(layer, drawing)
        self._drawings[drawing.name] = drawing

    def _stack_on_image(self) -> None:
        """The user may have raised the image over the layers."""
        layers, image = self._viewer.layers, self._image
        if self._layers and image in layers:
            lowest = min(map(layers.index, self._layers.values()))
            if lowest < layers.index(image):
                layers.move(layers.index(image), lowest)

    def _erase(self, name: str) -> None:
        self._drawings.pop(name, None)
        self._remove([self._layers.get(name)])

    def _remove_unfit(self, drawings: Iterable[Drawing]) -> None:
        """A layer cannot change between being flat and being a pyramid."""
        pairs = [(self._layers[x.name], x) for x in drawings if x.name in self._layers]
        self._remove([layer for layer, each in pairs if layer.multiscale != each.is_pyramid])

    def _remove(self, layers: Iterable[Layer | None]) -> None:
        """In a batch, napari collects garbage once, and not after each layer."""
        if listed := [each for each in layers if each in self._viewer.layers]:
            with self._viewer.layers.batched_update():
                for layer in listed:
                    self._viewer.layers.remove(layer)

    def _use_the_canvas_context(self, _: Any) -> None:
        """napari frees a layer's buffers in whichever OpenGL context is current; Mesa crashes."""
        canvas_widget(self._viewer).makeCurrent()

    def _name_of(self, layer: Layer) -> str | None:
        """Find the name that we gave a layer. The user may have renamed it since."""
        return next((name for name, each in self._layers.items() if each is layer), None)

    def _on_paint(self, event: Any) -> None:
        """Unless it corrects a result, a painted layer is the user's, and is never replaced."""
        layer, name = event.source, self._name_of(event.source) or ""
        if name in self._drawings and self._drawings[name].is_correctable:
            self.corrected.emit()
        elif name in self._drawings and event.type == "paint":
            del self._layers[name], self._drawings[name], layer.metadata[RANK]
            layer.name = f"{name} (edited)"
            self.changed.emit()

    def _follow_image(self, _: Any) -> None:
        for name, layer in self._layers.items() if self._image is not None else ():
            drawing = self._drawings.get(name)
            follow(self._image, layer, drawing.to_image if drawing else np.eye(3))

    def _on_visibility(self, event: Any) -> None:
        drawing = self._drawings.get(self._name_of(event.source) or "")
        if drawing and drawing.toggle and drawing.is_main:
            self.set_shown(drawing.toggle, event.source.visible)
            self.changed.emit()

    def _on_removed(self, event: Any) -> None:
        if name := self._name_of(event.value):
            del self._layers[name]
        elif event.value is self._image:
            self.claim(None)
            self.move_to(None)
        self.changed.emit()


def _set_visible(layer: Layer, visible: bool) -> None:
    """Set it only if it differs, because napari rebuilds its scene even if nothing changes."""
    if layer.visible != visible:
        layer.visible = visible


def _new_layer(drawing: Drawing, image: Image) -> Layer:
    """Make a hidden layer for a drawing."""
    style = drawing.style | placement(image, drawing.to_image)
    style |= {"name": drawing.name, "visible": False}
    style |= {"multiscale": True} if drawing.is_pyramid else {}
    contour = style.pop("contour", 0)
    layer = Layer.create(drawing.data, style, drawing.kind)
    if isinstance(layer, Labels):
        layer.contour = contour
    return layer


def _refill(layer: Layer, drawing: Drawing, image: Image) -> None:
    _replace_data(layer, drawing.data)
    follow(image, layer, drawing.to_image)
    _restyle(layer, drawing)


def _restyle(layer: Layer, drawing: Drawing) -> None:
    for name in _RESTYLED:
        if name in drawing.style and len(drawing.data):
            setattr(layer, name, drawing.style[name])
    if isinstance(layer, Labels):
        layer.colormap = drawing.style["colormap"]
        layer.features = drawing.style.get("features", {})


def _finest(drawing: Drawing) -> Any:
    return drawing.data[0] if drawing.is_pyramid else drawing.data


def _empty(layer: Layer) -> None:
    """Blank a layer, so that switching it on by hand shows nothing of the last result."""
    if isinstance(layer, Labels):
        layer.features = {}
    if layer.multiscale:
        blank = [np.broadcast_to(np.zeros((), each.dtype), each.shape) for each in layer.data]
        _replace_data(layer, blank)
    elif isinstance(layer, Image | Labels):
        _replace_data(layer, np.zeros((2, 2, *layer.data.shape[2:]), layer.data.dtype))
    else:
        _replace_data(layer, layer.data[:0])


def _replace_data(layer: Layer, data: object) -> None:
    """Leave nothing in the layer that points into the old data."""
    if isinstance(layer, Labels):
        layer._reset_history()  # Undoing a stroke of the last result would paint it into the next.
    if isinstance(layer, Points):
        layer.selected_data = set()
    layer.data = data
    if isinstance(layer, Points | Vectors):
        layer.set_view_slice()  # A hidden layer keeps the indices of what was last in view.
