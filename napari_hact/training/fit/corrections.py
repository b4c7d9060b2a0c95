"""Teaching a network a few corrections, while its other answers are held where they were.

The replayed cases are few and easy, so their labels alone would not hold the boundaries between
classes. The network must give its old probabilities, for them and for blends of them.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import compress
from math import log

import torch
from numpy.random import Generator
from torch import Tensor

from napari_hact.models.classifier import Classifier
from napari_hact.models.model import Model
from napari_hact.models.network import GraphNetwork
from napari_hact.runtime.device import device_of
from napari_hact.runtime.torch_libraries import Batch, HeteroData
from napari_hact.spec.task import Task
from napari_hact.training.config import RunConfig
from napari_hact.training.features.encoding import Encoded, Example, random_outline
from napari_hact.training.fit.loop import Hooks, Schedule, fit
from napari_hact.training.fit.schedules import correction_schedule

# A correction stops pulling at this probability. More would move other answers further.
_AIM = 0.68
_ATTEMPTS = 3
_BLENDS_PER_STEP = 7
_BLEND_SHARE = 0.25
_SURE, _DOUBT_WEIGHT = 0.75, 5
# Of the replayed cases' probability, on average.
_MAX_MOVED = 0.06


@dataclass(frozen=True)
class _Grader:
    """Holds a network's calibrated answers against the examples' labels."""

    task: Task
    temperature: float

    def logs(self, network: GraphNetwork, graphs: Sequence[HeteroData]) -> Tensor:
        logits: Tensor = network(Batch.from_data_list(graphs).to(device_of(network))).logits
        return (logits.cpu() / self.temperature).log_softmax(dim=1)

    @torch.no_grad()
    def answers(self, network: GraphNetwork, examples: Sequence[Example]) -> Tensor:
        return torch.vstack([self.logs(network, [each.load().graph]) for each in examples])

    def shortfalls(self, logs: Tensor, examples: Sequence[Example]) -> Tensor:
        own = torch.where(self._allowed(examples), logs, -torch.inf)
        return (log(_AIM) - own.logsumexp(dim=1)).relu()

    def hits(self, logs: Tensor, examples: Sequence[Example]) -> Tensor:
        return self._allowed(examples)[torch.arange(len(logs)), logs.argmax(dim=1)]

    def _allowed(self, examples: Sequence[Example]) -> Tensor:
        return torch.from_numpy(self.task.allowed[[each.label for each in examples]])


def classifier_to_correct(start: Model, corrections: Sequence[Example]) -> Classifier:
    """A copy of the starting model's, to which the corrected tissue is not unfamiliar."""
    classifier = deepcopy(start.classifier).to(start.device)
    detector, limit = classifier.detector, start.card.trust.unfamiliar_novelty
    embeddings = (each.load().embeddings for each in corrections)
    tiles = (each.tiles.to(start.device) for each in embeddings if each)
    # New prototypes push out old ones, so only the tissue that needs them gets any.
    if strange := [each for each in tiles if detector.novelties(each)[0] > limit]:
        detector.extend(torch.vstack(strange))
    return classifier


