"""Classifying one region of a review, with its corrections and a second opinion."""

import time
from collections.abc import Callable, Iterable, Iterator

from napari_hact.analysis.corrections import Correctable
from napari_hact.analysis.findings import pack_findings, pack_place, preview_mpp
from napari_hact.analysis.opinion import ModelNote
from napari_hact.analysis.pipeline import analyse, is_streamed
from napari_hact.analysis.result import Analysis
from napari_hact.analysis.review import Opinion, Result, ReviewedRegion
from napari_hact.analysis.stages import Stages
from napari_hact.analysis.streaming import analyse_streamed
from napari_hact.images.picture import Extent
from napari_hact.images.region import Region
from napari_hact.models.evidence import DEFAULT_EXPLAINER, Explainer
from napari_hact.models.model import Model
from napari_hact.runtime.progress import Progress, part


def results(
    region: ReviewedRegion,
    extent: Extent,
    models: Iterable[Model],
    stages_for: Callable[[Region], Stages],
    progress: Progress,
    explainer: Explainer = DEFAULT_EXPLAINER,
) -> Iterator[Result]:
    """Yield the first model's result, and then the same with a second model's opinion."""
    started, models = time.perf_counter(), iter(models)
    model = next(models)
    stages: Stages | None = None
    own: dict[Correctable, object] = {}
    if is_streamed(extent, model):
        first = analyse_streamed(extent, model, progress)
        place = extent.glance(preview_mpp(extent.size_um))
    else:
        stages = stages_for(place := extent.read(model.card.preprocessing.stain.mpp))
        _apply_corrections(region, stages, model)
        first = analyse(stages, model, explainer=explainer, progress=progress)
        own = {"nuclei": stages.own_nuclei, "regions": stages.own_regions}
    result = Result(
        revision=region.revision,
        pixel_size=extent.pixel_size,
        place=pack_place(place),
        opinions=(_opinion(first),),
        explainer=explainer,
        own_labels=tuple(kind for kind, labels in own.items() if labels is not None),
        seconds=time.perf_counter() - started,
        device=model.device.type.upper(),
    )
    yield result
    if stages and first.prediction and (other := next(models, None)):
        second = analyse(stages, other, explainer=explainer, progress=part(progress, 1.0, 1.0))
        yield result.model_copy(update={"opinions": (*result.opinions, _opinion(second, first))})


def _apply_corrections(region: ReviewedRegion, stages: Stages, model: Model) -> None:
    settings = model.card.preprocessing
    if nuclei := region.corrections.get("nuclei"):
        stages.own_nuclei = nuclei.applied(
            stages.region, lambda: stages.nuclei(settings, model.nuclei)
        )
    if regions := region.corrections.get("regions"):
        stages.own_regions = regions.applied(stages.region, lambda: stages.regions(settings))


def _opinion(analysis: Analysis, first: Analysis | None = None) -> Opinion:
    return Opinion.of(
        analysis,
        model=ModelNote.of(analysis.card),
        n_regions=None if analysis.regions is None else len(analysis.regions),
        findings=pack_findings(analysis, first),
    )
