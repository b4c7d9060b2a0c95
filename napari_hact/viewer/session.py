"""What the docks of one viewer share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, Signal

from napari_hact.images.grids import values_at
from napari_hact.images.region import Region
from napari_hact.viewer import drawing
from napari_hact.viewer.overlays import Overlays
from napari_hact.viewer.placement import micrometres_to_image, to_world, transformed
from napari_hact.viewer.source import labels_snapshot, snapshot

if TYPE_CHECKING:
    from napari_hact.analysis.stages import Stages
    from napari_hact.entities.segmentation import Segmentation
    from napari_hact.graphs.structure import Hierarchy

_CLICK_PIXELS = 4
_sessions: WeakValueDictionary[int, Session] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Clickable:
    """The graphs on show, whose tissue regions answer to a click."""

    image: Image
    region: Region
    nuclei: Segmentation
    regions: Segmentation
    hierarchy: Hierarchy


def session_of(viewer: ViewerModel) -> Session:
    # napari hands each dock a proxy, whose layers would not be identical to the viewer's.
    viewer = getattr(viewer, "__wrapped__", viewer)
    session = _sessions.get(id(viewer))
    if session is None:
        session = _sessions[id(viewer)] = Session(viewer)
    return session


class Session(QObject):
    superseded = Signal()
    """A dock is about to draw something new, so what any dock has shown no longer holds."""
    pixel_size_changed = Signal()
    training_set_changed = Signal(object)
    model_trained = Signal(str)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        self.overlays = Overlays(viewer)
        self.own_nuclei: Labels | None = None
        self.own_regions: Labels | None = None
        self.clickable: Clickable | None = None
        self._selected: int | None = None
        self._stages: Stages | None = None
        viewer.mouse_drag_callbacks.append(self._on_mouse)

    def reset(self) -> None:
        self.clickable = self._selected = None
        self.superseded.emit()
        self.overlays.clear()

    def begin(self, image: Image | None) -> Callable[[], Stages]:
        """Take snapshots and clear the old results. The worker calls what is returned."""
        source = snapshot(self.viewer, image)
        nuclei, regions = (
            labels_snapshot(self.viewer, layer, image) if layer in self.viewer.layers else None
            for layer in (self.own_nuclei, self.own_regions)
        )
        self.reset()

        def stages() -> Stages:
            from napari_hact.analysis.stages import Stages
            from napari_hact.entities.segmentation import Segmentation

            region = source.region()
            if self._stages is None or not _same(self._stages.region, region):
                self._stages = Stages(region)
            self._stages.own_nuclei, self._stages.own_regions = (
                Segmentation.from_labels(own.over(region), region) if own else None
                for own in (nuclei, regions)
            )
            return self._stages

        return stages

    def select_at(self, world: tuple[float, ...]) -> None:
        """Light up the tissue region at a place, or put it out if it is lit."""
        shown = self.clickable
        if shown is None or shown.image not in self.viewer.layers:
            return
        region = shown.region
        to_um = np.linalg.inv(to_world(shown.image) @ micrometres_to_image(region))
        point = transformed(to_um, np.array([world[-2:]]))
        within = ((point >= 0) & (point < region.size_um)).all()
        index = int(values_at(shown.regions.labels, region.size_um, point)[0]) - 1 if within else -1
        self._selected = None if index in (-1, self._selected) else index
        if self._selected is None:
            self.overlays.erase(drawing.SELECTION)
        else:
            lit = drawing.selection(region, shown.nuclei, shown.regions, shown.hierarchy, index)
            self.overlays.draw(shown.image, [lit])

    def _on_mouse(self, viewer: ViewerModel, event: Any) -> Any:
        active, pressed_at = viewer.layers.selection.active, np.array(event.pos)
        if event.button != 1 or (active is not None and active.mode != "pan_zoom"):
            return
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(np.array(event.pos) - pressed_at).max() <= _CLICK_PIXELS:
            self.select_at(event.position)


def _same(first: Region, second: Region) -> bool:
    places = ((region.size_um, region.origin, region.outline) for region in (first, second))
    return next(places) == next(places) and np.array_equal(first.pixels, second.pixels)
