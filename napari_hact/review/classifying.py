"""Classifying one region of a review, with its corrections and a second opinion."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from napari_hact.analysis.maps import Maps
from napari_hact.analysis.pipeline import analyse, is_streamed
from napari_hact.analysis.result import Analysis
from napari_hact.analysis.stages import Stages
from napari_hact.analysis.streaming import analyse_streamed
from napari_hact.entities.concepts import texture_measures
from napari_hact.images.picture import Extent
from napari_hact.images.region import Region
from napari_hact.models.evidence import DEFAULT_EXPLAINER, Explainer
from napari_hact.models.model import Model
from napari_hact.review.marks import MAP_OF, with_retypings
from napari_hact.review.result import Opinion, Result
from napari_hact.review.review import Roi
from napari_hact.review.stored_maps import pack_maps, pack_place, preview_mpp
from napari_hact.runtime.errors import RefusedError
from napari_hact.runtime.progress import Progress, part
from napari_hact.spec.answer import ModelNote


def results(
    roi: Roi,
    extent: Extent,
    models: Iterable[Model],
    stages_for: Callable[[Region], Stages],
    progress: Progress,
    explainer: Explainer = DEFAULT_EXPLAINER,
) -> Iterator[tuple[Result, Maps]]:
    """Yield the first model's result, and then the same with a second model's opinion.

    Each comes with its maps, so that they can be drawn without being unpacked.
    """
    started, models = time.perf_counter(), iter(models)
    model = next(models)
    stages: Stages | None = None
    own: Collection[str] = ()
    if is_streamed(extent, model):
        first = analyse_streamed(extent, model, progress)
        place = extent.glance(preview_mpp(extent.size_um))
    else:
        place = extent.read(model.card.preprocessing.stain.mpp)
        stages = _corrected(stages_for(place).using(model), roi)
        own = stages.given
        with suppress(RefusedError):  # `analyse` gives that as its answer.
            stages = _typed(stages, roi, part(progress, 0.0, 0.0))
        first = analyse(stages, model, explainer=explainer, progress=progress)
    opinion, made = _opinion(first, Maps(place))
    result = Result(
        revision=roi.revision,
        pixel_size=extent.pixel_size,
        place=pack_place(place),
        opinions=(opinion,),
        explainer=explainer,
        own_labels=tuple(kind for kind, name in MAP_OF.items() if name in own),
        seconds=time.perf_counter() - started,
        device=model.device.type.upper(),
        measurements=first.measurements,
    )
    yield result, (maps := result.extended(Maps(place), opinion, made))
    if stages and first.answer.prediction and (other := next(models, None)):
        second = analyse(stages, other, explainer=explainer, progress=part(progress, 1.0, 1.0))
        opinion, made = _opinion(second, maps)
        # Tissue classes come from HACT-Net, which may be the second to answer.
        more = {k: v for k, v in second.measurements.items() if not k.startswith("lesion")}
        changes = {
            "opinions": (*result.opinions, opinion),
            "measurements": more | first.measurements,
        }
        result = result.model_copy(update=changes)
        yield result, result.extended(maps, opinion, made)


def _corrected(stages: Stages, roi: Roi) -> Stages:
    painted = {
        MAP_OF[kind]: correction.applied(stages.region, getattr(stages, MAP_OF[kind]))
        for kind, correction in roi.corrections.items()
    }
    return stages.giving(**painted)


def _typed(stages: Stages, roi: Roi, progress: Progress) -> Stages:
    """Painted nuclei take their types from the automatic ones, unless the reviewer gave one."""
    settings = stages.settings.nuclei
    if "nuclei" in stages.given and (settings.hover.types if settings.hover else settings.typed):
        automatic = replace(stages, given={}).nuclei(progress)
        stages = stages.giving(nuclei=stages.nuclei().typed_like(automatic))
    if roi.retypings:
        retyped = with_retypings(stages.nuclei(progress), stages.region, roi.retypings)
        stages = stages.giving(nuclei=retyped)
    return stages


def _opinion(analysis: Analysis, earlier: Maps) -> tuple[Opinion, dict[str, Any]]:
    """Also return the maps that it adds to the `earlier` ones."""
    maps, made = analysis.maps, analysis.maps.made
    if earlier.normalised:
        made = {name: each for name, each in made.items() if name not in ("normalised", "lesion")}
        # Other nuclei replace the first ones only if a cell graph was built on them.
        if maps.nuclei is earlier.nuclei or maps.hierarchy is None:
            made.pop("nuclei", None)
    if "nuclei" in made and maps.normalised:
        made["texture"] = texture_measures(made["nuclei"], maps.normalised.pixels)
    opinion = Opinion(
        **dict(analysis.answer),
        model=ModelNote.of(analysis.card),
        n_regions=None if maps.superpixels is None else len(maps.superpixels),
        findings=pack_maps(made),
    )
    return opinion, made
