"""Building a case's graph with an encoder's features: as it is, or augmented for training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_hact.analysis.stages import Stages
from napari_hact.backbone.building import blank_encoder
from napari_hact.backbone.encoder import Encoder, TunedEncoder
from napari_hact.graphs.pooling import ORIENTATIONS, Pyramid, encode
from napari_hact.graphs.tensors import mean_feature, places_um
from napari_hact.images.grids import Floats
from napari_hact.images.region import Region
from napari_hact.models.embeddings import Embeddings
from napari_hact.runtime.device import choose_device, device_of
from napari_hact.runtime.errors import HactError
from napari_hact.runtime.progress import Progress
from napari_hact.runtime.torch_libraries import HeteroData
from napari_hact.runtime.weights import shared_network
from napari_hact.runtime.workers import Workers
from napari_hact.spec.architectures import Architecture
from napari_hact.spec.encoders import DIAGNOSIS, EncoderSettings, Head
from napari_hact.spec.preprocessing import FeatureSettings
from napari_hact.spec.task import Task
from napari_hact.training.cache import CacheEntry, compute_all
from napari_hact.training.features.augment import (
    augment_stain,
    elliptic_distance,
    log_uniform,
    patient_weights,
)
from napari_hact.training.features.preparation import Labelled, Prepared, Segmented

_FOCUS_SHARE = 0.08, 0.3
# More foci teach the network to call whole regions by one doubtful spot.
_FOCUS_WEIGHT = 0.05
_MAX_PLACES = 2000

type Teacher = Callable[[HeteroData], Tensor]
"""Gives a graph's logits."""


class Encoded(NamedTuple):
    graph: HeteroData
    embeddings: Embeddings | None = None
    focus_um: Floats | None = None
    """Where the lesion that gives the label is, if that is known."""


class Example(NamedTuple):
    """A labelled graph, which is loaded each time that it is used."""

    load: Callable[[], Encoded]
    label: int
    weight: float = 1.0
    """How often it is drawn, relative to the others of its class."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """Builds graphs with one stored encoder. Its methods give entries of the cache."""

    encoder: EncoderSettings
    encoder_file: Path
    encoder_hash: str
    architecture: Architecture
    device: str
    with_embeddings: bool = True

    def plain(self, item: Prepared) -> CacheEntry[Encoded]:
        """Exactly what classifying the case gives the network."""

        def make() -> Encoded:
            found = item.segmented()
            return self._encoded(item, found, self._image(item, found))

        return self._cached(item, "plain", make)

    def augmented(self, item: Prepared, copy: int) -> CacheEntry[Encoded]:
        """An encoder is overfitted to its training images. Augmenting them more than it is used to
        gives the graph network features as doubtful as those of new patients."""
        if self.architecture.features in ("hand-crafted", "position"):
            return self.plain(item)

        def make() -> Encoded:
            found = item.segmented()
            return self._augmented(item, found, self._image(item, found), _rng(item, copy))

        return self._cached(item, copy, make)

    def as_focus(self, item: Prepared, host: Prepared) -> CacheEntry[Encoded]:
        """The middle of a case as a small focus in another case's tissue."""

        def make() -> Encoded:
            found, rng = host.segmented(), _rng(item, 0)
            image, centre = _with_focus(found.image, item.segmented().image, rng)
            augmented = replace(self, with_embeddings=False)._augmented(item, found, image, rng)
            # The nuclei are the host's, so their share must not decide whether the focus counts.
            for nodes in augmented.graph.node_stores if self.architecture.needs_composition else ():
                nodes.composition[:] = nodes.composition.mean(dim=0)
            return augmented._replace(focus_um=centre)

        return self._cached(item, host.key, make)

    def teacher(self, task: Task) -> Teacher | None:
        """The encoder's own answer to the task, if it has a head for that."""
        encoder, head = self.network(), Head(name=DIAGNOSIS, classes=tuple(task.classes))
        is_dense = self.architecture.features == "dense"
        if not (is_dense and isinstance(encoder, TunedEncoder) and head in encoder.heads):
            return None

        def logits(graph: HeteroData) -> Tensor:
            features = mean_feature(graph, self.architecture).to(device_of(encoder))
            return encoder.logits(features)[DIAGNOSIS].cpu()

        return logits

    def network(self) -> Encoder:
        weights = self.encoder_file, self.encoder_hash
        return shared_network(blank_encoder, (self.encoder,), *weights, choose_device(self.device))

    def _cached(
        self, item: Prepared, variant: object, make: Callable[[], Encoded]
    ) -> CacheEntry[Encoded]:
        features = self.encoder_hash, self.encoder, self.architecture.graph_key
        return CacheEntry(("graph", item.key, features, self.with_embeddings, variant), make)

    def _image(self, item: Prepared, found: Segmented) -> Region:
        needs_detail = self.architecture.features in ("crops", "hand-crafted")
        return item.in_full() if needs_detail else found.image

    def _augmented(
        self, item: Prepared, found: Segmented, image: Region, rng: Generator
    ) -> Encoded:
        is_raw = not item.settings.features.normalised
        augmented = Region(augment_stain(image.pixels, rng, is_raw=is_raw), image.size_um)
        return _halved(self._encoded(item, found, augmented, rng))

    def _encoded(
        self, item: Prepared, found: Segmented, image: Region, rng: Generator | None = None
    ) -> Encoded:
        """With `rng`, the encoder sees one random view of each scale."""
        encoder, given = self.network(), found.given() | {"encoder_input": image}
        if rng and (self.with_embeddings or self.architecture.features == "dense"):
            given["pyramid"] = _augmented_pyramid(rng, image, encoder, item.settings.features)
        stages = Stages(image, item.settings, self.architecture, encoder=encoder, given=given)
        graph = stages.graph().as_hetero_data()
        if not all(x.isfinite().all() for x in graph.x_dict.values()):
            raise HactError(f"The features of {item.case.name} are not numbers.")
        return Encoded(graph.cpu(), stages.embeddings() if self.with_embeddings else None)


