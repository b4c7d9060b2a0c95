"""What the Review dock has the worker do. Torch is first imported here, off the main thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_hact.images.region import Region
from napari_hact.runtime.bundled import BUNDLED_MODELS
from napari_hact.runtime.progress import Progress, part
from napari_hact.viewer import drawing
from napari_hact.viewer.drawing import Drawing

if TYPE_CHECKING:
    from napari_hact.analysis.result import Analysis
    from napari_hact.analysis.stages import Stages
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


def classify(name: str, prepare: Callable[[], Stages], progress: Progress) -> Iterator[Answer]:
    """Yield the model's answer and then, for a bundled model, the other one's."""
    from napari_hact.analysis.pipeline import analyse

    started = time.perf_counter()
    others = [other for other in BUNDLED_MODELS if other != name] if name in BUNDLED_MODELS else []
    stages = prepare()
    own = {"nuclei": stages.own_nuclei, "tissue regions": stages.own_regions}
    for index, (_, model) in enumerate(load((name, *others))):
        second = index > 0
        analysis = analyse(stages, model, progress=part(progress, float(second), 1.0))
        yield Answer(
            analysis,
            stages.region,
            _drawings(stages.region, analysis, with_shared=not second),
            time.perf_counter() - started,
            model.device.type.upper(),
            [kind for kind, labels in own.items() if labels is not None],
            second,
        )
        if analysis.status == "refused":
            return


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
