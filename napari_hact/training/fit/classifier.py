"""Training the classifier, such as HACT-Net or MS-RGCN, on a fitted encoder's features."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from napari_hact.graphs.features import N_POSITION
from napari_hact.models.classifier import Classifier, blank_classifier
from napari_hact.models.network import GraphNetwork
from napari_hact.runtime.device import device_of
from napari_hact.runtime.torch_libraries import Batch, HeteroData
from napari_hact.spec.task import Task
from napari_hact.training.config import RunConfig
from napari_hact.training.features.augment import balanced_labels
from napari_hact.training.features.encoding import Encoding, Example, Teacher, random_outline
from napari_hact.training.fit.loop import Hooks, Schedule, fit, label_losses
from napari_hact.training.splits.cohort import Cohort

_DROPOUT = 0.3
_MAX_VALIDATED = 200
_MAX_TILES = 40_000
_TEACHERS_SHARE = 0.8


def learns_foci(config: RunConfig, encoding: Encoding) -> bool:
    """Whether the examples should include small foci of a lesion in milder tissue."""
    # A focus keeps its host's nuclei and superpixels, so only dense features can show it.
    is_dense = config.architecture.features == "dense"
    is_wanted = is_dense and config.task.worst_part_decides and not config.options.quick
    # A dense head finds foci better, and learning them costs the network accuracy.
    return is_wanted and encoding.teacher(config.task) is None


def starting_classifier(config: RunConfig, examples: Sequence[Example]) -> Classifier:
    """Its graph network is ready to train, and its out-of-distribution detector is fitted."""
    torch.manual_seed(config.options.seed)
    classifier = _initial_weights(config).to(config.device)
    embeddings = _embedding_sample(examples).to(config.device)
    if config.replay_buffer:
        classifier.detector.extend(embeddings)
    else:
        classifier.detector.fit(embeddings)
    return classifier


def with_replay(new: Sequence[Example], replay: Sequence[Example]) -> list[Example]:
    """Replayed graphs make up half of each class, however many new examples it has."""
    n_new, n_old = (Counter(each.label for each in examples) for examples in (new, replay))
    return [*new, *(e._replace(weight=max(1, n_new[e.label]) / n_old[e.label]) for e in replay)]


def validation_examples(validation: Cohort, task: Task, encoding: Encoding) -> list[Example]:
    """Stopping by only some of the classes would let the network forget the others."""
    few = validation.thinned(_MAX_VALIDATED)
    has_every_class = task.allowed[few.labels].any(axis=0).all()
    return [Example(encoding.plain(item), n) for item, n in few.labelled if has_every_class]


def train_classifier(
    network: GraphNetwork,
    examples: Sequence[Example],
    validation: Sequence[Example],
    schedule: Schedule,
    hooks: Hooks,
    *,
    task: Task,
    teacher: Teacher | None = None,
) -> None:
    """Fit to outlines that cover a part or all of each example.

    An encoder is overfitted to its training cases, so their labels alone would make the network
    sure of every answer. The `teacher`'s probabilities keep its confidence graded.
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
        graph = random_outline(encoded, rng.uniform(smallest, 1.1), rng)
        # It is ignored on a case that it gets wrong, such as a user's correction.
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

    fit(network.requires_grad_(), next_loss, schedule, hooks, validate if validation else None)


def _initial_weights(config: RunConfig) -> Classifier:
    """A classifier with what fits of the starting model's, and its last layer class by class."""
    classes = list(config.task.classes)
    classifier = blank_classifier(
        config.architecture, config.preprocessing.encoder.widths, classes, config.task.questions
    )
    start = config.start
    if start is None:
        return classifier
    classifier.detector.load_state_dict(start.classifier.detector.state_dict())
    card = start.card
    is_alike = (card.architecture, card.questions) == (config.architecture, config.task.questions)
    # A network that is fitted to other classes learns new ones more slowly than a blank one.
    if not (
        is_alike and (config.corrects_start or card.classes.keys() == config.task.classes.keys())
    ):
        return classifier
    weights, old = classifier.network.state_dict(), list(start.card.classes)
    heads = [name for name in weights if name.startswith("head.")]
    last_layer = tuple(name.rpartition(".")[0] for name in heads[-1:])
    for name, value in start.classifier.network.state_dict().items():
        if not name.startswith(last_layer):
            weights[name].copy_(value)
            continue
        for label in set(classes) & set(old):
            weights[name][classes.index(label)] = value[old.index(label)]
    return classifier


def _embedding_sample(examples: Sequence[Example]) -> Tensor:
    sample, each = [], max(1, _MAX_TILES // len(examples))
    for example in examples:
        if (embeddings := example.load().embeddings) is not None:
            sample.append(embeddings.tiles[torch.randperm(len(embeddings.tiles))[:each]].float())
    return torch.vstack(sample)
