"""The tissue that the prostate model is scored and calibrated on, through the whole pipeline."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import atlas
import numpy as np
import torch
from common import log_every
from corpus import monuseg
from prostate_patches import FEATURES, TILE_UM, ZURICH, Crop, Patch, is_left_out, slides
from runs import RUNS, breast_cases, is_spared

from napari_hact.analysis.stages import Stages
from napari_hact.entities.stain import normalise, reference_stains
from napari_hact.graphs.structure import TileGrid
from napari_hact.graphs.tensors import GraphTensors
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.models.classifier import Prediction, predict
from napari_hact.models.embeddings import Embeddings
from napari_hact.models.model import Model
from napari_hact.models.quality import Quality
from napari_hact.runtime.errors import RefusedError
from napari_hact.spec.architectures import MsRgcnSettings
from napari_hact.spec.preprocessing import StainSettings

PANDA, RESTAINED, OTHER_ORGAN = "PANDA", "benign, in Radboud's colours", "other organ"
BIOPSY, CORE, TCGA = "the PANDA biopsy", "the Zurich core", "TCGA"
_PATCHES = 12, 24, 40, 40


class Record(NamedTuple):
    kind: str
    patient: str
    pattern: int | None
    """As in `Patch`, if it has one."""
    tiles: TileGrid
    graph: GraphTensors
    embeddings: Embeddings
    quality: Quality

    def prediction(self, model: Model) -> Prediction:
        return predict(model.classifier, self.graph, self.embeddings, self.quality, model.card)

    @property
    def crop(self) -> Crop:
        features = self.graph["tile"].x.unflatten(0, (len(self.tiles.graph), -1))
        patch = Patch(Path(), self.pattern, self.patient)
        return Crop(patch, self.tiles.labels, features, self.embeddings.tiles)


def biopsy(data: Path, ending: str = "") -> Region:
    return read_picture(next(data.glob(f"prostate/panda/*8{ending}.tiff"))).region(0.486)


@torch.no_grad()
def records(data: Path, more: Path, shared: Model) -> list[Record]:
    found, log = [], log_every(60)
    settings = shared.card.preprocessing.model_copy(update={"features": FEATURES})
    for kind, patient, pattern, region in _trials(data, more):
        log(f"{len(found)} trials", 0)
        stages = Stages(region).using(shared, settings)
        stages = replace(stages, architecture=MsRgcnSettings(tile_um=TILE_UM))
        try:
            stages.require_tissue()
        except RefusedError as reason:
            print(f"Refused: {kind}, {patient}. {reason}")
            continue
        made = stages.tiles(), stages.graph(), stages.embeddings(), stages.quality()
        found.append(Record(kind, patient, pattern, *made))
    return found


def _trials(data: Path, more: Path) -> Iterator[tuple[str, str, int | None, Region]]:
    rng, radboud = np.random.default_rng(0), reference_stains(biopsy(data).at(1.0))
    for (slide, pattern), own in slides(data, more).items():
        if slide == ZURICH:
            yield from ((ZURICH, slide, pattern, each.read()) for each in own)
        for count, index in enumerate(
            rng.permutation(len(own))[: _PATCHES[pattern] * is_left_out(slide)]
        ):
            yield PANDA, slide, pattern, (region := own[index].read())
            if pattern == 0 and count % 2:
                pixels = normalise(region.pixels, StainSettings(target=radboud))
                yield RESTAINED, slide, pattern, replace(region, pixels=pixels)
    yield BIOPSY, BIOPSY, None, biopsy(data)
    yield CORE, CORE, None, read_picture(next(data.glob("prostate/ZT80_*.jpg"))).region(0.23)
    for organ, patient, region in monuseg(data):
        if is_spared(patient):
            yield TCGA if organ == "prostate" else OTHER_ORGAN, patient, None, region
    for slide in sorted(RUNS["bundled"].atlas_slides):
        yield from ((OTHER_ORGAN, slide, None, each) for each in atlas.windows(more, slide, 8))
    for case in [each for each in breast_cases(data) if RUNS["bundled"].leaves_out(each)][::4]:
        yield OTHER_ORGAN, case.patient, None, case.read(0.5)
