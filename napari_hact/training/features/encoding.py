"""A case's graph with an encoder's features: as it is, or changed for training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch_geometric.data import HeteroData

from napari_hact.backbone.encoder import DIAGNOSIS, Encoder, Head, TunedEncoder
from napari_hact.graphs.features import (
    FeatureSettings,
    Pyramid,
    build_pyramid,
    mean_feature,
)
from napari_hact.graphs.nodes import Material
from napari_hact.graphs.pooling import ORIENTATIONS, encode
from napari_hact.images.grids import Floats
from napari_hact.images.region import Region
from napari_hact.models.appearance import Appearance, appearance
from napari_hact.models.card import Architecture, EncoderSettings
from napari_hact.models.graphing import graph_for, graph_key
from napari_hact.models.model import blank_encoder
from napari_hact.models.task import Task
from napari_hact.runtime.device import choose_device, device_of
from napari_hact.runtime.errors import HactError
from napari_hact.runtime.inference import shared_network
from napari_hact.training.cache import Entry
from napari_hact.training.features.augment import elliptic_distance, log_uniform, restain
from napari_hact.training.features.preparation import Prepared, Segmented

_FOCUS_SHARE = 0.08, 0.3

Teacher = Callable[[HeteroData], Tensor]
"""Gives a graph's logits."""
_Build = Callable[[Region, Encoder, FeatureSettings], Pyramid]


class Encoded(NamedTuple):
    graph: HeteroData
    looks: Appearance | None = None
    focus_um: Floats | None = None
    """Where the lesion that gives the label is, if that is known."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """Its methods give entries of the cache, which are called for their content."""

    encoder: EncoderSettings
    encoder_file: Path
    encoder_hash: str
    architecture: Architecture
    device: str
    with_looks: bool = True

    def plain(self, item: Prepared) -> Entry[Encoded]:
        """Exactly what classifying the case gives the network."""

        def make() -> Encoded:
            found = item.segmented()
            return self._encoded(item, found, self._image(item, found), build_pyramid)

        return self._cached(item, "plain", make)

    def changed(self, item: Prepared, copy: int) -> Entry[Encoded]:
        """An encoder knows its training images by heart. Changing them more than it is used to
        gives the graph network features as doubtful as those of new patients."""
        if self.architecture.features in ("hand-crafted", "position"):
            return self.plain(item)

        def make() -> Encoded:
            found = item.segmented()
            return self._changed(item, found, self._image(item, found), _rng(item, copy))

        return self._cached(item, copy, make)

    def inset(self, item: Prepared, host: Prepared) -> Entry[Encoded]:
        """The middle of a case as a small focus in another case's tissue."""

        def make() -> Encoded:
            found, rng = host.segmented(), _rng(item, 0)
            image, centre = _with_focus(found.image, item.segmented().image, rng)
            changed = replace(self, with_looks=False)._changed(item, found, image, rng)
            return changed._replace(focus_um=centre)

        return self._cached(item, host.key, make)

    def teacher(self, task: Task) -> Teacher | None:
        """The encoder's own answer to the task, if it has a head for that."""
        encoder, head = self._network(), Head(name=DIAGNOSIS, classes=tuple(task.classes))
        is_dense = self.architecture.features == "dense"
        if not (is_dense and isinstance(encoder, TunedEncoder) and head in encoder.heads):
            return None

        def logits(graph: HeteroData) -> Tensor:
            features = mean_feature(graph).to(device_of(encoder))
            return encoder.logits(features)[DIAGNOSIS].cpu()

        return logits

    def _network(self) -> Encoder:
        weights = self.encoder_file, self.encoder_hash
        return shared_network(blank_encoder, (self.encoder,), *weights, choose_device(self.device))

    def _cached(
        self, item: Prepared, variant: object, make: Callable[[], Encoded]
    ) -> Entry[Encoded]:
        features = self.encoder_hash, self.encoder, graph_key(self.architecture)
        return Entry(("graph", item.key, features, self.with_looks, variant), make)

    def _image(self, item: Prepared, found: Segmented) -> Region:
        needs_detail = self.architecture.features in ("crops", "hand-crafted")
        return item.in_full() if needs_detail else found.image

    def _changed(self, item: Prepared, found: Segmented, image: Region, rng: Generator) -> Encoded:
        is_raw = not item.settings.features.normalised
        changed = Region(restain(image.pixels, rng, is_raw=is_raw), image.size_um)
        return _halved(self._encoded(item, found, changed, partial(_changed_pyramid, rng)))

    def _encoded(self, item: Prepared, found: Segmented, image: Region, build: _Build) -> Encoded:
        settings, encoder = item.settings, self._network()
        pyramid = cache(lambda: build(image, encoder, settings.features))
        material = Material(image, encoder, settings.features, pyramid, found.objects)
        graph = graph_for(self.architecture, material, found.tissue, lambda: found.hierarchy)
        if not all(x.isfinite().all() for x in graph.x_dict.values()):
            raise HactError(f"The features of {item.case.name} are not numbers.")
        looks = appearance(found.tissue, pyramid(), encoder) if self.with_looks else None
        return Encoded(graph.cpu(), looks)


def _changed_pyramid(
    rng: Generator, image: Region, encoder: Encoder, settings: FeatureSettings
) -> Pyramid:
    orientation = [ORIENTATIONS[rng.integers(len(ORIENTATIONS))]]
    zooms = log_uniform(rng, 1.15, len(settings.scales))
    return [
        encode(image.at(scale.mpp * zooms[n]), image.size_um, encoder.at_scale(n), orientation)
        for n, scale in enumerate(settings.scales)
    ]


def _rng(item: Prepared, copy: int) -> Generator:
    return np.random.default_rng([copy, *np.packbits(item.fingerprint.signs).tolist()])


def _halved(encoded: Encoded) -> Encoded:
    for nodes in encoded.graph.node_stores:
        nodes.x = nodes.x.half()
    looks = encoded.looks
    return encoded._replace(looks=looks and looks._replace(tiles=looks.tiles.half()))


def _with_focus(host: Region, donor: Region, rng: Generator) -> tuple[Region, Floats]:
    shape = np.minimum(host.shape, donor.shape)
    offsets = np.moveaxis(np.indices(shape.tolist()), 0, -1) - shape // 2
    radius = np.sqrt(rng.uniform(*_FOCUS_SHARE) * shape.prod() / np.pi)
    offsets = offsets[elliptic_distance(rng)(offsets) <= radius]
    centre = rng.integers(-offsets.min(axis=0), host.shape - offsets.max(axis=0))
    pixels = np.array(host.pixels)
    pixels[*(centre + offsets).T] = donor.pixels[*(np.array(donor.shape) // 2 + offsets).T]
    return Region(pixels, host.size_um), centre * host.mpp
