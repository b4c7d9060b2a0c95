"""The layers that show results. Only the main thread comes here."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from napari.layers import Image, Labels, Layer
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, QTimer, Signal

from napari_hact.analysis.findings import Findings
from napari_hact.viewer.catalogue import EVIDENCE, TOGGLES, Toggle
from napari_hact.viewer.drawing import Drawing
from napari_hact.viewer.placement import RANK, follow, insert_above, on_move, placement

_OVERLAY = "napari-hact overlay"


class Subject(NamedTuple):
    """What the overlays show, for the pointer to look things up in."""

    image: Image
    findings: Findings
    evidence_for: str | None = None


class Overlays(QObject):
    """Adds one layer for each turn of the event loop, so the window stays alive."""

    changed = Signal()
    claimed = Signal()
    """They were cleared, for a new owner or for none."""
    corrected = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self._image: Image | None = None
        self.owner: object = None
        self.subject: Subject | None = None
        self._shown = {EVIDENCE}
        self._opacity = 1.0
        self._steps: deque[Callable[[], None]] = deque()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._step)
        viewer.layers.events.removed.connect(self._on_removed)
        for event in (viewer.layers.events.inserting, viewer.layers.events.removing):
            event.connect(self._use_the_canvas_context)

    @property
    def settled(self) -> bool:
        return not self._steps

    def layers(self, toggle: Toggle | None = None) -> list[Layer]:
        ours = (layer for layer in self._viewer.layers if _OVERLAY in layer.metadata)
        return [layer for layer in ours if toggle in (None, layer.metadata[_OVERLAY]["toggle"])]

    def draw(self, image: Image, drawings: Iterable[Drawing]) -> None:
        """Add layers, each in place of the one that has its name."""
        self._image = image
        on_move(image, self._follow_image)
        self._queue(partial(self._add, drawing) for drawing in drawings)

    def claim(self, owner: object) -> None:
        self.owner, self.subject = owner, None
        self._steps.clear()
        self._queue([self._remove_all])
        self.claimed.emit()

    def erase(self, name: str) -> None:
        self._queue([partial(self._remove_named, name)])

    def is_shown(self, toggle: Toggle) -> bool:
        return any(layer.visible for layer in self.layers(toggle))

    def set_shown(self, toggle: Toggle, shown: bool) -> None:
        self._shown = self._shown | {toggle} if shown else self._shown - {toggle}
        for layer in self.layers(toggle):
            layer.visible = shown

    def set_opacity(self, factor: float) -> None:
        self._opacity = factor
        for layer in self.layers():
            layer.opacity = min(1.0, factor * layer.metadata[_OVERLAY]["opacity"])

    def _queue(self, steps: Iterable[Callable[[], None]]) -> None:
        self._steps.extend(steps)
        self._timer.start(1)

    def _step(self) -> None:
        if self._steps:
            self._steps.popleft()()
        else:
            self._timer.stop()
        self.changed.emit()

    def _add(self, drawing: Drawing) -> None:
        layers = self._viewer.layers
        if self._image not in layers:
            return
        self._remove_named(drawing.name)
        style = dict(drawing.style)
        contour, opacity = style.pop("contour", 0), style.pop("opacity", 1.0)
        rank = TOGGLES.index(drawing.toggle) if drawing.toggle else len(TOGGLES)
        record = {"name": drawing.name, "toggle": drawing.toggle, "to_image": drawing.to_image}
        style |= placement(self._image, drawing.to_image) | {
            "name": drawing.name,
            "visible": drawing.is_always_shown or drawing.toggle in self._shown,
            "opacity": min(1.0, opacity * self._opacity),
            "metadata": {_OVERLAY: record | {"opacity": opacity}},
        }
        layer = Layer.create(drawing.data, style, drawing.kind)
        if isinstance(layer, Labels):
            layer.contour = contour
            # Undoing sends no paint event.
            for event in (layer.events.paint, layer.events.set_data)[: 1 + drawing.is_correctable]:
                event.connect(self._on_correction if drawing.is_correctable else self._hand_over)
        layer.events.visible.connect(self._on_visibility)
        insert_above(self._viewer, self._image, layer, rank)

    def _remove_all(self) -> None:
        # Outside a batch, napari collects garbage after each layer, which is slow beside torch.
        if layers := self.layers():
            with self._viewer.layers.batched_update():
                for layer in layers:
                    self._viewer.layers.remove(layer)

    def _remove_named(self, name: str) -> None:
        for layer in self.layers():
            if layer.metadata[_OVERLAY]["name"] == name:
                self._viewer.layers.remove(layer)

    def _use_the_canvas_context(self, _: Any) -> None:
        """napari frees a layer's buffers in whichever OpenGL context is current; Mesa crashes."""
        self._viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _on_correction(self, _: Any) -> None:
        self.corrected.emit()

    def _hand_over(self, event: Any) -> None:
        """A layer that the user has painted on is theirs, and is never replaced."""
        if record := event.source.metadata.pop(_OVERLAY, None):
            del event.source.metadata[RANK]
            event.source.name = f"{record['name']} (edited)"
            self.changed.emit()

    def _follow_image(self, _: Any) -> None:
        for layer in self.layers():
            follow(self._image, layer, layer.metadata[_OVERLAY]["to_image"])

    def _on_visibility(self, event: Any) -> None:
        layer = event.source
        if _OVERLAY in layer.metadata and (toggle := layer.metadata[_OVERLAY]["toggle"]):
            self._shown = self._shown | {toggle} if layer.visible else self._shown - {toggle}
            self.changed.emit()

    def _on_removed(self, event: Any) -> None:
        if event.value is self._image:
            self._image = None
            self.claim(None)
        self.changed.emit()
