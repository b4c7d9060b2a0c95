"""The Review dock's jobs for the networks' thread. They import torch only when they run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from napari_hact.analysis.maps import NO_MAPS, Maps
from napari_hact.images.picture import Extent
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.models.evidence import Explainer
from napari_hact.review.result import Result
from napari_hact.review.review import Roi
from napari_hact.review.scan import Scan
from napari_hact.runtime.bundled import BUNDLED_MODELS, SAMPLE
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.process import release_gaps_now_and_then
from napari_hact.runtime.progress import Progress, part

if TYPE_CHECKING:
    from napari_hact.analysis.stages import Stages
    from napari_hact.models.model import Model
    from napari_hact.spec.card import ModelCard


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


def scan(chosen: ChosenModel, extent: Extent, progress: Progress) -> Iterator[Scan]:
    from napari_hact.batch.scanning import scan_steps

    return scan_steps(extent, chosen.loaded(), progress)
