"""What the Review dock has the worker do. Torch is first imported here, off the main thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_hact.images.region import Region
from napari_hact.runtime.progress import Progress, part
from napari_hact.viewer import drawing
from napari_hact.viewer.drawing import Drawing

if TYPE_CHECKING:
    from napari_hact.analysis.result import Analysis
    from napari_hact.analysis.stages import Stages
    from napari_hact.models.card import ModelCard
    from napari_hact.models.model import Model


@dataclass(frozen=True, eq=False)
class Answer:
    analysis: Analysis
    region: Region
    drawings: list[Drawing]
    seconds: float
    device: str
    own_labels: list[str]
    is_second_opinion: bool


def load(names: tuple[str, ...]) -> Iterator[tuple[str, Model]]:
    from napari_hact.models.model import load_model

    for name in names:
        yield name, load_model(name)


def list_models() -> Iterator[dict[str, ModelCard]]:
    from napari_hact.models.library import installed_models

    yield installed_models()


def classify(
    name: str, question: int | None, prepare: Callable[[], Stages], progress: Progress
) -> Iterator[Answer]:
    """Yield the model's answer, and then a second opinion if another model can give one."""
    from napari_hact.analysis.pipeline import analyse
    from napari_hact.models.library import second_opinion
    from napari_hact.models.model import load_model

    started, stages = time.perf_counter(), prepare()
    own = {"nuclei": stages.own_nuclei, "tissue regions": stages.own_regions}

    def answer(model: Model, *, is_second: bool) -> Answer:
        model = model if question is None else model.asking(question)
        analysis = analyse(stages, model, progress=part(progress, float(is_second), 1.0))
        return Answer(
            analysis,
            stages.region,
            _drawings(stages.region, analysis, with_shared=not is_second),
            time.perf_counter() - started,
            model.device.type.upper(),
            [kind for kind, labels in own.items() if labels is not None],
            is_second,
        )

    model = load_model(name)
    yield (first := answer(model, is_second=False))
    if first.analysis.prediction and (other := second_opinion(name, model.card)):
        yield answer(load_model(other), is_second=True)


def evidence_drawings(region: Region, analysis: Analysis, name: str) -> list[Drawing]:
    if analysis.nuclei is None or analysis.regions is None:
        return []
    return drawing.evidence(region, analysis.nuclei, analysis.regions, analysis.evidence[name])


def _drawings(region: Region, analysis: Analysis, *, with_shared: bool) -> list[Drawing]:
    if analysis.prediction is None or analysis.normalised is None or analysis.nuclei is None:
        return []
    drawings = evidence_drawings(region, analysis, analysis.prediction)
    if analysis.tiles is not None and analysis.attention is not None:
        drawings += drawing.multiscale(region, analysis.tiles, analysis.attention)
    if with_shared:
        drawings += drawing.normalised(region, analysis.normalised)
        drawings += drawing.nuclei(region, analysis.nuclei)
    if analysis.regions is not None and analysis.hierarchy is not None:
        drawings += drawing.tissue_regions(region, analysis.regions)
        drawings += drawing.graphs(region, analysis.hierarchy)
    return drawings