def fit_corrections(
    network: GraphNetwork,
    corrections: Sequence[Example],
    config: RunConfig,
    begin: Callable[..., Hooks],
) -> None:
    """Learn those that can be learnt without harm. Even if cancelled, `network` ends unharmed.

    `begin` starts an attempt, and is given what sets it apart from the others.
    """
    assert config.start is not None
    grader, replay = _Grader(config.task, config.start.card.trust.temperature), config.replay_buffer
    original = config.start.classifier.network
    before, first = grader.answers(original, replay), grader.answers(original, corrections)
    shortfalls, was_right = grader.shortfalls(first, corrections), grader.hits(first, corrections)

    def holding() -> Tensor:
        return grader.hits(grader.answers(network, corrections), corrections)

    def is_harmed() -> bool:
        after = grader.answers(network, replay)
        spoilt = grader.hits(before, replay) & ~grader.hits(after, replay)
        moved = (after.exp() - before.exp()).relu().sum(dim=1).mean()
        return bool(spoilt.any() or moved > _MAX_MOVED or (was_right & ~holding()).any())

    wanted = torch.ones(len(corrections), dtype=torch.bool)
    try:
        for attempt in range(_ATTEMPTS):
            network.load_state_dict(original.state_dict())
            if not (n_unlearnt := int(shortfalls[wanted].count_nonzero())):
                return
            schedule = correction_schedule(config, int(wanted.sum()), n_unlearnt)
            chosen, hooks = list(compress(corrections, wanted)), begin(schedule, attempt)
            _attempt(network, chosen, shortfalls[wanted], before, grader, config, schedule, hooks)
            # One that is not learnt has still pulled at the others, so start again without it.
            failed = wanted & ~was_right & ~holding()
            if not failed.any():
                if not is_harmed():
                    return
                failed[(shortfalls * wanted).topk(1 + n_unlearnt // 4).indices] = True
            wanted &= ~failed
    finally:
        # A part of the change may still hold the easier corrections.
        old, new = original.state_dict(), deepcopy(network.state_dict())
        for share in (0.75, 0.5, 0.25, 0):
            if not is_harmed():
                break
            network.load_state_dict({n: old[n] + share * (new[n] - old[n]) for n in old})


def _attempt(
    network: GraphNetwork,
    corrections: Sequence[Example],
    shortfalls: Tensor,
    replayed: Tensor,
    grader: _Grader,
    config: RunConfig,
    schedule: Schedule,
    hooks: Hooks,
) -> None:
    assert config.start is not None
    original, old = config.start.classifier.network, [e.load() for e in config.replay_buffer]
    # Cases that are right already must stay so, and are drawn half as often.
    chances = _shares((0.05 + shortfalls).clamp(0.5, 1.05))
    first, second = replayed.topk(2).values.T
    # The replayed cases that are nearest to another class are rehearsed most.
    fragility = _shares(1 / (0.1 + first - second) ** 2)

    def next_loss(rng: Generator) -> Tensor:
        count = min(schedule.batch_size, len(corrections))
        chosen = rng.choice(len(chances), count, replace=False, p=chances)
        drawn = [corrections[n] for n in chosen.tolist()]
        outlines = [random_outline(each.load(), rng.uniform(0.5, 1.3), rng) for each in drawn]
        anchors = [_blend(old, rng) for _ in range(_BLENDS_PER_STEP)]
        anchors.append(old[rng.choice(len(old), p=fragility)].graph)
        with torch.no_grad():
            before = grader.logs(original, anchors)
        learnt, after = grader.logs(network, outlines + anchors).split([count, len(anchors)])
        return grader.shortfalls(learnt, drawn).mean() + _drift(before, after)

    # Only the weights that read the features learn. Deeper layers see little but the class, so
    # they could not change one region's answer without changing its whole class's.
    widest = max(old[0].graph[kind].x.shape[1] for kind in config.architecture.node_types)
    for weights in network.parameters():
        weights.requires_grad_(weights.dim() > 1 and max(weights.shape) >= widest)
    fit(network, next_loss, schedule, hooks)


def _drift(before: Tensor, after: Tensor) -> Tensor:
    """A little doubt already costs a sure answer its status, so that is penalised by itself."""
    top, likeliest = before.max(dim=1, keepdim=True)
    doubt = (top - after.gather(1, likeliest)).relu() * (top > log(_SURE))
    return (after - before).var(dim=1).mean() + _DOUBT_WEIGHT * doubt.mean()


def _shares(weights: Tensor) -> list[float]:
    return (weights.double() / weights.double().sum()).tolist()


def _blend(cases: Sequence[Encoded], rng: Generator) -> HeteroData:
    """A part of one case, mostly with its features moved some way towards another's."""
    own, other = (cases[n] for n in rng.integers(len(cases), size=2).tolist())
    graph, share = random_outline(own, _BLEND_SHARE, rng), max(0, rng.uniform(-0.3, 0.6))
    for kind, nodes in graph.node_items():
        if len(theirs := other.graph[kind].x):
            nodes.x = nodes.x + share * (theirs.mean(dim=0) - own.graph[kind].x.mean(dim=0))
    return graph
