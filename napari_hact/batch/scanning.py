"""Scanning a slide: finding its tissue and classifying it window by window, in level memory."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from math import sqrt
from pathlib import Path

import numpy as np
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.api import ImageSource, as_model, as_picture
from napari_hact.analysis.pipeline import analyse_extent
from napari_hact.batch.journal import Journal
from napari_hact.entities.tissue import rough_tissue
from napari_hact.images.grids import Shape, shape_at
from napari_hact.images.picture import Extent
from napari_hact.models.model import Model
from napari_hact.review.scan import MAX_WINDOWS, Scan, Window
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.workers import HERE, Workers
from napari_hact.spec.answer import ModelNote
from napari_hact.spec.card import Trust

# A small focus is missed in a large window.
_WINDOW_MM2 = 0.25
_WINDOW_RANGE_MM2 = 0.02, 2.0


def scan(
    slide: ImageSource,
    mpp: float | None = None,
    *,
    model: str | Path | Model = DEFAULT_MODEL,
    outline: BaseGeometry | None = None,
    scene: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Scan:
    """Classify all of a slide's tissue, or that within `outline`. A stopped scan resumes."""
    extent = as_picture(slide, scene).extent(mpp, outline)
    return deque(scan_steps(extent, as_model(model, device), progress), maxlen=1)[0]


def scan_steps(
    extent: Extent, model: Model, progress: Progress, workers: Workers = HERE
) -> Iterator[Scan]:
    """Yield what is known from before, and then the scan after each window.

    The fraction that `progress` gets is of the work that was left, so it gives the time left.
    """
    progress("Finding the tissue", 0.0)
    grid = shape_at(extent.size_um, 1000 * sqrt(_window_mm2(model.card.trust)))
    if grid[0] * grid[1] > MAX_WINDOWS:
        raise InputError(
            f"The slide is over the limit of {MAX_WINDOWS:,} windows. Check the pixel size."
        )
    # Ink and slivers get a window too, so that what cannot be judged shows as refused.
    places = [(row, column) for row, column in np.argwhere(rough_tissue(extent, grid)).tolist()]
    so_far = Scan(
        model=ModelNote.of(model.card),
        pixel_size=extent.pixel_size,
        box=extent.box,
        grid=grid,
        planned=len(places),
    )
    journal = Journal(extent.picture.fingerprint, extent.outline.wkb, so_far)
    windows = {place: Window(**known) for place in places if (known := journal.get(place))}
    left = [place for place in places if place not in windows]
    ended = workers.run([partial(_window, extent, grid, place, model) for place in left])
    unread: list[InputError] = []
    for done in range(len(left) + 1):
        yield so_far.model_copy(
            update={"windows": tuple(windows[p] for p in places if p in windows)}
        )
        if done < len(left):
            progress(f"Window {len(windows) + 1:,} of {len(places):,}", done / len(left))
            index, result = next(ended)
            try:
                windows[left[index]] = result()
            except InputError as error:  # One damaged tile must not hide the rest of the slide.
                unread.append(error)
            else:
                journal.add(left[index], windows[left[index]].model_dump())
    if unread:
        raise InputError(f"{len(unread):,} of the windows could not be classified. {unread[0]}")


def _window(extent: Extent, grid: Shape, place: tuple[int, int], model: Model) -> Window:
    part = extent.part(grid, *(slice(start, start + 1) for start in place))
    answer = analyse_extent(part, model, explainer=None).answer
    return Window(**dict(answer), row=place[0], column=place[1])


def _window_mm2(trust: Trust) -> float:
    """Within the sizes that the model was checked on, also when half of it is glass."""
    fitted = min(max(_WINDOW_MM2, 2 * trust.min_tissue_mm2), 0.8 * trust.max_tissue_mm2)
    return float(np.clip(fitted, *_WINDOW_RANGE_MM2))
