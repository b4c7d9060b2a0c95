"""The Pipeline dock's job for the networks' thread. It imports torch only when it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hact.analysis.maps import Maps
from napari_hact.entities.segmentation import Types
from napari_hact.images.reading import read_picture
from napari_hact.runtime.progress import Progress
from napari_hact.spec.preprocessing import Preprocessing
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
    maps: Maps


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
    from napari_hact.entities.stain import reference_stains
    from napari_hact.models.model import load_model

    progress("Normalising the stain", 0)
    if reference is not None:
        stain, picture = chosen["stain"], read_picture(reference)
        pixels = picture.pixels if isinstance(picture.pixels, np.ndarray) else picture.overview
        stain["target"] = reference_stains(pixels, stain["method"])
    model = load_model(device=device)
    usual = model.card.preprocessing.model_dump()
    changed = {group: usual[group] | values for group, values in chosen.items()}
    settings = Preprocessing.model_validate(usual | changed)
    if hover_net and stage in (Stage.NUCLEI, Stage.GRAPHS):
        progress("Loading HoVer-Net", 0)
        model = model.with_nuclei(hover_net)
        settings = settings.with_hover(model.card.preprocessing.nuclei.hover)
    stages = prepare(settings.stain.mpp).using(model, settings)
    match stage:
        case Stage.STAIN:
            stages.normalised()
        case Stage.NUCLEI:
            stages.nuclei(progress)
        case Stage.SUPERPIXELS:
            stages.superpixels()
        case Stage.GRAPHS:
            if stages.hierarchy(progress).tissue and stages.nuclei().types:
                stages.pyramid(progress)
                stages.tissue_classes()
    # The user's own labels need no normalised image, but it is always shown.
    region, image, maps = stages.region, stages.normalised(), stages.maps()
    drawings = drawing.normalised(region, image.pixels.copy())
    counts = [f"{stages.tissue_mm2():.2g} mm² of tissue"]
    if maps.nuclei is not None:
        drawings += drawing.nuclei(region, maps.nuclei)
        counts.append(counted(len(maps.nuclei), "nucleus", "nuclei") + _by_type(maps.nuclei.types))
    if (superpixels := drawing.classed_superpixels(maps)) is not None:
        drawings += drawing.superpixels(region, superpixels)
        counts.append(counted(len(superpixels), "superpixel"))
    if maps.hierarchy:
        drawings += drawing.graphs(maps)
        counts.append(counted(maps.hierarchy.cells.edges.shape[1], "cell edge"))
        counts.append(counted(maps.hierarchy.tissue.edges.shape[1], "tissue edge"))
    yield Outcome(" · ".join(counts), drawings, maps)


def _by_type(types: Types | None) -> str:
    counts = sorted(Counter(types.names.tolist() if types else []).items())
    return f" ({', '.join(f'{count:,} {name}' for name, count in counts)})" if counts else ""
