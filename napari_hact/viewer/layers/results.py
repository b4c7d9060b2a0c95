"""Showing the chosen region's result as overlays, and storing the corrections painted on them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_hact.analysis.maps import NO_MAPS, Maps
from napari_hact.review.marks import MAP_OF, Correctable, Correction, Retyping, with_retypings
from napari_hact.review.packing import pack
from napari_hact.review.result import Opinion, Result
from napari_hact.review.review import Roi
from napari_hact.review.stored_maps import unpack_place
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.corrections import (
    CORRECTABLE,
    Paintable,
    paintable,
    paintable_drawings,
)
from napari_hact.viewer.layers.drawing import Drawing
from napari_hact.viewer.layers.overlays import Overlays, Subject
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.worker import FILES, Runner, single_shot

_HEATMAPS = (
    drawing.EVIDENCE,
    drawing.NUCLEAR_EVIDENCE,
    drawing.ATTENTION,
    drawing.LESION,
    drawing.PATTERNS,
)


class _Part(NamedTuple):
    """A piece of a result that is ready to be shown."""

    maps: Maps
    evidence_for: str | None
    drawings: list[Drawing]
    paintables: dict[Correctable, Paintable]
    is_last: bool
    """Whether it completes its opinion."""


class ResultLayers(QObject):
    changed = Signal()

    def __init__(self, state: ReviewState, overlays: Overlays) -> None:
        super().__init__()
        self._state, self._overlays = state, overlays
        self.runner = Runner(self, FILES)
        self.maps: Maps | None = None
        self.evidence_for: str | None = None
        self._roi_id: UUID | None = None
        self._requested: tuple[Opinion, ...] = ()
        self.is_measured = False
        """Whether the measures of the nuclei are ready."""
        self._drawn: tuple[Maps, ...] = ()
        self._fresh: list[tuple[Opinion, Maps]] = []
        self.paintables: dict[Correctable, Paintable] = {}
        self._retypings: tuple[Retyping, ...] = ()
        """Those that the layers show on top of the result's own types."""
        self._store_timer = single_shot(self, self.store_corrections)
        state.opened.connect(self._follow_image)
        state.changed.connect(self._follow)
        overlays.claimed.connect(self._on_claimed)
        overlays.corrected.connect(self._store_timer.start)
        self.runner.failed.connect(state.failed)

    @property
    def is_displaced(self) -> bool:
        """Whether the overlays hold something other than the chosen region's result."""
        roi = self._state.current
        return bool(roi and roi.result) and self._overlays.owner is not self

    def offer(self, result: Result, maps: Maps) -> None:
        """Take the maps of a result that has just been made, so that they need no unpacking."""
        self._fresh = [*self._fresh[: len(result.opinions) - 1], (result.opinions[-1], maps)]

    def redraw(self) -> None:
        self._requested = ()
        self._follow()

    def show_evidence(self, name: str) -> None:
        if self.maps:
            self.evidence_for = name
            self._name_subject(self.maps)
            self._overlays.draw(self._state.image, drawing.evidence(self.maps, name))
            self.changed.emit()

    def store_corrections(self) -> None:
        """Store in the review whatever the user has painted on the nuclei or the superpixels."""
        for kind, before in list(self.paintables.items()):
            layer = self._overlays.main_layer(CORRECTABLE[kind])
            roi = self._state.review.roi(self._roi_id)
            if not roi or layer is None or layer.multiscale:
                continue
            if not np.array_equal(layer.data, before.found.labels):
                self.paintables[kind] = before.repainted(np.array(layer.data))
                painted = Correction(place=before.packed_place, labels=pack({"labels": layer.data}))
                roi = roi.revised(corrections=roi.corrections | {kind: painted})
                self._state.update(self._state.review.with_roi(roi))
                self._recolour(kind)

    def _follow_image(self) -> None:
        if self._overlays.owner in (self, None):
            self._overlays.claim(None)
            self._overlays.move_to(self._state.image)
            self._requested = ()

    def _follow(self) -> None:
        roi = self._state.current
        opinions = roi.result.opinions if roi and roi.result else ()
        if not (opinions and self._requested and opinions[0] is self._requested[0]):
            if opinions or self._overlays.owner is self:
                self._overlays.claim(self if opinions else None)
            self._requested = ()
        is_due = len(opinions) > len(self._requested) and self._overlays.owner is self
        if roi and roi.result and is_due:
            self._roi_id, self._requested = roi.id, opinions
            work = partial(_parts, roi, roi.result, self._drawn, self._fresh)
            self.runner.start(work, self._show)
        self._hide_stale_evidence()
        self._follow_retypings()

    def _follow_retypings(self) -> None:
        roi = self._state.current
        if not (roi and roi.result and self.is_measured and self.maps):
            return
        marks = roi.retypings if roi.revision != roi.result.revision else ()
        if marks != self._retypings:
            self._retypings = marks
            retyped = self._name_subject(self.maps)
            self._recolour("nuclei")
            self._overlays.update(drawing.cell_graph(retyped))

    def _recolour(self, kind: Correctable) -> None:
        """Show the types and classes as the user's corrections leave them."""
        shown, subject = self.paintables.get(kind), self._overlays.subject
        if shown is None or shown.found.types is None or subject is None or self.maps is None:
            return
        if kind == "nuclei":
            shown = shown._replace(found=with_retypings(shown.found, shown.place, self._retypings))
        self._overlays.update(
            paintable_drawings(kind, shown, subject.maps.nuclei, self.maps.concepts)
        )

    def _name_subject(self, maps: Maps) -> Maps:
        """Give the pointer and the legend the maps with the user's types, and return those."""
        if self._retypings and maps.nuclei is not None:
            maps = replace(maps, nuclei=with_retypings(maps.nuclei, maps.region, self._retypings))
        self._overlays.subject = Subject(self._state.image, maps, self.evidence_for)
        return maps

    def _hide_stale_evidence(self) -> None:
        """Hide only the heatmaps of a stale result. The user corrects the other layers."""
        roi = self._state.current
        is_stale = bool(roi and self._state.review.is_stale(roi))
        if self._overlays.owner is self:
            self._overlays.hide_temporarily(_HEATMAPS if is_stale else ())

    def _show(self, part: _Part) -> None:
        self.maps, self.is_measured = part.maps, part.is_last
        if part.is_last:
            self._drawn = (*self._drawn, part.maps)
        self.paintables |= part.paintables
        self.evidence_for = part.evidence_for or self.evidence_for
        self._retypings = ()
        self._name_subject(part.maps)
        self._overlays.draw(self._state.image, part.drawings)
        self._follow_retypings()
        self.changed.emit()

    def _on_claimed(self) -> None:
        self.runner.cancel()
        self.maps, self.evidence_for, self._drawn, self.paintables = None, None, (), {}
        self.changed.emit()


