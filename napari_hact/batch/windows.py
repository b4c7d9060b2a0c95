"""One window of a scan: a glance at it, or its classification in detail."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_hact.analysis.glance import GLANCE_MPP, glance
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.entities.tissue import require_area
from napari_hact.images.grids import RGB, Mask, resize
from napari_hact.images.picture import Extent
from napari_hact.images.region import Region
from napari_hact.models.model import Model
from napari_hact.review.scan import Scan, Window
from napari_hact.runtime.errors import RefusedError
from napari_hact.spec.answer import Answer

type Place = tuple[int, int]

_GLANCED = "This window was only glanced at, which rules out no class."
# What lets through more of the light than this holds no stain. Glass is at least this bright.
_CLEAR, _DIMMEST_GLASS = 0.85, 220
_GREY, _FAT_PIXELS = 20, 15


class Look(NamedTuple):
    window: Window
    other_organ: float | None = None
    """A glance's log odds that this is not the model's organ."""


def glanced(extent: Extent, plan: Scan, model: Model, place: Place) -> Look:
    stages = Stages(_part(extent, plan, place).read(GLANCE_MPP))
    try:
        stages.require_tissue()
    except RefusedError as reason:
        return _refused(Answer.of_error(reason), stages.region, plan, place)
    seen = glance(stages, model, plan.cells)
    answer = Answer(
        status="uncertain",
        message=f"{_GLANCED} {model.card.scope}",
        probabilities=seen.probabilities,
        among=tuple(seen.probabilities),
        tissue_mm2=stages.tissue_mm2(),
    )
    maps = plan.stored_maps(stages.tissue(), seen.lesion)
    return Look(_window(answer, place, is_glanced=True, **maps), seen.other_organ)


def in_detail(extent: Extent, plan: Scan, model: Model, place: Place) -> Look:
    stages = Stages(_part(extent, plan, place).read(model.card.preprocessing.stain.mpp))
    analysis = analyse(stages, model, explainer=None)
    if (answer := analysis.answer).status == "refused":
        return _refused(answer, stages.region, plan, place)
    lesion = analysis.maps.lesion if answer.is_meaningful else None
    return Look(_window(answer, place, **plan.stored_maps(stages.tissue(), lesion)))


def _refused(answer: Answer, region: Region, plan: Scan, place: Place) -> Look:
    """Dust is not H&E either, but must not be listed as tissue that could not be judged."""
    if (window := _window(answer, place)).is_bare:
        return Look(window)
    stained = _stained(region.at(GLANCE_MPP))
    stained &= region.inside(stained.shape)
    try:
        require_area(stained.sum() * GLANCE_MPP**2 / 1e6)
    except RefusedError as reason:
        return Look(_window(Answer.of_error(reason), place))
    touched = resize(stained.astype(np.float32), plan.fine_cells) > 0
    return Look(_window(answer, place, **plan.stored_maps(touched, None)))


def _stained(pixels: RGB) -> Mask:
    channels = cv2.split(pixels)
    darkest, brightest = np.minimum.reduce(channels), np.maximum.reduce(channels)
    dark = darkest < _CLEAR * max(float(np.percentile(darkest, 90)), _DIMMEST_GLASS)
    # Dust is grey. Fat shows only thin walls of colour, which stand for the cells between them.
    walls = dark & (brightest - darkest > _GREY)
    return dark | cv2.dilate(walls.view(np.uint8), np.ones((_FAT_PIXELS,) * 2)).view(bool)


def _part(extent: Extent, plan: Scan, place: Place) -> Extent:
    return extent.part(plan.grid, *(slice(start, start + 1) for start in place))


def _window(answer: Answer, place: Place, **more: object) -> Window:
    return Window.model_validate(dict(answer) | {"row": place[0], "column": place[1]} | more)
