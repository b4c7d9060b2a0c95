"""A training run's second stage: the graph network, and what its cases look like."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from napari_hact.models.classifier import Classifier, blank_classifier
from napari_hact.models.task import MAX_CLASSES
from napari_hact.runtime.errors import CancelledError
from napari_hact.training.features.encoding import Encoding
from napari_hact.training.features.preparation import Labelled
from napari_hact.training.fit.classifier import Example, train_classifier, training_examples
from napari_hact.training.fit.loop import Schedule, Watch
from napari_hact.training.fit.schedules import Effort
from napari_hact.training.job import Job
from napari_hact.training.monitor import GRAPHS, NETWORK

_MAX_VALIDATED = 200
_MAX_TILES = 40_000
_HURRIED_CASES = 20
_HURRIED_MINUTES = 0.25


@dataclass(frozen=True, eq=False)
class Fitted:
    classifier: Classifier
    examples: Sequence[Example]


def fitted_classifier(
    job: Job, encoding: Encoding, training: Labelled, validation: Labelled, effort: Effort
) -> Fitted:
    examples = _examples(job, encoding, training, effort)
    torch.manual_seed(effort.network.seed)
    classifier = _starting_classifier(job).to(job.device)
    looks = _tile_sample(examples).to(job.device)
    replay = job.replay()
    if replay:
        classifier.familiarity.extend(looks)
    else:
        classifier.familiarity.fit(looks)
    examples += _reweighted(replay, examples)
    checked = _checked(job, encoding, validation)
    watch = job.watch(NETWORK, training, encoding.encoder_hash, effort.network)
    teacher = encoding.teacher(job.task)
    fit = partial(train_classifier, classifier.network, examples, task=job.task, teacher=teacher)
    _fit_network(job, fit, checked, effort.network, watch)
    return Fitted(classifier.eval().requires_grad_(False), examples)


def _checked(job: Job, encoding: Encoding, validation: Labelled) -> list[Example]:
    """Stopping by only some of the classes would let the network forget the others."""
    spaced = validation[:: 1 + len(validation) // _MAX_VALIDATED]
    is_whole = job.task.allowed[[label for _, label in spaced]].any(axis=0).all()
    return [Example(encoding.plain(item), label) for item, label in spaced if is_whole]


def _fit_network(
    job: Job,
    fit: Callable[[Sequence[Example], Schedule, Watch], None],
    checked: Sequence[Example],
    schedule: Schedule,
    watch: Watch,
) -> None:
    reached = [0.0]

    def progress(detail: str, done: float) -> None:
        reached.append(done)
        watch.progress(detail, done)

    if not job.is_hurried:
        try:
            fit(checked, schedule, replace(watch, progress=progress))
        except CancelledError:
            job.hurry()
    # A network that was cancelled early has learnt too little to be shown.
    if job.is_hurried and reached[-1] < 0.5:
        brief = schedule.model_copy(update={"minutes": _HURRIED_MINUTES})
        fit([], brief, Watch(job.timeline.begin(NETWORK)))


def _examples(job: Job, encoding: Encoding, training: Labelled, effort: Effort) -> list[Example]:
    make = partial(
        training_examples,
        task=job.task,
        encoding=encoding,
        workers=job.workers,
        progress=job.timeline.begin(GRAPHS),
    )
    if not job.is_hurried:
        try:
            # A focus keeps its host's nuclei and regions, so only dense features can show it.
            is_dense = job.architecture.features == "dense"
            with_foci = is_dense and job.task.worst_part_decides and not job.options.quick
            # A dense head finds foci better, and learning them costs the network accuracy.
            with_foci &= encoding.teacher(job.task) is None
            return make(training, copies=effort.copies, with_foci=with_foci)
        except CancelledError:
            job.hurry()
    labels = np.array([label for _, label in training])
    few = [n for label in set(labels) for n in np.flatnonzero(labels == label)[:_HURRIED_CASES]]
    return make([training[n] for n in few], copies=1, with_foci=False)


def _starting_classifier(job: Job) -> Classifier:
    """Take what fits from the starting model, and its last layer class by class."""
    classes = list(job.task.classes)
    classifier = blank_classifier(
        job.architecture, job.recipe.settings.encoder.widths, classes, job.task.questions
    )
    start = job.start
    if start is None:
        return classifier
    classifier.familiarity.load_state_dict(start.classifier.familiarity.state_dict())
    card = start.card
    is_alike = (card.architecture, card.questions) == (job.architecture, job.task.questions)
    # A network that is fitted to other classes learns new ones more slowly than a blank one.
    if not (is_alike and (job.corrects_start or card.classes.keys() == job.task.classes.keys())):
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


def _tile_sample(examples: Sequence[Example]) -> torch.Tensor:
    sample, each = [], max(1, _MAX_TILES // len(examples))
    for example in examples:
        if (looks := example.load().looks) is not None:
            sample.append(looks.tiles[torch.randperm(len(looks.tiles))[:each]].float())
    return torch.vstack(sample)


def _reweighted(replay: Sequence[Example], new: Sequence[Example]) -> list[Example]:
    """Replayed graphs make up half of each class, however many new examples it has."""
    old, fresh = (
        np.bincount([each.label for each in side], minlength=2 * MAX_CLASSES)
        for side in (replay, new)
    )
    return [each._replace(weight=max(1, fresh[each.label]) / old[each.label]) for each in replay]