def _parts(
    roi: Roi,
    result: Result,
    drawn: tuple[Maps, ...],
    fresh: list[tuple[Opinion, Maps]],
    _: Progress,
) -> Iterator[_Part]:
    """Yield what each opinion adds after those that are `drawn`, with its evidence first."""
    before = drawn[-1] if drawn else NO_MAPS
    for opinion in result.opinions[len(drawn) :]:
        now = next((maps for each, maps in fresh if each is opinion), None)
        if now is None:
            earlier = Maps(unpack_place(result.place)) if before is NO_MAPS else before
            now = result.extended(earlier, opinion, opinion.unpacked(earlier))
        drawings: list[Drawing] = []
        if now.hierarchy and now.hierarchy is not before.hierarchy:
            for name in result.shown_unasked(opinion, now)[:1]:
                yield _Part(now, name, drawing.evidence(now, name), {}, is_last=False)
            drawings += drawing.graphs(now)
        is_named = bool(opinion.says.classes)
        if now.patterns is not before.patterns:
            drawn_now = [replace(each, is_always_shown=is_named) for each in drawing.patterns(now)]
            yield _Part(now, None, drawn_now, {}, is_last=False)
        # Superpixels tell where the glass is, whichever opinion brings them.
        has_new_superpixels = now.superpixels is not before.superpixels
        if has_new_superpixels or now.lesion is not before.lesion:
            drawings += drawing.lesion(now)
        if has_new_superpixels or now.tiles is not before.tiles:
            # A streamed biopsy may have no other heatmap.
            is_shown = now.nuclei is None and now.patterns is None and is_named
            drawings += [replace(each, is_always_shown=is_shown) for each in drawing.attention(now)]
        if now.tiles is not before.tiles:
            drawings += drawing.multiscale_graph(now)
        if now.normalised is not None and before.normalised is None:
            drawings += drawing.normalised(now.region, now.normalised.pixels)
        paintables: dict[Correctable, Paintable] = {}
        for kind, name in MAP_OF.items():
            if getattr(now, name) is not getattr(before, name):
                paintables[kind] = paintable(kind, roi, result, now)
                drawings += paintable_drawings(kind, paintables[kind], now.nuclei, now.concepts)
        yield _Part(now, None, drawings, paintables, is_last=True)
        before = now
