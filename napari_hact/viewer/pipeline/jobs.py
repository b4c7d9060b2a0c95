"""The Pipeline dock's job for the networks' thread. It imports torch only when it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hact.analysis.findings import Findings
from napari_hact.entities.stain import reference_stains
from napari_hact.images.reading import read_picture
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.drawing import Drawing
from napari_hact.viewer.text import counted

if TYPE_CHECKING:
    from napari_hact.analysis.stages import Stages


class Stage(IntEnum):
    STAIN = 1
    NUCLEI = 2
    SUPERPIXELS = 3
    GRAPHS = 4


@dataclass(frozen=True, eq=False)
class Outcome:
    summary: str
    drawings: list[Drawing]
    findings: Findings


def run_stage(
    stage: Stage,
    chosen: dict[str, dict[str, Any]],
    reference: Path | None,
    hover_net: str,
    device: str,
    prepare: Callable[[float], Stages],
    progress: Progress,
) -> Iterator[Outcome]:
    """Run one stage, and draw it with the stages that it rests on."""
    from napari_hact.models.card import Preprocessing
    from napari_hact.models.model import load_model

    progress("Normalising the stain", 0)
    if reference is not None:
        stain, picture = chosen["stain"], read_picture(reference)
        pixels = picture.pixels if isinstance(picture.pixels, np.ndarray) else picture.overview
        stain["target"] = reference_stains(pixels, stain["method"])
    settings, model = Preprocessing.model_validate(chosen), load_model(device=device)
    if hover_net and stage in (Stage.NUCLEI, Stage.GRAPHS):
        progress("Loading HoVer-Net", 0)
        model = model.with_nuclei(hover_net)
        settings = settings.with_hover(model.card.preprocessing.nuclei.hover)
    stages, network = prepare(settings.stain.mpp), model.nuclei
    region = stages.region
    drawings = drawing.normalised(region, stages.normalised(settings.stain).pixels.copy())
    facts = [f"{stages.tissue_mm2():.2g} mm² of tissue"]
    nuclei = superpixels = hierarchy = None
    if stage in (Stage.NUCLEI, Stage.GRAPHS):
        nuclei = stages.nuclei(settings, network, progress)
        drawings += drawing.nuclei(region, nuclei) + drawing.types(region, nuclei)
        facts.append(counted(len(nuclei), "nucleus", "nuclei"))
    if stage in (Stage.SUPERPIXELS, Stage.GRAPHS):
        progress("Finding superpixels", 0.8)
        superpixels = stages.regions(settings)
        drawings += drawing.superpixels(region, superpixels)
        facts.append(counted(len(superpixels), "superpixel"))
    if stage is Stage.GRAPHS:
        progress("Building the graphs", 0.9)
        hierarchy = stages.hierarchy(settings, network)
        drawings += drawing.graphs(region, hierarchy)
        facts.append(counted(hierarchy.cells.edges.shape[1], "cell edge"))
        facts.append(counted(hierarchy.tissue.edges.shape[1], "tissue edge"))
    yield Outcome(
        " · ".join(facts), drawings, Findings(region, None, nuclei, superpixels, hierarchy)
    )