def training_examples(
    items: Labelled,
    task: Task,
    encoding: Encoding,
    *,
    copies: int,
    with_foci: bool,
    progress: Progress,
    workers: Workers,
) -> list[Example]:
    """Encode augmented copies of each labelled case, and foci of it in milder cases."""
    rng, entries, examples = np.random.default_rng(0), [], []
    ranks = [np.flatnonzero(each) for each in task.allowed]
    weights = patient_weights([item.case.patient for item, _ in items])
    for (item, label), weight in zip(items, weights.tolist(), strict=True):
        weighted = [(encoding.augmented(item, n), weight) for n in range(copies)]
        milder = [host for host, own in items if ranks[own][-1] < ranks[label][0]]
        if with_foci and milder:
            host = milder[rng.integers(len(milder))]
            weighted.append((encoding.as_focus(item, host), _FOCUS_WEIGHT * copies * weight))
        entries += [entry for entry, _ in weighted]
        examples += [Example(entry, label, weight) for entry, weight in weighted]
    _encode_all(entries, progress, workers)
    return examples


def plain_examples(
    items: Labelled, encoding: Encoding, progress: Progress, workers: Workers
) -> list[Example]:
    """Encode each labelled case as classifying it does."""
    _encode_all([encoding.plain(item) for item, _ in items], progress, workers)
    return [Example(encoding.plain(item), label) for item, label in items]


def _encode_all(
    entries: Sequence[CacheEntry[Encoded]], progress: Progress, workers: Workers
) -> None:
    for done, (_, result) in enumerate(compute_all(entries, workers)):
        progress(f"{done + 1} of {len(entries)}", done / len(entries))
        result()


def random_outline(encoded: Encoded, share: float, rng: Generator) -> HeteroData:
    """The nodes within a random ellipse, as a user's outline would give."""
    graph, centre = encoded.graph, encoded.focus_um
    places, distance = places_um(graph), elliptic_distance(rng)
    if centre is None:
        # Halfway to the middle, where the lesion that gave the label usually is.
        centre = (places[rng.integers(len(places))] + places.mean(axis=0)) / 2
    share = min(share, 1, _MAX_PLACES / len(places))
    radius = np.quantile(distance(places - centre), share) + 1
    inside = {
        kind: distance(pos.numpy() - centre) <= radius for kind, pos in graph.pos_dict.items()
    }
    return graph.subgraph({kind: torch.from_numpy(mask) for kind, mask in inside.items()})


def _augmented_pyramid(
    rng: Generator, image: Region, encoder: Encoder, settings: FeatureSettings
) -> Pyramid:
    orientation = [ORIENTATIONS[rng.integers(len(ORIENTATIONS))]]
    zooms = log_uniform(rng, 1.15, len(settings.scales))
    return [
        encode(image.at(scale.mpp * zooms[n]), image.size_um, encoder.at_scale(n), orientation)
        for n, scale in enumerate(settings.scales)
    ]


def _rng(item: Prepared, copy: int) -> Generator:
    return np.random.default_rng([copy, *np.packbits(item.signature.phash).tolist()])


def _halved(encoded: Encoded) -> Encoded:
    for nodes in encoded.graph.node_stores:
        nodes.x = nodes.x.half()
    embeddings = encoded.embeddings
    return encoded._replace(
        embeddings=embeddings and embeddings._replace(tiles=embeddings.tiles.half())
    )


def _with_focus(host: Region, donor: Region, rng: Generator) -> tuple[Region, Floats]:
    shape = np.minimum(host.shape, donor.shape)
    offsets = np.moveaxis(np.indices(shape.tolist()), 0, -1) - shape // 2
    radius = np.sqrt(rng.uniform(*_FOCUS_SHARE) * shape.prod() / np.pi)
    offsets = offsets[elliptic_distance(rng)(offsets) <= radius]
    centre = rng.integers(-offsets.min(axis=0), host.shape - offsets.max(axis=0))
    pixels = np.array(host.pixels)
    pixels[*(centre + offsets).T] = donor.pixels[*(np.array(donor.shape) // 2 + offsets).T]
    return Region(pixels, host.size_um), centre * host.mpp
