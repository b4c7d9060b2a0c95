"""What the docks of one viewer share. It outlives them, so closing one loses nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, Signal

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.picture import Extent
from napari_hact.images.region import Region
from napari_hact.review.marks import outline_of
from napari_hact.viewer.layers.outlines import OutlineLayer, strokes_in, user_shapes_layers
from napari_hact.viewer.layers.overlays import Overlays
from napari_hact.viewer.layers.pointer import Pointer
from napari_hact.viewer.layers.results import ResultLayers
from napari_hact.viewer.layers.retyping import Retyper
from napari_hact.viewer.layers.ruler import Ruler
from napari_hact.viewer.layers.scan import ScanLayer
from napari_hact.viewer.state.images import extent_of, labels_snapshot
from napari_hact.viewer.state.review import ReviewState

if TYPE_CHECKING:
    from napari_hact.analysis.stages import Stages

_sessions: WeakValueDictionary[int, Session] = WeakValueDictionary()


def session_of(viewer: ViewerModel) -> Session:
    # napari hands each dock a proxy, whose layers would not be identical to the viewer's.
    viewer = getattr(viewer, "__wrapped__", viewer)
    session = _sessions.get(id(viewer))
    if session is None:
        session = _sessions[id(viewer)] = Session(viewer)
    return session


class Session(QObject):
    pixel_size_changed = Signal()
    training_set_changed = Signal(object)
    model_trained = Signal(str)
    device_changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer, self.device = viewer, "auto"
        self.state, self.overlays = ReviewState(viewer), Overlays(viewer)
        self.outlines, self.scan = OutlineLayer(viewer, self.state), ScanLayer(viewer, self.state)
        self.results = ResultLayers(self.state, self.overlays)
        self.retyper = Retyper(self.state, self.overlays, self.results)
        self.ruler = Ruler(viewer, self.state)
        self.overlays.tools_reset.connect(self.ruler.stop)
        self.pointer = Pointer(viewer, self.state, self.overlays, self.retyper)
        # Through its callbacks, the viewer keeps the session for as long as it lives itself.
        viewer.mouse_drag_callbacks.append(self._on_press)
        viewer.mouse_move_callbacks.append(self.pointer.on_move)
        self.own_nuclei: Labels | None = None
        self.own_superpixels: Labels | None = None
        self._stages: Stages | None = None
        self.state.opened.connect(self.pixel_size_changed)

    @property
    def settled(self) -> bool:
        """Whether the layers have caught up with the review."""
        return self.outlines.settled and self.overlays.settled and not self.results.runner.busy

    def use_device(self, name: str) -> None:
        self.device = name
        self.device_changed.emit()

    def finish_edits(self) -> None:
        """Bring the review up to date with what the user is still drawing or painting."""
        self.outlines.finish()
        self.results.store_corrections()

    def put_tools_down(self) -> None:
        """Go back to panning, so that the next tool has the mouse to itself."""
        self.overlays.reset_tools()
        if (active := self.viewer.layers.selection.active) is not None:
            active.mode = "pan_zoom"

    def chosen_extent(self, image: Image | None) -> Extent:
        """Return a shape of the user's own layer, or the chosen region, or the whole image."""
        roi = self.state.current if image is self.state.image else None
        outline = roi.outline if roi else None
        for layer in user_shapes_layers(self.viewer, image)[:1] if image else ():
            strokes = strokes_in(layer, image)
            selected = [strokes[index] for index in layer.selected_data if index in strokes]
            outline = outline_of(selected or list(strokes.values())[-1:])
        return extent_of(self.viewer, image, outline)

    def stages_maker(self, image: Image) -> Callable[[Region], Stages]:
        """Copy the user's own labels now, and return a function for the worker to call."""
        nuclei, superpixels = (
            labels_snapshot(self.viewer, layer, image) if layer in self.viewer.layers else None
            for layer in (self.own_nuclei, self.own_superpixels)
        )

        def stages(region: Region) -> Stages:
            from napari_hact.analysis.stages import Stages

            kept = self._stages and self._stages.region
            if not (kept and kept.lies_as(region) and np.array_equal(kept.pixels, region.pixels)):
                self._stages = Stages(region)
            assert self._stages is not None
            labels = {"nuclei": nuclei, "superpixels": superpixels}
            own = {
                name: Segmentation.from_labels(each(region), region)
                for name, each in labels.items()
                if each
            }
            return self._stages.giving(**own)

        return stages

    def _on_press(self, viewer: ViewerModel, event: object) -> Iterator[None]:
        yield from self.pointer.on_press(viewer, event)
