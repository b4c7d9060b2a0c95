"""The stages from a region's pixels to its graph. Only here does one stage feed another."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, Concatenate, Self

import numpy as np
import torch
from torch import Tensor

from napari_hact.analysis.maps import MAP_NAMES, Maps
from napari_hact.backbone.building import NucleiNetwork
from napari_hact.backbone.encoder import DESCRIBING, Encoder
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.entities.clear import find_clear
from napari_hact.entities.nuclei import find_nuclei
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.entities.stain import normalise, sample_pixels
from napari_hact.entities.superpixels import find_superpixels
from napari_hact.entities.tissue import (
    find_tissue,
    require_area,
    unchecked_tissue,
    without_ink,
)
from napari_hact.graphs.composition import (
    composition,
    has_tissue_head,
    likeliest_classes,
    tile_owners,
    tissue_logits,
    type_vectors,
)
from napari_hact.graphs.features import (
    dense_node_features,
    dense_tile_features,
    paper_node_features,
    paper_tile_features,
)
from napari_hact.graphs.pooling import Pyramid, Views, views_at
from napari_hact.graphs.structure import (
    Footprints,
    Hierarchy,
    TileGrid,
    build_hierarchy,
    build_tile_grid,
)
from napari_hact.graphs.tensors import GraphTensors, hact_graph, tile_graph, with_composition
from napari_hact.images.grids import RGB, Floats, Indices, Mask, resize_nearest, values_at
from napari_hact.images.labels import group_means
from napari_hact.images.region import Region
from napari_hact.models.embeddings import Embeddings, lesion_map, tile_embeddings
from napari_hact.models.model import Model
from napari_hact.models.quality import Quality, sharpness, typical_nucleus_um2
from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.lanes import Job, side_by_side
from napari_hact.runtime.process import release_gaps
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.spec.architectures import Architecture, HactSettings, TileSettings
from napari_hact.spec.encoders import N_SCALES
from napari_hact.spec.preprocessing import Preprocessing, StainSettings
from napari_hact.spec.settings import Settings
from napari_hact.spec.task import Task

_SIDE_BY_SIDE_MM2 = 5.0


def _stage[**Arguments, Made](
    make: Callable[Concatenate["Stages", Arguments], Made],
) -> Callable[Concatenate["Stages", Arguments], Made]:
    """Run the method at most once, and not at all if its result was given."""

    @wraps(make)
    def get(stages: "Stages", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Made:
        if (name := make.__name__) not in stages.made:
            is_given = name in stages.given
            stages.made[name] = stages.given[name] if is_given else make(stages, *args, **kwargs)
        return stages.made[name]

    return get


@dataclass(frozen=True, eq=False)
class Stages:
    """Asking for a stage runs the stages that it needs.

    Copies for other models or settings share `earlier`, so they redo only what differs.
    """

    region: Region
    settings: Preprocessing = field(default_factory=Preprocessing)
    architecture: Architecture = field(default_factory=HactSettings)
    nuclei_net: NucleiNetwork | None = None
    encoder: Encoder | None = None
    given: Mapping[str, Any] = field(default_factory=dict)
    """Results that stand in for stages, by the stage's name, such as a user's own nuclei."""
    earlier: dict[Hashable, tuple[tuple[Any, ...], Any]] = field(default_factory=dict)
    made: dict[str, Any] = field(default_factory=dict, init=False)

    def using(self, model: Model, settings: Preprocessing | None = None) -> Self:
        return replace(
            self,
            settings=settings or model.card.preprocessing,
            architecture=model.card.architecture,
            nuclei_net=model.nuclei,
            encoder=model.encoder,
        )

    def giving(self, **results: Any) -> Self:
        return replace(self, given={**self.given, **results})

    def maps(self, **more: Any) -> Maps:
        """Those that have been asked for so far."""
        made = {name: each for name, each in self.made.items() if name in MAP_NAMES}
        return Maps(self.region, **made, **more)

    @_stage
    def tissue(self) -> Mask:
        # The parts of a larger region share its sample of the stain, and its check for H&E.
        find = unchecked_tissue if "stain_sample" in self.given else find_tissue
        return self._reused(find, self.region)

    def tissue_mm2(self) -> float:
        return float(self.tissue().mean() * np.prod(self.region.size_um) / 1e6)

    def require_tissue(self) -> None:
        """Raise `RefusedError` unless there is enough H&E tissue to classify."""
        require_area(self.region.area_mm2)
        require_area(self.tissue_mm2())

    @_stage
    def stain_sample(self) -> RGB:
        return self._reused(_stain_sample, self.region, self.tissue())

    @_stage
    def normalised(self) -> Region:
        device = device_of(self.nuclei_net) if self.nuclei_net else torch.device("cpu")
        inputs = self.region, self.settings.stain, self.stain_sample()
        return self._reused(_normalised, *inputs, device=device)

    @_stage
    def nuclei(self, progress: Progress = silent) -> Segmentation:
        inputs = self.normalised(), self.tissue(), self.nuclei_net, self.settings.nuclei
        return self._reused(find_nuclei, *inputs, progress=progress)

    @_stage
    def superpixels(self) -> Segmentation:
        inputs = self.normalised(), self.tissue(), self.settings.regions
        return self._reused(find_superpixels, *inputs)

    def find_all(self, progress: Progress = silent) -> None:
        """Run the slow stages. The encoder needs nothing of the nuclei and the superpixels."""
        assert self.nuclei_net is not None
        self.encoder_input()
        if np.prod(self.region.size_um) / 1e6 > _SIDE_BY_SIDE_MM2:
            self._find_in_turn(progress)
            return
        jobs: dict[str, Job] = {"Normalising the stain": self._segment}
        # Apple's graphics card cannot be shared by threads.
        for scale in range(N_SCALES) if device_of(self.nuclei_net).type != "mps" else ():
            jobs[f"{DESCRIBING} at scale {scale + 1}"] = partial(self._views, scale)
        side_by_side(jobs, part(progress, 0.0, 0.9))
        self.pyramid(part(progress, 0.9, 1.0))

    def _find_in_turn(self, progress: Progress) -> None:
        """In the least memory: the stages that need most of it run while the least is held."""
        progress("Normalising the stain", 0.0)
        self.normalised()
        if self.architecture.kind == "hact":
            progress("Finding superpixels", 0.05)
            self.superpixels()
            release_gaps()
        self._segment(part(progress, 0.2, 0.6))
        release_gaps()
        self.pyramid(part(progress, 0.6, 1.0))
        release_gaps()

    def _segment(self, progress: Progress) -> None:
        self.nuclei(part(progress, 0.1, 0.7))
        self.quality()
        if self.architecture.kind == "hact":
            progress("Finding superpixels", 0.7)
            self.hierarchy()

    @_stage
    def hierarchy(self, progress: Progress = silent) -> Hierarchy:
        inputs = self.nuclei(progress), self.superpixels(), self.settings.cells
        return self._reused(build_hierarchy, *inputs)

    @_stage
    def tiles(self) -> TileGrid:
        return self._reused(_tiles, self.region, self.tissue(), self.architecture)

    @_stage
    def encoder_input(self) -> Region:
        if self.settings.features.normalised:
            return self.normalised()
        return self._reused(_without_ink, self.region, self.settings.stain.mpp)

    @_stage
    def pyramid(self, progress: Progress = silent) -> Pyramid:
        steps = (part(progress, n / N_SCALES, (n + 1) / N_SCALES) for n in range(N_SCALES))
        return self._reused(_together, *map(self._views, range(N_SCALES), steps))

    def _views(self, scale: int, progress: Progress) -> list[Views]:
        assert self.encoder is not None
        inputs = (
            self.encoder_input(),
            self.encoder.at_scale(scale),
            self.settings.features.scales[scale],
        )
        return self._reused(views_at, *inputs, slot=scale, progress=progress)

    def embeddings(self, progress: Progress = silent) -> Embeddings:
        assert self.encoder is not None
        return tile_embeddings(self.tissue(), self.pyramid(progress), self.encoder)

    @_stage
    def tissue_classes(self) -> Types | None:
        can_tell = self.architecture.kind == "hact" and has_tissue_head(self.encoder)
        is_typed = self.nuclei().types is not None
        return likeliest_classes(self._superpixel_composition()) if can_tell and is_typed else None

    @_stage
    def lesion(self, task: Task) -> Floats | None:
        assert self.encoder is not None
        inputs = self.tissue(), self.nuclei(), self.pyramid(), self.encoder, task
        return self._reused(lesion_map, *inputs)

    @_stage
    def quality(self) -> Quality:
        whole, softest = sharpness(self.normalised(), self.tissue())
        nucleus_um2 = typical_nucleus_um2(areas := self.nuclei().areas_um2)
        return Quality(whole, nucleus_um2, self.tissue_mm2(), self.region.mpp, softest, len(areas))

    def graph(self, progress: Progress = silent) -> GraphTensors:
        """The graph that the architecture reads, with its features."""
        if self.architecture.kind == "hact":
            graph = hact_graph(self.hierarchy(), *self._node_features(progress))
            if self.architecture.needs_composition:
                cells = torch.tensor(type_vectors(self.nuclei()))
                with_composition(graph, cell=cells, tissue=self._superpixel_composition())
            return graph
        return tile_graph(self.tiles(), self.tile_features(progress), self.tile_composition())

    def tile_composition(self) -> Tensor | None:
        if not self.architecture.needs_composition:
            return None
        grid = self.tiles()
        areas_um2 = np.full(len(grid.graph), grid.tile_um**2)
        return self._composition(tile_owners(self.nuclei(), grid), areas_um2, grid.footprints(0))

    @_stage
    def _superpixel_composition(self) -> Tensor:
        graphs = self.hierarchy()
        areas_um2, footprints = graphs.superpixel_areas_um2, graphs.superpixel_footprints
        return self._composition(graphs.assignment, areas_um2, footprints)

    def _composition(self, owners: Indices, areas_um2: Floats, footprints: Footprints) -> Tensor:
        encoder, logits = self.encoder, None
        if has_tissue_head(encoder):
            logits = tissue_logits(encoder, self.pyramid(), footprints)
        clear = self._reused(find_clear, self.encoder_input(), self.tissue())
        sampled = values_at(clear, self.region.size_um, footprints.points_um)[:, None]
        shares = group_means(footprints.owners, sampled, footprints.count)[:, 0]
        return composition(self.nuclei(), owners, areas_um2, logits, shares, self.settings.regions)

    def tile_features(self, progress: Progress = silent) -> Tensor:
        if self.architecture.features == "dense":
            return dense_tile_features(self.tiles(), self.pyramid())
        inputs = self.tiles(), self.encoder_input(), self.encoder, self.settings.features
        return self._reused(paper_tile_features, *inputs, progress=progress)

    def _node_features(self, progress: Progress) -> list[Tensor]:
        if not self.hierarchy().tissue:
            raise InputError("The labels give no superpixel within the outline.")
        if (kind := self.architecture.features) == "dense":
            return self._reused(dense_node_features, self.hierarchy(), self.pyramid())
        inputs = kind, self.nuclei(), self.superpixels(), self.encoder_input(), self.encoder
        return self._reused(paper_node_features, *inputs, progress=progress)

    def _reused[Made](
        self, make: Callable[..., Made], *inputs: Any, slot: int = 0, **manner: Any
    ) -> Made:
        """The earlier result if the inputs are the same. `manner` has no bearing on the result."""
        key = make, slot
        if key not in self.earlier or not all(map(_is_same, inputs, self.earlier[key][0])):
            self.earlier[key] = inputs, make(*inputs, **manner)
        return self.earlier[key][1]


def _is_same(one: object, other: object) -> bool:
    return one is other or (isinstance(one, Settings | str | float) and one == other)


def _together(*views: list[Views]) -> Pyramid:
    return views


def _stain_sample(region: Region, tissue: Mask) -> RGB:
    pixels = region.at(NucleiNet.MPP)
    return sample_pixels(pixels, resize_nearest(tissue, (pixels.shape[0], pixels.shape[1])))


def _normalised(
    region: Region, settings: StainSettings, sample: RGB, device: torch.device
) -> Region:
    return _outlined(region, normalise(region.at(settings.mpp), settings, sample, device))


def _tiles(region: Region, tissue: Mask, settings: TileSettings) -> TileGrid:
    kept = np.ones_like(tissue) if settings.keeps_glass else tissue
    return build_tile_grid(kept, region.size_um, settings.tile_um)


def _without_ink(region: Region, mpp: float) -> Region:
    return _outlined(region, without_ink(region, mpp))


def _outlined(region: Region, pixels: RGB) -> Region:
    """The region with other pixels, which are white outside its outline."""
    if region.outline is not None:
        pixels = np.where(region.inside(pixels.shape)[..., None], pixels, 255)
    return replace(region, pixels=pixels, source_shape=None)
