"""A case's graph with an encoder's features: as it is, or changed for training."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch_geometric.data import HeteroData

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.features import (
    FeatureSettings,
    Pyramid,
    build_pyramid,
    hact_graph,
    multiscale_graph,
)
from napari_hact.graphs.multiscale import build_tile_grid
from napari_hact.graphs.pooling import ORIENTATIONS, encode
from napari_hact.images.grids import Floats
from napari_hact.images.region import Region
from napari_hact.models.card import Architecture
from napari_hact.models.familiarity import appearance
from napari_hact.runtime.errors import HactError
from napari_hact.runtime.inference import loaded_for_inference
from napari_hact.training.augment import elliptic_distance, log_uniform, restain
from napari_hact.training.cache import Entry
from napari_hact.training.preparation import Prepared, Segmented

_FOCUS_SHARE = 0.08, 0.3


class Encoded(NamedTuple):
    graph: HeteroData
    looks: Tensor | None = None
    """The `appearance` of its tiles."""
    focus_um: Floats | None = None
    """Where the lesion that gives the label is, if that is known."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """Its methods give entries of the cache, which are called for their content."""

    encoder_file: Path
    encoder_hash: str
    architecture: Architecture
    device: str

    @property
    def encoder(self) -> Encoder:
        return loaded_for_inference(Encoder, self.encoder_file, self.encoder_hash, self.device)

    def plain(self, item: Prepared) -> Entry[Encoded]:
        """Exactly what classifying the case gives the network."""

        def make() -> Encoded:
            found = item.segmented()
            pyramid = build_pyramid(found.normalised, self.encoder, item.settings.features)
            return self._pooled(item, found, pyramid)

        return self._cached(item, "plain", make)

    def changed(self, item: Prepared, copy: int) -> Entry[Encoded]:
        """An encoder knows its training images by heart. Changing them more than it is used to
        gives the graph network features as doubtful as those of new patients."""

        def make() -> Encoded:
            found, rng = item.segmented(), _rng(item, copy)
            pyramid = self._changed_pyramid(found.normalised, item.settings.features, rng)
            return _halved(self._pooled(item, found, pyramid))

        return self._cached(item, copy, make)

    def inset(self, item: Prepared, host: Prepared) -> Entry[Encoded]:
        """The middle of a case as a small focus in another case's tissue."""

        def make() -> Encoded:
            found, rng = host.segmented(), _rng(item, 0)
            image, centre = _with_focus(found.normalised, item.segmented().normalised, rng)
            pyramid = self._changed_pyramid(image, item.settings.features, rng)
            return _halved(Encoded(self._pooled(item, found, pyramid).graph, None, centre))

        return self._cached(item, host.key, make)

    def _cached(
        self, item: Prepared, variant: object, make: Callable[[], Encoded]
    ) -> Entry[Encoded]:
        return Entry(("graph", item.key, self.encoder_hash, self.architecture, variant), make)

    def _changed_pyramid(self, image: Region, settings: FeatureSettings, rng: Generator) -> Pyramid:
        changed = Region(restain(image.pixels, rng), image.size_um)
        orientation = [ORIENTATIONS[rng.integers(len(ORIENTATIONS))]]
        return [
            encode(changed.at(scale.mpp * zoom), image.size_um, self.encoder, orientation)
            for scale, zoom in zip(settings.scales, log_uniform(rng, 1.15, 3), strict=True)
        ]

    def _pooled(self, item: Prepared, found: Segmented, pyramid: Pyramid) -> Encoded:
        if self.architecture.kind == "hact":
            graph = hact_graph(found.hierarchy, pyramid)
        else:
            size_um = found.normalised.size_um
            tiles = build_tile_grid(found.tissue, size_um, self.architecture.tile_um)
            graph = multiscale_graph(tiles, pyramid)
        if not all(x.isfinite().all() for x in graph.x_dict.values()):
            raise HactError(f"The features of {item.case.name} are not numbers.")
        return Encoded(graph.cpu(), appearance(found.tissue, pyramid).cpu())


def _rng(item: Prepared, copy: int) -> Generator:
    return np.random.default_rng([copy, *np.packbits(item.fingerprint).tolist()])


def _halved(encoded: Encoded) -> Encoded:
    for nodes in encoded.graph.node_stores:
        nodes.x = nodes.x.half()
    return encoded._replace(looks=None if encoded.looks is None else encoded.looks.half())


def _with_focus(host: Region, donor: Region, rng: Generator) -> tuple[Region, Floats]:
    shape = np.minimum(host.shape, donor.shape)
    offsets = np.moveaxis(np.indices(shape.tolist()), 0, -1) - shape // 2
    radius = np.sqrt(rng.uniform(*_FOCUS_SHARE) * shape.prod() / np.pi)
    offsets = offsets[elliptic_distance(rng)(offsets) <= radius]
    centre = rng.integers(-offsets.min(axis=0), host.shape - offsets.max(axis=0))
    pixels = np.array(host.pixels)
    pixels[*(centre + offsets).T] = donor.pixels[*(np.array(donor.shape) // 2 + offsets).T]
    return Region(pixels, host.size_um), centre * host.mpp
