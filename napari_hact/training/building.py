"""Making a whole model folder from one split of a cohort."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from napari_hact.graphs.pretrained import PretrainedSettings
from napari_hact.images.grids import Indices
from napari_hact.models.card import ModelCard, Score, Trust, Weights
from napari_hact.models.folder import write_card
from napari_hact.models.model import load_model
from napari_hact.runtime.progress import part
from napari_hact.runtime.weights import load_weights, save_weights, sha256
from napari_hact.training.answers import outcomes, predictions
from napari_hact.training.calibration import MIN_CASES, calibrated, unvalidated
from napari_hact.training.cohort import Cohort
from napari_hact.training.encoder_stage import new_encoder, stored_encoding
from napari_hact.training.evaluation import Evaluation
from napari_hact.training.job import Job
from napari_hact.training.memory import Memory, save_memory
from napari_hact.training.network_stage import Fitted, fitted_classifier
from napari_hact.training.preparation import Labelled
from napari_hact.training.scores import BALANCED_ACCURACY, TITLES
from napari_hact.training.splits import LEFT_OUT, TEST, TRAIN, VALIDATION
from napari_hact.training.timeline import SCORING

_MAX_HURRIED = 40

Item = TypeVar("Item")


def build_model(
    job: Job, cohort: Cohort, sides: Indices, folder: Path, name: str, credit: str
) -> Evaluation:
    """Write a model into `folder`, and return its answers on the test side."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    training = cohort.labelled(sides == TRAIN)
    validation = cohort.labelled((sides == VALIDATION) & (cohort.earlier > TRAIN))
    effort = job.effort(len(training))
    encoding = stored_encoding(job, new_encoder(job, training, validation, effort), folder)
    fitted = fitted_classifier(job, encoding, training, validation, effort)
    weights = store_weights(job, cohort, sides, fitted, folder)

    progress = job.finishing(job.timeline.begin(SCORING))
    validation = _within_patience(validation, job)
    tested = list(_within_patience(np.flatnonzero(sides == TEST).tolist(), job))
    answers = predictions(
        fitted.classifier, encoding, [i for i, _ in validation], part(progress, 0, 0.3)
    )
    trust = unvalidated(job.task, [item.facts for item, _ in (*training, *validation)])
    trust = calibrated(trust, job.task, answers, np.array([label for _, label in validation]))
    segmenter = cohort.items[0].segmenter
    card = ModelCard(
        **dict(job.task),
        name=name,
        title=f"{name} ({job.architecture.title})",
        architecture=job.architecture,
        preprocessing=segmenter.settings,
        weights=weights,
        trust=_explained(trust, validation, job),
        training_data=_training_data(job, training, credit),
        licence=segmenter.terms,
        scores=(),
    )
    write_card(card, folder)
    model = load_model(folder, job.options.device)
    items = [cohort.items[n] for n in tested]
    results = outcomes(model, items, cohort.groups[tested], part(progress, 0.3, 1))
    evaluation = Evaluation(name, job.task, results, card.trust.temperature)
    write_card(card.model_copy(update={"scores": card_scores(evaluation)}), folder)
    return evaluation


def store_weights(
    job: Job, cohort: Cohort, sides: Indices, fitted: Fitted, folder: Path
) -> Weights:
    """Write all but the encoder, which is there already."""
    shutil.copyfile(cohort.items[0].segmenter.file, folder / "nuclei.safetensors")
    save_weights(fitted.classifier, folder / "classifier.safetensors")
    # Calibration must meet the rounded weights that users will.
    load_weights(fitted.classifier, folder / "classifier.safetensors", job.device)
    used = np.flatnonzero(sides != LEFT_OUT).tolist()
    met = [*(cohort.items[n] for n in used), *(patch for patch, _ in job.patches)]
    new_sides = [*np.minimum(sides, cohort.earlier)[used], *[TRAIN] * len(job.patches)]
    memory = job.memory.extended(
        Memory([item.fingerprint for item in met], np.array(new_sides), fitted.examples)
    )
    save_memory(memory, folder / "memory.safetensors")
    return Weights(
        **{role: sha256(folder / f"{role}.safetensors") for role in Weights.model_fields}
    )


def card_scores(evaluation: Evaluation, measured_on: str = "") -> tuple[Score, ...]:
    where = measured_on or (
        f"{len(evaluation.scored):,} cases of {evaluation.n_groups:,} patients, slides or images "
        "that were held out from training and tuning."
    )
    scores = {TITLES[key]: each for key, each in evaluation.scores.items() if key in TITLES} | {
        f"Balanced accuracy, {title}": each[BALANCED_ACCURACY]
        for title, each in evaluation.question_scores.items()
    }
    return tuple(
        Score(name=name, value=each.value, interval=(each.low, each.high), measured_on=where)
        for name, each in scores.items()
    )


def _explained(trust: Trust, validation: Labelled, job: Job) -> Trust:
    """Say why a model will never be sure. A corrected model may keep its thresholds instead."""
    present = {label for _, label in validation}
    if len(validation) >= MIN_CASES and len(present) == len(job.task.classes):
        if trust.min_confidence == 1:
            job.note("Even its surest validation answers were too often wrong, so none will be ok.")
        return trust
    if job.start and job.corrects_start and job.start.card.classes == job.task.classes:
        job.note(
            "There are too few cases to calibrate on, so the starting model's thresholds stay."
        )
        return job.start.card.trust
    job.note(
        f"Calibrating needs {MIN_CASES} validation cases that cover every class, and there are "
        f"{len(validation)}. The model will give classes, but always as uncertain."
    )
    return trust


def _training_data(job: Job, training: Labelled, credit: str) -> str:
    counts = np.bincount([label for _, label in training], minlength=len(job.task.classes))
    each = ", ".join(f"{name} {n:,}" for name, n in zip(job.task.classes, counts, strict=True))
    encoder = job.recipe.settings.encoder
    origin = (
        f"the encoder {encoder.name}" if isinstance(encoder, PretrainedSettings) else "ImageNet"
    )
    origin = f"the model {job.start.card.name}" if job.start else origin
    source = f" from {credit}" if credit else ""
    return f"{len(training):,} cases{source} ({each}), starting from {origin}."


def _within_patience(cases: Sequence[Item], job: Job) -> Sequence[Item]:
    return cases[:: 1 + len(cases) // _MAX_HURRIED] if job.is_hurried else cases
