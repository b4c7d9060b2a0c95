"""What a model keeps for later training: which images it has met, and graphs to replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch_geometric.data import HeteroData

from napari_hact.graphs.features import places_um
from napari_hact.images.grids import Indices
from napari_hact.runtime.errors import naming_errors
from napari_hact.runtime.weights import write_tensors
from napari_hact.training.datasets.near_duplicates import (
    Fingerprint,
    Fingerprints,
    Landmarks,
    joined,
    matches,
    repeats,
    stacked_signs,
)
from napari_hact.training.features.encoding import Encoded
from napari_hact.training.fit.classifier import Example, outlined
from napari_hact.training.splits.assignment import UNASSIGNED

_REPLAYED = 40
_PLACES = {"tissue": 160, "tile": 64}
_COMPONENTS = {"cell": 12, "tissue": 48, "tile": 48}


@dataclass(frozen=True, eq=False)
class Memory:
    fingerprints: Fingerprints
    sides: Indices
    """The side of the split that each image was on."""
    replay: Sequence[Example] = ()

    def sides_of(self, fingerprints: Fingerprints) -> Indices:
        """For each image, the side nearest to training that it has been on, or `UNASSIGNED`."""
        sides = np.full(len(fingerprints), UNASSIGNED)
        new, known = matches(fingerprints, self.fingerprints)
        np.minimum.at(sides, new, self.sides[known])
        return sides

    def extended(self, new: "Memory") -> "Memory":
        """With the images of `new` too, and its graphs in place of these."""
        kept = np.ones(len(self.sides), bool)
        old, again = repeats(self.fingerprints, new.fingerprints)
        kept[old[new.sides[again] <= self.sides[old]]] = False
        fingerprints = [*compress(self.fingerprints, kept), *new.fingerprints]
        return Memory(fingerprints, np.append(self.sides[kept], new.sides), new.replay)


NO_MEMORY = Memory((), np.empty(0, np.int64))


def save_memory(memory: Memory, path: Path) -> None:
    """Keep a few parts of `memory.replay` for each class, as principal components."""
    rng, labels = np.random.default_rng(0), sorted({each.label for each in memory.replay})
    kept: list[tuple[int, HeteroData]] = []
    for label in labels:
        members = [each for each in memory.replay if each.label == label]
        count = min(len(members), max(3, _REPLAYED // len(labels)))
        for index in np.linspace(0, len(members) - 1, count).round().astype(int):
            encoded = members[index].load()
            size = _PLACES["tile" if "tile" in encoded.graph.node_types else "tissue"]
            kept.append((label, outlined(encoded, size / len(places_um(encoded.graph)), rng)))
    tensors = fingerprint_tensors(memory.fingerprints) | {
        "sides": torch.from_numpy(memory.sides),
        "labels": torch.tensor([label for label, _ in kept], dtype=torch.long),
    }
    for kind in kept[0][1].node_types if kept else ():
        rows = torch.vstack([graph[kind].x for _, graph in kept]).float()
        axes = torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -_COMPONENTS[kind] :]
        tensors[f"axes/{kind}"] = axes.half()
        for _, graph in kept:
            graph[kind].x = graph[kind].x.float() @ axes
    for number, (_, graph) in enumerate(kept):
        for kind, store in (*graph.node_items(), *graph.edge_items()):
            place = kind if isinstance(kind, str) else ".".join(kind)
            tensors |= {f"{number}/{place}/{name}": _small(value) for name, value in store.items()}
    write_tensors({name: tensor.contiguous() for name, tensor in tensors.items()}, path)


def load_memory(path: Path) -> Memory:
    with naming_errors(path):
        return _memory(load_file(path))


def _memory(tensors: dict[str, Tensor]) -> Memory:
    def replayed(number: int) -> Encoded:
        graph = HeteroData()
        for key, value in sorted(tensors.items()):
            if key.startswith(f"{number}/"):
                _, place, name = key.split("/")
                value = value.float() if value.is_floating_point() else value.long()
                value = value @ tensors[f"axes/{place}"].float().T if name == "x" else value
                graph[tuple(place.split(".")) if "." in place else place][name] = value
        return Encoded(graph)

    return Memory(
        _fingerprints(tensors),
        tensors["sides"].numpy(),
        [
            Example(partial(replayed, n), label)
            for n, label in enumerate(tensors["labels"].tolist())
        ],
    )


def fingerprint_tensors(fingerprints: Fingerprints) -> dict[str, Tensor]:
    (places, shapes), owners = joined([each.landmarks for each in fingerprints])
    arrays = {
        "fingerprints": np.packbits(stacked_signs(fingerprints), axis=2),
        "landmarks/places": places,
        "landmarks/shapes": shapes,
        "landmarks/counts": np.bincount(owners, minlength=len(fingerprints)),
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _fingerprints(tensors: dict[str, Tensor]) -> Fingerprints:
    signs = np.unpackbits(tensors["fingerprints"].numpy(), axis=2).view(bool)
    if "landmarks/counts" not in tensors:  # They are optional.
        return [Fingerprint(each, Landmarks()) for each in signs]
    ends = tensors["landmarks/counts"].numpy().cumsum()[:-1]
    parts = (np.split(tensors[f"landmarks/{name}"].numpy(), ends) for name in Landmarks._fields)
    return list(map(Fingerprint, signs, map(Landmarks, *parts)))


def _small(tensor: Tensor) -> Tensor:
    if tensor.is_floating_point():
        return tensor.clamp(max=torch.finfo(torch.half).max).half()
    return tensor.short() if (tensor <= torch.iinfo(torch.short).max).all() else tensor.int()
