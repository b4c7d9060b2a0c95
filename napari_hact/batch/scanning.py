"""Scanning a slide in level memory: a glance at all its tissue, then the suspicious in detail."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil, isqrt, prod, sqrt
from pathlib import Path

import numpy as np
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.api import ImageSource, as_model, as_picture
from napari_hact.analysis.glance import can_glance
from napari_hact.batch.journal import Journal
from napari_hact.batch.windows import Look, Place, glanced, in_detail
from napari_hact.entities.tissue import rough_tissue
from napari_hact.images.grids import shape_at
from napari_hact.images.picture import Extent
from napari_hact.models.model import Model
from napari_hact.review.scan import MAX_CELLS, MAX_WINDOWS, Scan, Window
from napari_hact.review.slide_map import SlideMap
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.lanes import in_lanes
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.runtime.workers import HERE, Workers
from napari_hact.spec.answer import ModelNote
from napari_hact.spec.card import Trust

# A small focus is missed in a large window.
_WINDOW_MM2 = 0.25
_WINDOW_RANGE_MM2 = 0.02, 2.0
_CELL_UM = 50
# How much is classified in detail: this share of the tissue, and at least this many windows.
_DETAIL_SHARE, _FEWEST_IN_DETAIL = 0.3, 10
_SLIVER = 0.1


def scan(
    slide: ImageSource,
    mpp: float | None = None,
    *,
    model: str | Path | Model = DEFAULT_MODEL,
    outline: BaseGeometry | None = None,
    scene: int | None = None,
    device: str = "auto",
    every_window: bool = False,
    progress: Progress = silent,
) -> Scan:
    """Map all of a slide's tissue, or that within `outline`. A stopped scan resumes.

    The less suspicious windows are only glanced at, unless `every_window` is set.
    """
    extent = as_picture(slide, scene).extent(mpp, outline)
    steps = scan_steps(extent, as_model(model, device), progress, every_window=every_window)
    return deque(steps, maxlen=1)[0]


def scan_steps(
    extent: Extent,
    model: Model,
    progress: Progress,
    workers: Workers = HERE,
    *,
    every_window: bool = False,
) -> Iterator[Scan]:
    """Yield what is known from before, and then the scan after each window.

    The fraction that `progress` gets is of the work that was left, so it gives the time left.
    """
    progress("Finding the tissue", 0.0)
    scanner = _Scanner(extent, model, workers)
    if can_glance(model.card) and len(scanner.places) > _FEWEST_IN_DETAIL:
        left = [place for place in scanner.places if place not in scanner.glances]
        share = (0.1 if every_window else 0.35) * len(left) / len(scanner.places)
        yield from scanner.glance_at(left, part(progress, 0.0, share))
        progress = part(progress, share, 1.0)
        wanted = scanner.most_suspicious(every_window)
    else:
        wanted = scanner.places
    yield from scanner.classify(wanted, progress)
    # In detail, a lesion can fall apart into pieces that lack an answer.
    while more := [each for each in scanner.unanswered() if each not in scanner.wanted]:
        yield from scanner.classify(more, part(progress, 0.99, 1.0))
    yield scanner.so_far(is_ended=True)
    if unread := scanner.unread:
        raise InputError(f"{len(unread):,} of the windows could not be classified. {unread[0]}")


class _Scanner:
    def __init__(self, extent: Extent, model: Model, workers: Workers) -> None:
        self._extent, self._model, self._workers = extent, model, workers
        grid = shape_at(extent.size_um, 1000 * sqrt(_window_mm2(model.card.trust)))
        if prod(grid) > MAX_WINDOWS:
            raise InputError(
                f"The slide is over the limit of {MAX_WINDOWS:,} windows. Check the pixel size."
            )
        # Ink and slivers get a window too, so that what cannot be judged shows as refused.
        shares = rough_tissue(extent, grid)
        places = [(row, column) for row, column in np.argwhere(shares).tolist()]
        self.places = sorted(places, key=lambda each: bool(shares[each] < _SLIVER))
        window_um = extent.size_um[0] / grid[0], extent.size_um[1] / grid[1]
        cells = np.minimum(shape_at(window_um, _CELL_UM), isqrt(MAX_CELLS // prod(grid)))
        self._plan = Scan(
            model=ModelNote.of(model.card),
            pixel_size=extent.pixel_size,
            box=extent.box,
            grid=grid,
            planned=len(places),
            cells=cells.tolist(),
        )
        self._journal = Journal(extent.picture.fingerprint, extent.outline.wkb, self._plan)
        self.glances, self._details = self._known(glanced), self._known(in_detail)
        self.wanted: set[Place] = set()
        self.unread: list[InputError] = []

    def glance_at(self, places: Sequence[Place], progress: Progress) -> Iterator[Scan]:
        for done in self._run(glanced, places, self.glances):
            yield self.so_far()
            count = f"{len(self.glances) + 1:,} of {len(self.places):,}"
            progress(f"Glancing at window {count}", done / len(places))

    def classify(self, places: Sequence[Place], progress: Progress) -> Iterator[Scan]:
        self.wanted |= set(places)
        left = [place for place in places if place not in self._details]
        for done in self._run(in_detail, left, self._details):
            yield self.so_far()
            count = f"{len(self.wanted) - len(left) + done + 1:,} of {len(self.wanted):,}"
            progress(f"Window {count}", done / len(left))

    def so_far(self, *, is_ended: bool = False) -> Scan:
        windows = self._glanced_windows()
        for place, (window, _) in self._details.items():
            # A glance at the whole slide knows the organ better than one odd window does.
            if window.probabilities and not window.lesion and place in windows:
                window = window.model_copy(update={"lesion": windows[place].lesion})
            windows[place] = window
        waiting = max(len(self.wanted - self._details.keys()), int(not is_ended))
        ordered = tuple(windows[place] for place in sorted(windows))
        return self._plan.model_copy(update={"windows": ordered, "waiting": waiting})

    def most_suspicious(self, every_window: bool) -> list[Place]:
        """The places to classify in detail: first one in each lesion, and then the rest."""
        windows = tuple(each for each in self._glanced_windows().values() if each.is_glanced)
        rough = self._plan.model_copy(update={"windows": windows})
        urgency = {each.place: (-(rough.suspicion(each) or 0), each.place) for each in windows}
        firsts = {each.windows[0].place for each in SlideMap(rough).lesions}
        ranked = sorted(urgency, key=lambda each: (each not in firsts, urgency[each]))
        # A closer look may accept what a glance refused.
        refused = [at for at, each in sorted(self.glances.items()) if each.window.is_unjudged]
        if every_window or self._is_another_organ():
            return ranked + refused
        tissue_mm2 = sum(each.tissue_mm2 or 0 for each in windows)
        count = ceil(_DETAIL_SHARE * tissue_mm2 * prod(rough.grid) / self._extent.span_mm2)
        return ranked[: max(count, len(firsts), _FEWEST_IN_DETAIL)] + refused

    def unanswered(self) -> list[Place]:
        """A place in each lesion that was only glanced at."""
        lesions = SlideMap(self.so_far()).lesions
        return sorted({each.windows[0].place for each in lesions if each.answer is None})

    def _glanced_windows(self) -> dict[Place, Window]:
        windows = {place: each.window for place, each in self.glances.items()}
        if self._is_another_organ():
            return {at: each.model_copy(update={"lesion": ""}) for at, each in windows.items()}
        return windows

    def _is_another_organ(self) -> bool:
        """If so, the glance's map means nothing."""
        limit = self._model.card.trust.doubtful_organ
        excess = sum(
            (odds - limit) * (window.tissue_mm2 or 0)
            for window, odds in self.glances.values()
            if odds is not None and limit is not None
        )
        return excess > 0

    def _known(self, look: Callable[..., Look]) -> dict[Place, Look]:
        entries = {place: self._journal.get((look.__name__, place)) for place in self.places}
        return {at: Look(Window(**each[0]), each[1]) for at, each in entries.items() if each}

    def _run(
        self, look: Callable[..., Look], places: Sequence[Place], found: dict[Place, Look]
    ) -> Iterator[int]:
        """Before each window, yield how many are done."""
        calls = [partial(look, self._extent, self._plan, self._model, each) for each in places]
        # A glance is too small to keep all the cores busy.
        is_shared = look is glanced and self._workers is HERE and self._model.device.type == "cpu"
        ended = in_lanes(calls) if is_shared else self._workers.run(calls)
        for done in range(len(places)):
            yield done
            index, result = next(ended)
            try:
                window, other_organ = found[places[index]] = result()
            except InputError as error:  # One damaged tile must not hide the rest of the slide.
                self.unread.append(error)
            else:
                self._journal.add((look.__name__, window.place), (window.model_dump(), other_organ))


def _window_mm2(trust: Trust) -> float:
    """Within the sizes that the model was checked on, also when half of it is glass."""
    fitted = min(max(_WINDOW_MM2, 2 * trust.min_tissue_mm2), 0.8 * trust.max_tissue_mm2)
    return float(np.clip(fitted, *_WINDOW_RANGE_MM2))
