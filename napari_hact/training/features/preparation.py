"""Segmenting each case once. The structure serves every encoder, augmentation and fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_hact.analysis.stages import Stages
from napari_hact.backbone.building import NucleiNetwork, load_nuclei_network
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.graphs.structure import Hierarchy
from napari_hact.images.grids import Mask, resize_nearest
from napari_hact.images.region import Region
from napari_hact.models.model import Model
from napari_hact.models.quality import Quality
from napari_hact.review.packing import Packed, pack, unpack
from napari_hact.runtime.device import arithmetic, choose_device
from napari_hact.runtime.errors import InputError, RefusedError
from napari_hact.runtime.files import sha256
from napari_hact.runtime.progress import Progress
from napari_hact.runtime.workers import HERE, WorkerLostError, Workers
from napari_hact.spec.answer import Answer
from napari_hact.spec.preprocessing import Preprocessing
from napari_hact.training.cache import CacheEntry, cached, compute_all
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.near_duplicates import Signature, signature_of
from napari_hact.training.features.crops import UNLABELLED, Source, Truth, Zoom


class Segmented(NamedTuple):
    image: Region
    """What features are read from, at the scales that they are read at."""
    tissue: Mask
    hierarchy: Hierarchy
    quality: Quality
    labels: Packed
    types: Types | None
    signature: Signature

    def given(self) -> dict[str, Any]:
        """The results of these stages, by their names."""
        labels = unpack(self.labels)
        found = {name: Segmentation(each, self.image.size_um) for name, each in labels.items()}
        found["nuclei"] = replace(found["nuclei"], types=self.types)
        return found | {"tissue": self.tissue, "hierarchy": self.hierarchy}


class Unusable(NamedTuple):
    case: Case
    answer: Answer


@dataclass(frozen=True)
class Segmenter:
    """The preprocessing settings and the nuclei network, which training never changes."""

    settings: Preprocessing
    file: Path
    sha256: str
    terms: str
    device: str

    @property
    def network(self) -> NucleiNetwork:
        device = choose_device(self.device)
        return load_nuclei_network(self.settings.nuclei, self.file, self.sha256, device)

    def stages(self, case: Case) -> Stages:
        return Stages(case.read(self.settings.stain.mpp), self.settings, nuclei_net=self.network)


def segmenter_of(model: Model) -> Segmenter:
    card, file = model.card, model.file("nuclei").resolve()
    return Segmenter(
        card.preprocessing, file, card.weights.nuclei, card.licence, model.loaded_as.device
    )


@dataclass(frozen=True, eq=False)
class Prepared:
    """A case whose large arrays wait in the cache."""

    case: Case
    segmenter: Segmenter
    key: tuple[object, ...]
    quality: Quality
    signature: Signature

    @property
    def settings(self) -> Preprocessing:
        return self.segmenter.settings

    def segmented(self) -> Segmented:
        return _segmented(self.case, self.segmenter, self.key)()

    def in_full(self) -> Region:
        """What features are read from, which is too large to keep."""
        return self.segmenter.stages(self.case).encoder_input()

    def whole_source(self, label: int, zoom: Zoom) -> Source:
        """For the encoder, with all of the tissue as one class."""

        def load() -> tuple[Region, Truth]:
            image, tissue = self._levels(zoom)
            return image, np.where(tissue, np.int16(label), np.int16(UNLABELLED))

        return Source(load, frozenset([label]), self._side_um, self.case.patient)

    def mask_source(self, classes: Sequence[str], zoom: Zoom) -> Source:
        """For the encoder, with the classes of the case's masks."""

        def read() -> Truth:
            tissue = self._levels(zoom)[1]
            votes = self.case.read_masks(classes)
            down, across = np.divide(votes.shape, tissue.shape)
            if not 0.9 < down / across < 1.1:
                raise InputError(f"The mask of {self.case.name} does not have the image's shape.")
            votes = resize_nearest(votes, (tissue.shape[0], tissue.shape[1]))
            return np.where(tissue, votes, UNLABELLED).astype(np.int16)

        key = "mask", self.key, [sha256(p) for p in self.case.masks], self.case.codes, classes
        present = frozenset(np.unique(cached(key, read)).tolist()) - {UNLABELLED}

        def load() -> tuple[Region, Truth]:
            return self._levels(zoom)[0], cached(key, read)

        return Source(load, present, self._side_um, self.case.patient)

    @property
    def _side_um(self) -> float:
        return float(1000 * np.sqrt(self.quality.tissue_mm2))

    def _levels(self, zoom: Zoom) -> tuple[Region, Mask]:
        def make() -> tuple[Region, Mask]:
            stages = self.segmenter.stages(self.case)
            return stages.encoder_input().reduced_to(zoom.levels), stages.tissue()

        return cached(("levels", self.key, zoom.levels), make)


type Labelled = Sequence[tuple[Prepared, int]]
"""Prepared cases, each with the index of its label."""


def prepare(
    cases: Sequence[Case], segmenter: Segmenter, progress: Progress, workers: Workers = HERE
) -> tuple[list[Prepared], list[Unusable]]:
    """Segment the cases that are not in the cache yet, and set aside those that fail."""
    outcomes: dict[int, Prepared | Unusable] = {}
    keys: dict[int, tuple[object, ...]] = {}
    backend = arithmetic(choose_device(segmenter.device))
    method = segmenter.settings.model_dump(exclude={"encoder"}), segmenter.sha256, backend
    for index, case in enumerate(cases):
        progress("reading the files", 0.0)
        try:
            outline = case.outline and case.outline.wkb_hex
            keys[index] = sha256(case.path), outline, case.pixel_size, case.is_biopsy, method
        except OSError as error:
            outcomes[index] = Unusable(case, Answer.of_error(error))
    readable = list(keys)
    entries = [_segmented(cases[index], segmenter, keys[index]) for index in readable]
    for number, result in compute_all(entries, workers):
        progress(f"{len(outcomes) + 1} of {len(cases)}", len(outcomes) / len(cases))
        case = cases[index := readable[number]]
        try:
            found = result()
        except (InputError, RefusedError, WorkerLostError, OSError) as error:
            outcomes[index] = Unusable(case, Answer.of_error(error))
            continue
        outcomes[index] = Prepared(case, segmenter, keys[index], found.quality, found.signature)
    ordered = [outcomes[index] for index in range(len(cases))]
    return (
        [each for each in ordered if isinstance(each, Prepared)],
        [each for each in ordered if isinstance(each, Unusable)],
    )


def _segmented(case: Case, segmenter: Segmenter, key: tuple[object, ...]) -> CacheEntry[Segmented]:
    def make() -> Segmented:
        stages = segmenter.stages(case)
        stages.require_tissue()
        resolutions = [scale.mpp for scale in segmenter.settings.features.scales]
        normalised = stages.normalised().reduced_to([min(resolutions)])
        return Segmented(
            stages.encoder_input().reduced_to(resolutions),
            stages.tissue(),
            stages.hierarchy(),
            stages.quality(),
            pack({"nuclei": stages.nuclei().labels, "superpixels": stages.superpixels().labels}),
            stages.nuclei().types,
            signature_of(normalised, stages.tissue()),
        )

    return CacheEntry(("segmented", key), make)
