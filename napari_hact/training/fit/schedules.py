"""How much work each stage of a run gets, how long that takes, and where it resumes from."""

import hashlib
from functools import partial
from math import ceil

import torch

from napari_hact.runtime.device import prefers_bfloat16
from napari_hact.spec.encoders import N_SCALES
from napari_hact.training.config import RunConfig
from napari_hact.training.fit.loop import Hooks, Schedule
from napari_hact.training.monitor import ENCODER, GRAPHS, NETWORK, SCORING, Monitor
from napari_hact.training.splits.cohort import Cohort
from napari_hact.training.variants import PAPER

_QUICK_MINUTES = 0.4
_FEWEST_STEPS = 20
# A training split with so many cases, or so much tissue, gets the encoder's whole schedule.
_AMPLE_CASES, _AMPLE_MM2 = 300, 30


def effort_for(config: RunConfig, n_cases: int, mm2: float) -> float:
    """The share of the usual passes that a set gets. More would only repeat its little tissue."""
    options = config.options
    knows_tissue = config.start and config.preprocessing.encoder.kind == "vit"
    if options.epochs or options.patches or not (config.fine_tunes and knows_tissue):
        return 1.0
    return min(1.0, max(n_cases / _AMPLE_CASES, mm2 / _AMPLE_MM2))


def crop_share(effort: float) -> float:
    """Of the usual side. In a short schedule, more steps are worth more than wider crops."""
    return max(0.7, 0.6 + 0.4 * effort)


def encoder_schedule(config: RunConfig, n_cases: int, effort: float = 1.0) -> Schedule:
    options, device = config.options, config.device
    epochs = options.epochs  # Each is four crops of every case.
    rate = 4e-5 if config.preprocessing.encoder.kind == "vit" else 4e-4
    return Schedule(
        steps=ceil(epochs * n_cases / 4) if epochs else max(150, round(11.2 * n_cases * effort)),
        batch_size=16,
        learning_rate=rate * min(1.5, effort**-0.5),
        minutes=options.minutes / (N_SCALES if config.has_encoder_per_scale else 1),
        seed=options.seed,
        bfloat16=prefers_bfloat16(device)
        or (device.type == "cuda" and torch.cuda.is_bf16_supported()),
    )


def classifier_schedule(config: RunConfig, n_cases: int, effort: float = 1.0) -> Schedule:
    options, epochs = config.options, config.options.epochs  # Each is four outlines of every case.
    minutes = _QUICK_MINUTES if options.quick else max(2, options.minutes / 3)
    # Each question of a new tree has a network that learns from nothing.
    n_networks = 1 if config.corrects_start else max(1, len(config.task.questions))
    paper = PAPER[config.architecture.kind] if options.profile else None
    usual = max(150, round(200 * effort), 2 * n_cases)
    return Schedule(
        steps=max(_FEWEST_STEPS, ceil(epochs * n_cases / 2)) if epochs else usual,
        batch_size=paper.batch_size if paper else 8,
        learning_rate=paper.learning_rate if paper else 2e-4 if options.quick else 5e-4,
        minutes=None if epochs or paper else minutes * n_networks,
        seed=options.seed,
    )


def correction_schedule(config: RunConfig, n_cases: int, n_unlearnt: int) -> Schedule:
    epochs, batch_size = config.options.epochs, 2 if n_cases <= 4 else 4
    usual = min(max(80, 20 * n_unlearnt), 300)
    return Schedule(
        steps=max(_FEWEST_STEPS, 4 * epochs * n_cases // batch_size) if epochs else usual,
        batch_size=batch_size,
        learning_rate=1.2e-3,
        weight_decay=0,
        seed=config.options.seed,
    )


def n_copies(config: RunConfig, n_cases: int, effort: float = 1.0) -> int:
    """How many augmented copies of each case the classifier sees."""
    most = max(2, ceil(4 * effort)) if config.architecture.features == "dense" else 1
    return min(max(1, round(900 / n_cases)), config.options.epochs or most, most)


def expected_seconds(config: RunConfig, n_cases: int, mm2: float) -> list[tuple[str, float]]:
    """Rough times on two cores for the stages of each model, to start the estimate of time left."""

    def fitting(schedule: Schedule, per_step: float) -> float:
        return min(per_step * schedule.steps, 60 * (schedule.minutes or 1e9))

    effort = effort_for(config, n_cases, mm2)
    encoding = n_copies(config, n_cases, effort) * (0.03 * n_cases + 0.3 * mm2)
    tuning = fitting(encoder_schedule(config, n_cases, effort), 0.7 * crop_share(effort) ** 2)
    return [
        (ENCODER, tuning if config.fine_tunes else 0),
        (GRAPHS, encoding if config.fine_tunes else 2),
        (NETWORK, fitting(classifier_schedule(config, n_cases, effort), 0.2)),
        (SCORING, 3 + 0.05 * n_cases + 0.3 * mm2),
    ] * (1 + (config.options.folds or 0))


def begin_fit(
    stage: str, config: RunConfig, training: Cohort, monitor: Monitor, *inputs: object
) -> Hooks:
    """A checkpoint is named by all that went into it, so only the same run resumes from it."""
    cases = [(item.key, item.case.masks, n) for item, n in (*training.labelled, *training.patches)]
    run = repr((cases, config.task, config.architecture, config.preprocessing, inputs)).encode()
    checkpoint = config.checkpoints / f"{hashlib.sha256(run).hexdigest()[:16]}.checkpoint"
    if checkpoint.exists():
        monitor.note(f"{stage} resumes where an earlier run stopped.")
    return Hooks(monitor.begin(stage), partial(monitor.check, stage), checkpoint)
