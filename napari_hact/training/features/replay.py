"""The replay buffer: a few small graphs of each class, kept in a model's `memory.safetensors`.

Quick training mixes them with the new cases, so that a model does not forget its other classes.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from napari_hact.graphs.tensors import places_um
from napari_hact.runtime.errors import naming_errors
from napari_hact.runtime.torch_libraries import HeteroData
from napari_hact.training.features.encoding import Encoded, Example, random_outline

_SIZE = 40
_PLACES = {"tissue": 160, "tile": 64}
_COMPONENTS = {"cell": 12, "tissue": 48, "tile": 48}


def replay_tensors(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Keep parts of a few examples of each class, with features as principal components."""
    rng, labels = np.random.default_rng(0), sorted({each.label for each in examples})
    kept: list[tuple[int, HeteroData]] = []
    for label in labels:
        members = [each for each in examples if each.label == label]
        count = min(len(members), max(3, _SIZE // len(labels)))
        for index in np.linspace(0, len(members) - 1, count).round().astype(int):
            encoded = members[index].load()
            size = _PLACES["tile" if "tile" in encoded.graph.node_types else "tissue"]
            kept.append((label, random_outline(encoded, size / len(places_um(encoded.graph)), rng)))
    tensors = {"labels": torch.tensor([label for label, _ in kept], dtype=torch.long)}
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
    return tensors


def load_replay_buffer(path: Path) -> list[Example]:
    with naming_errors(path):
        tensors = load_file(path)
        labels = tensors["labels"].tolist()
    return [Example(partial(_graph, tensors, n), label) for n, label in enumerate(labels)]


def _graph(tensors: dict[str, Tensor], number: int) -> Encoded:
    graph = HeteroData()
    for key, value in sorted(tensors.items()):
        if key.startswith(f"{number}/"):
            _, place, name = key.split("/")
            value = value.float() if value.is_floating_point() else value.long()
            value = value @ tensors[f"axes/{place}"].float().T if name == "x" else value
            graph[tuple(place.split(".")) if "." in place else place][name] = value
    return Encoded(graph)


def _small(tensor: Tensor) -> Tensor:
    if tensor.is_floating_point():
        return tensor.clamp(max=torch.finfo(torch.half).max).half()
    return tensor.short() if (tensor <= torch.iinfo(torch.short).max).all() else tensor.int()
