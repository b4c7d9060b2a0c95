"""Showing the chosen region's result as overlays, and storing the corrections painted on them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_hact.analysis.corrections import Correctable, Correction
from napari_hact.analysis.findings import Findings, unpack_place
from napari_hact.analysis.packing import Packed, pack
from napari_hact.analysis.review import Opinion, Result, ReviewedRegion
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import Labels
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.drawing import Drawing
from napari_hact.viewer.layers.overlays import Overlays, Subject
from napari_hact.viewer.state.review import Desk
from napari_hact.viewer.worker import FILES, Runner, soon

CORRECTABLE: dict[Correctable, drawing.Toggle] = {
    "nuclei": drawing.NUCLEI,
    "regions": drawing.REGIONS,
}
_HEATMAPS = drawing.EVIDENCE, drawing.NUCLEAR_EVIDENCE, drawing.ATTENTION
_DRAW = {"nuclei": drawing.nuclei, "regions": drawing.tissue_regions}

Canvases = dict[Correctable, tuple[Packed, Labels]]
"""The place and the labels of each layer that can be painted on, as they were last kept."""


class _Part(NamedTuple):
    findings: Findings
    evidence_for: str | None
    drawings: list[Drawing]
    canvases: Canvases
    is_last: bool
    """Of its opinion."""


class ResultLayers(QObject):
    changed = Signal()

    def __init__(self, desk: Desk, overlays: Overlays) -> None:
        super().__init__()
        self._desk, self._overlays = desk, overlays
        self.runner = Runner(self, FILES)
        self.findings: Findings | None = None
        self.evidence_for: str | None = None
        self._region: UUID | None = None
        self._asked: tuple[Opinion, ...] = ()
        self.is_measured = False
        """Whether the findings' concepts are ready."""
        self._drawn: tuple[Findings, ...] = ()
        self._canvases: Canvases = {}
        self._paint_keeper = soon(self, self.keep_paint)
        desk.opened.connect(self._follow_image)
        desk.changed.connect(self._follow)
        overlays.claimed.connect(self._on_claimed)
        overlays.corrected.connect(self._paint_keeper.start)
        self.runner.failed.connect(desk.failed)

    @property
    def is_displaced(self) -> bool:
        """Whether the layers hold something else than the chosen region's result."""
        region = self._desk.current
        return bool(region and region.result) and self._overlays.owner is not self

    def redraw(self) -> None:
        self._asked = ()
        self._follow()

    def show_evidence(self, name: str) -> None:
        if self.findings:
            self.evidence_for = name
            self._overlays.subject = Subject(self._desk.image, self.findings, name)
            self._overlays.draw(self._desk.image, drawing.evidence(self.findings, name))
            self.changed.emit()

    def keep_paint(self) -> None:
        for kind, (place, before) in self._canvases.items():
            for layer in self._overlays.layers(CORRECTABLE[kind]):
                region = self._desk.review.region(self._region)
                if region and not layer.multiscale and not np.array_equal(layer.data, before):
                    self._canvases[kind] = place, np.array(layer.data)
                    painted = Correction(place=place, labels=pack({"labels": layer.data}))
                    region = region.revised(corrections=region.corrections | {kind: painted})
                    self._desk.update(self._desk.review.with_region(region))

    def _follow_image(self) -> None:
        if self._desk.image is not None and self._overlays.owner in (self, None):
            self._overlays.claim(None)
            self._overlays.move_to(self._desk.image)
            self._asked = ()

    def _follow(self) -> None:
        region = self._desk.current
        opinions = region.result.opinions if region and region.result else ()
        if not (opinions and self._asked and opinions[0] is self._asked[0]):
            if opinions or self._overlays.owner is self:
                self._overlays.claim(self if opinions else None)
            self._asked = ()
        is_due = len(opinions) > len(self._asked) and self._overlays.owner is self
        if region and region.result and is_due:
            self._region, self._asked = region.id, opinions
            work = partial(_parts, region, region.result, self._drawn)
            self.runner.start(work, self._show)
        self._hide_stale_evidence()

    def _hide_stale_evidence(self) -> None:
        """The other layers stay, as they are what the user corrects."""
        region = self._desk.current
        is_stale = bool(region and self._desk.review.is_stale(region))
        if self._overlays.owner is self:
            self._overlays.withhold(_HEATMAPS if is_stale else ())

    def _show(self, part: _Part) -> None:
        self.findings, self.is_measured = part.findings, part.is_last
        if part.is_last:
            self._drawn = (*self._drawn, part.findings)
        self._canvases |= part.canvases
        self.evidence_for = part.evidence_for or self.evidence_for
        self._overlays.subject = Subject(self._desk.image, self.findings, self.evidence_for)
        self._overlays.draw(self._desk.image, part.drawings)
        self.changed.emit()

    def _on_claimed(self) -> None:
        self.runner.cancel()
        self.findings, self.evidence_for, self._drawn, self._canvases = None, None, (), {}
        self.changed.emit()


def _parts(
    region: ReviewedRegion, result: Result, drawn: tuple[Findings, ...], _: Progress
) -> Iterator[_Part]:
    """What each opinion adds, after those that are `drawn`. Its evidence goes ahead."""
    had = drawn[-1] if drawn else Findings(unpack_place(result.place))
    for opinion in result.opinions[len(drawn) :]:
        now = result.extended(had, opinion)
        drawings: list[Drawing] = []
        if now.graphs and now.graphs is not had.graphs:
            for name in result.shown_unasked(opinion, now)[:1]:
                yield _Part(now, name, drawing.evidence(now, name), {}, is_last=False)
            drawings += drawing.graphs(now.region, now.graphs)
        if now.tiles and now.attention is not None and now.tiles is not had.tiles:
            attention, graph = drawing.multiscale(now.region, now.tiles, now.attention)
            # A streamed biopsy has no other heatmap.
            is_shown = now.nuclei is None and bool(opinion.says.classes)
            drawings += [replace(attention, is_always_shown=is_shown), graph]
        if now.normalised is not None and had.normalised is None:
            drawings += drawing.normalised(now.region, now.normalised)
        canvases: Canvases = {}
        for kind in CORRECTABLE:
            if (found := getattr(now, kind)) is not getattr(had, kind):
                packed, place = result.place, now.region
                if (painted := region.corrections.get(kind)) and region.revision != result.revision:
                    packed, (place, labels) = painted.place, painted.painted()
                    found = Segmentation(labels, place.size_um)
                canvases[kind] = packed, found.labels
                (outlines,) = _DRAW[kind](place, found)
                features = {"index": 1 + np.arange(len(now.nuclei or ())), **now.concepts}
                features |= now.nuclei.type_columns if now.nuclei else {}
                style = outlines.style | ({"features": features} if kind == "nuclei" else {})
                drawings.append(replace(outlines, style=style, is_correctable=True))
        yield _Part(now, None, drawings, canvases, is_last=True)
        had = now
