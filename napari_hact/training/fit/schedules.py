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


def encoder_schedule(config: RunConfig, n_cases: int) -> Schedule:
    options, device = config.options, config.device
    epochs = options.epochs  # Each is four crops of every case.
    return Schedule(
        steps=ceil(epochs * n_cases / 4) if epochs else max(150, round(11.2 * n_cases)),
        batch_size=16,
        learning_rate=4e-5 if config.preprocessing.encoder.kind == "vit" else 4e-4,
        minutes=options.minutes / (N_SCALES if config.has_encoder_per_scale else 1),
        seed=options.seed,
        bfloat16=prefers_bfloat16(device)
        or (device.type == "cuda" and torch.cuda.is_bf16_supported()),
    )


def classifier_schedule(config: RunConfig, n_cases: int) -> Schedule:
    options, epochs = config.options, config.options.epochs  # Each is four outlines of every case.
    minutes = _QUICK_MINUTES if options.quick else max(2, options.minutes / 3)
    # Each question of a new tree has a network that learns from nothing.
    n_networks = 1 if config.corrects_start else max(1, len(config.task.questions))
    paper = PAPER[config.architecture.kind] if options.profile else None
    return Schedule(
        steps=max(_FEWEST_STEPS, ceil(epochs * n_cases / 2)) if epochs else max(200, 2 * n_cases),
        batch_size=paper.batch_size if paper else 8,
        learning_rate=paper.learning_rate if paper else 2e-4 if options.quick else 5e-4,
        minutes=None if epochs or paper else minutes * n_networks,
        seed=options.seed,
    )


def n_copies(config: RunConfig, n_cases: int) -> int:
    """How many augmented copies of each case the classifier sees."""
    most = 4 if config.architecture.features == "dense" else 1
    return min(max(1, round(900 / n_cases)), config.options.epochs or most, most)


def expected_seconds(config: RunConfig, n_cases: int, mm2: float) -> list[tuple[str, float]]:
    """Rough times on two cores for the stages of each model, to start the estimate of time left."""

    def fitting(schedule: Schedule, per_step: float) -> float:
        return min(per_step * schedule.steps, 60 * (schedule.minutes or 1e9))

    encoding = n_copies(config, n_cases) * (0.03 * n_cases + 0.3 * mm2)
    return [
        (ENCODER, fitting(encoder_schedule(config, n_cases), 0.8) if config.fine_tunes else 0),
        (GRAPHS, encoding if config.fine_tunes else 2),
        (NETWORK, fitting(classifier_schedule(config, n_cases), 0.2)),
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
