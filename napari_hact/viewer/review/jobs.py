"""The Review dock's jobs for the networks' thread. They import torch only when they run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_hact.analysis.maps import NO_MAPS, Maps
from napari_hact.batch.cases import ListedCase
from napari_hact.images.picture import EVERY_PIXEL, Extent
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.models.evidence import DEFAULT_EXPLAINER, Explainer
from napari_hact.review.result import Result
from napari_hact.review.review import Review, Roi, Slide
from napari_hact.review.scan import Scan
from napari_hact.runtime.bundled import BUNDLED_MODELS, SAMPLE
from napari_hact.runtime.errors import InputError, RefusedError, TooLargeError
from napari_hact.runtime.process import release_gaps_now_and_then
from napari_hact.runtime.progress import Progress, part
from napari_hact.spec.answer import ModelNote
from napari_hact.training.datasets.training_set import TrainingSet

if TYPE_CHECKING:
    from napari_hact.analysis.stages import Stages
    from napari_hact.models.model import Model
    from napari_hact.spec.card import ModelCard

# The second model waits this long, so that the first answer is drawn with every core.
_DRAWING_SECONDS = 0.12


class ChosenModel(NamedTuple):
    """A model, and how it is to be run."""

    name: str
    question: int | None
    device: str

    def loaded(self) -> Model:
        from napari_hact.models.model import load_model

        model = load_model(self.name, self.device)
        return model if self.question is None else model.asking(self.question)


def load(names: tuple[str, ...], device: str) -> Iterator[tuple[str, Model]]:
    from napari_hact.analysis import api
    from napari_hact.models.model import load_model
    from napari_hact.review import classifying  # noqa: F401

    for name in names:
        yield name, (model := load_model(name, device))
        # The first pass of a network is slow, so it is made before the first click.
        if name in BUNDLED_MODELS:
            api.classify(read_picture(SAMPLE).pixels[300:500, 450:650], 0.5, model=model)


def list_models() -> Iterator[dict[str, ModelCard]]:
    from napari_hact.spec.folder import installed_models

    yield installed_models()


def classify(
    chosen: ChosenModel,
    explainer: Explainer,
    rois: Sequence[Roi],
    whole: Extent,
    stages_for: Callable[[Region], Stages],
    progress: Progress,
) -> Iterator[tuple[Roi, Result | InputError, Maps]]:
    """Yield each region's result, and again with a second opinion if another model gives one."""
    from napari_hact.review.classifying import results
    from napari_hact.spec.folder import second_opinion

    def models() -> Iterator[Model]:
        """The second is loaded only after the first has answered."""
        yield chosen.loaded()
        time.sleep(_DRAWING_SECONDS / len(rois))
        if other := second_opinion(chosen.name, chosen._replace(question=None).loaded().card):
            yield chosen._replace(name=other).loaded()

    for done, roi in enumerate(rois):
        share = part(progress, done / len(rois), (done + 1) / len(rois))
        try:
            extent = whole.picture.extent(whole.pixel_size, roi.outline)
            for result, maps in results(roi, extent, models(), stages_for, share, explainer):
                yield roi, result, maps
        except InputError as error:
            yield roi, error, NO_MAPS
        release_gaps_now_and_then()


def scan(
    chosen: ChosenModel, extent: Extent, progress: Progress, *, every_window: bool = False
) -> Iterator[Scan]:
    from napari_hact.batch.scanning import scan_steps

    return scan_steps(extent, chosen.loaded(), progress, every_window=every_window)


class Answered(NamedTuple):
    case: ListedCase
    slide: Slide | None
    outcome: Callable[[Review], Review] | InputError
    """What adds the answer to the case's review, or else why there is none."""


def classify_cases(
    chosen: ChosenModel, note: ModelNote, cases: Sequence[ListedCase], progress: Progress
) -> Iterator[Answered | None]:
    """Yield each region's finished result, and None wherever a click may take its turn."""
    for done, case in enumerate(cases):
        # The stage is not passed on, as even that could tell a blinded reader something.
        stage = f"Case {done + 1:,} of {len(cases):,}"
        share = partial(
            _as_stage, stage, part(progress, done / len(cases), (done + 1) / len(cases))
        )
        try:
            yield from _classify_case(chosen, note, case, share)
        except InputError as error:
            yield Answered(case, None, error)


def _as_stage(stage: str, progress: Progress, _: str, fraction: float) -> None:
    progress(stage, fraction)


def _classify_case(
    chosen: ChosenModel, note: ModelNote, case: ListedCase, progress: Progress
) -> Iterator[Answered | None]:
    """An image that is too large to classify as one is scanned."""
    from napari_hact.analysis.stages import Stages

    review, rois = case.review, case.due(note)
    if not (review and rois):
        return
    picture = case.picture()
    whole, slide = picture.extent(review.pixel_size), Slide.of(picture, case.item.path.name)
    for done, roi in enumerate(rois):
        share = part(progress, done / len(rois), (done + 1) / len(rois))
        last: Result | InputError | Scan | None = None
        for step in classify(chosen, DEFAULT_EXPLAINER, [roi], whole, Stages, share):
            last = step[1]
            yield None
        if isinstance(last, TooLargeError) and not roi.strokes:
            for so_far in scan(chosen, whole, share):
                last = so_far
                yield None
        if isinstance(last, Result):
            yield Answered(case, slide, partial(Review.with_result, roi=roi, result=last))
        elif isinstance(last, Scan):
            yield Answered(case, slide, partial(Review.model_copy, update={"scan": last}))
        else:
            yield Answered(case, slide, InputError(f"Region {roi.number}: {last}"))


def keep_region(extent: Extent, folder: Path, label: str, patient: str, origin: str) -> None:
    from napari_hact.analysis.stages import Stages

    stages = Stages(extent.read(EVERY_PIXEL))
    stages.require_tissue()
    TrainingSet(folder).add(stages.region, label, patient, origin)


def keep_diagnosed(
    cases: Sequence[ListedCase], folder: Path, progress: Progress
) -> Iterator[str | InputError | None]:
    """Yield the label of each region that joins a training set, or why it cannot, and then None."""
    due = [(case, case.review, *each) for case in cases if case.review for each in case.diagnosed()]
    for done, (case, review, roi, label) in enumerate(due):
        progress(f"Region {done + 1:,} of {len(due):,}", done / len(due))
        try:
            if review.pixel_size is None:
                raise InputError("It has no pixel size.")
            extent = case.picture().extent(review.pixel_size, roi.outline)
            keep_region(extent, folder, label, review.patient, str(case.path))
        except (InputError, RefusedError) as error:
            yield InputError(f"Left out {case.item.title}, region {roi.number}: {error}")
        else:
            yield label
    yield None
