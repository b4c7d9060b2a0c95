"""Training HACT-Net and MS-RGCN on a fitted encoder's features."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Batch, HeteroData

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.features import FeatureSettings, Pyramid
from napari_hact.graphs.pooling import ORIENTATIONS, encode
from napari_hact.images.region import Region
from napari_hact.models.hact_net import HactNet
from napari_hact.models.ms_rgcn import MsRgcn
from napari_hact.runtime.device import device_of
from napari_hact.runtime.progress import Progress, silent
from napari_hact.training.augment import class_members, log_uniform, restain
from napari_hact.training.loop import Schedule, fit

_DROPOUT = 0.3
_MIXED_SHARE = 0.35


def augmented_pyramid(
    region: Region, encoder: Encoder, settings: FeatureSettings, rng: Generator
) -> Pyramid:
    """Encode one restained, turned and rescaled copy of a normalised region.

    An encoder knows its training images by heart. Changing them more than it is used to gives the
    graph network features as doubtful as those of new patients.
    """
    changed = Region(restain(region.at(settings.scales[0].mpp), rng, strength=1.0), region.size_um)
    orientation = [ORIENTATIONS[rng.integers(len(ORIENTATIONS))]]
    return [
        encode(changed.at(scale.mpp * zoom), region.size_um, encoder, orientation)
        for scale, zoom in zip(settings.scales, log_uniform(rng, 1.15, 3), strict=True)
    ]


def train_classifier(
    network: HactNet | MsRgcn,
    graphs: Sequence[Sequence[HeteroData]],
    labels: Sequence[int],
    schedule: Schedule,
    progress: Progress = silent,
) -> None:
    """Fit to each case's augmented graphs. `labels` rise with severity."""
    rng, device = np.random.default_rng(schedule.seed), device_of(network)
    members = class_members(labels)

    def piece(label: int, smallest_mm2: float, largest_mm2: float) -> HeteroData:
        copies = graphs[rng.choice(members[label])]
        return _patch(
            copies[int(rng.integers(len(copies)))], rng.uniform(smallest_mm2, largest_mm2), rng
        )

    def example(label: int) -> list[HeteroData]:
        if rng.random() < _MIXED_SHARE:
            # A region is called by its worst part, however small that is.
            return [piece(label, 0.06, 0.25), piece(int(rng.integers(label + 1)), 0.1, 0.45)]
        return [piece(label, 0.08, 0.6)]

    def next_loss() -> Tensor:
        wanted = np.resize(rng.permutation(len(members)), schedule.batch_size)
        examples = [example(label) for label in wanted.tolist()]
        batch = Batch.from_data_list([part for parts in examples for part in parts]).to(device)
        owner = torch.tensor([n for n, parts in enumerate(examples) for _ in parts], device=device)
        for nodes in batch.node_stores:
            nodes.batch = owner[nodes.batch]
            # Whole channels drop out: noise on single nodes would average away.
            kept = functional.dropout(torch.ones(len(examples), nodes.x.shape[1]), _DROPOUT)
            nodes.x = nodes.x.float() * kept.to(device)[nodes.batch]
        with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
            logits = network(batch).logits
        target = torch.from_numpy(wanted).to(device)
        return functional.cross_entropy(logits.float(), target, label_smoothing=0.1)

    fit(network, next_loss, schedule, progress)


def _patch(graph: HeteroData, area_mm2: float, rng: Generator) -> HeteroData:
    """The nodes within a random ellipse, as a user's outline would give."""
    coarsest = graph.node_stores[-1].pos
    # Halfway to the middle, where the lesion that gave the label usually is.
    centre = (coarsest[rng.integers(len(coarsest))] + coarsest.mean(dim=0)) / 2
    angle, stretch = rng.uniform(0, np.pi), log_uniform(rng, 1.7).item()
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    axes = coarsest.new_tensor(turn * [stretch, 1 / stretch])
    distances = {kind: ((pos - centre) @ axes).norm(dim=1) for kind, pos in graph.pos_dict.items()}
    nearest = distances[graph.node_types[-1]].min().item()
    radius = max(1000 * np.sqrt(area_mm2 / np.pi), nearest + 1)
    return graph.subgraph({kind: distance <= radius for kind, distance in distances.items()})
