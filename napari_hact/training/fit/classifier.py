"""Training HACT-Net and MS-RGCN on a fitted encoder's features."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Batch, HeteroData

from napari_hact.graphs.features import places_um
from napari_hact.graphs.nodes import N_POSITION
from napari_hact.models.classifier import GraphNetwork
from napari_hact.models.task import Task
from napari_hact.runtime.device import device_of
from napari_hact.runtime.progress import Progress
from napari_hact.runtime.workers import Workers
from napari_hact.training.cache import made
from napari_hact.training.features.augment import (
    balanced_labels,
    elliptic_distance,
    patient_weights,
)
from napari_hact.training.features.encoding import Encoded, Encoding, Teacher
from napari_hact.training.features.preparation import Labelled
from napari_hact.training.fit.loop import Schedule, Watch, fit, label_losses

_DROPOUT = 0.3
# More foci teach the network to call whole regions by one doubtful spot.
_FOCUS_WEIGHT = 0.05
_MAX_PLACES = 2000
_TEACHERS_SHARE = 0.8


class Example(NamedTuple):
    load: Callable[[], Encoded]
    label: int
    weight: float = 1.0
    """How often it is drawn, relative to the others of its class."""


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
    """Encode changed copies of each labelled case, and foci of it in milder cases."""
    rng, entries, examples = np.random.default_rng(0), [], []
    ranks = [np.flatnonzero(each) for each in task.allowed]
    weights = patient_weights([item.case.patient for item, _ in items])
    for (item, label), weight in zip(items, weights.tolist(), strict=True):
        weighted = [(encoding.changed(item, n), weight) for n in range(copies)]
        milder = [host for host, own in items if ranks[own][-1] < ranks[label][0]]
        if with_foci and milder:
            host = milder[rng.integers(len(milder))]
            weighted.append((encoding.inset(item, host), _FOCUS_WEIGHT * copies * weight))
        entries += [entry for entry, _ in weighted]
        examples += [Example(entry, label, weight) for entry, weight in weighted]
    for done, (_, result) in enumerate(made(entries, workers)):
        progress(f"{done + 1} of {len(entries)}", done / len(entries))
        result()
    return examples


def train_classifier(
    network: GraphNetwork,
    examples: Sequence[Example],
    validation: Sequence[Example],
    schedule: Schedule,
    watch: Watch,
    *,
    task: Task,
    teacher: Teacher | None = None,
) -> None:
    """Fit to outlines that cover a part or all of each example.

    An encoder knows its training cases by heart, so their labels alone would make the network sure
    of every answer. The `teacher`'s probabilities keep its confidence graded.
    """
    smallest_share = 0.15 if task.worst_part_decides else 0.5
    device, allowed = device_of(network), torch.from_numpy(task.allowed)
    # An example whose label allows several classes is shared out among them.
    shares = task.allowed / task.allowed.sum(axis=1, keepdims=True)
    weights = np.array([each.weight * shares[each.label] for each in examples]).T
    classes = np.flatnonzero(weights.any(axis=1)).tolist()

    def drawn(example: Example, rng: Generator) -> tuple[HeteroData, Tensor]:
        """An outline, and the teacher's share of its target."""
        encoded = example.load()
        smallest = smallest_share if encoded.focus_um is None else 0.4
        graph = outlined(encoded, rng.uniform(smallest, 1.1), rng)
        # It has no say on a case that it gets wrong, such as a user's correction.
        if teacher and allowed[example.label, teacher(encoded.graph).argmax()]:
            return graph, _TEACHERS_SHARE * teacher(graph).softmax(dim=0)
        return graph, torch.zeros(len(task.classes))

    def next_loss(rng: Generator) -> Tensor:
        wanted = [
            examples[rng.choice(len(examples), p=weights[n] / weights[n].sum())]
            for n in balanced_labels(rng, classes, schedule.batch_size)
        ]
        graphs, taught = zip(*(drawn(each, rng) for each in wanted), strict=True)
        batch, soft = Batch.from_data_list(graphs).to(device), torch.stack(taught).to(device)
        for nodes in batch.node_stores:
            # Whole channels drop out: noise on single nodes would average away.
            share = _DROPOUT if nodes.x.shape[1] > N_POSITION else 0
            kept = functional.dropout(torch.ones(len(wanted), nodes.x.shape[1]), share)
            nodes.x = nodes.x.float() * kept.to(device)[nodes.batch]
        logits, target = network(batch).logits, allowed[[each.label for each in wanted]].to(device)
        labelled = (1 - soft.sum(dim=1)) * label_losses(logits, target)
        return (labelled - (soft * logits.log_softmax(dim=1)).sum(dim=1)).mean()

    def validate(average: GraphNetwork) -> tuple[float, float]:
        logits = torch.vstack([average(each.load().graph.to(device)).logits for each in validation])
        logits, truth = logits.cpu(), torch.tensor([each.label for each in validation])
        balance = 1 / (truth.bincount()[truth] * len(truth.unique()))
        losses, hits = label_losses(logits, allowed[truth]), allowed[truth, logits.argmax(dim=1)]
        return float(balance @ losses), float(balance @ hits.float())

    fit(network.requires_grad_(), next_loss, schedule, watch, validate if validation else None)


def outlined(encoded: Encoded, share: float, rng: Generator) -> HeteroData:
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
