"""Making a whole model folder from one split of a cohort."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from napari_hact.backbone.pretrained import PretrainedSettings
from napari_hact.images.grids import Indices
from napari_hact.models.card import ModelCard, Score, Trust, Weights
from napari_hact.models.folder import write_card
from napari_hact.models.model import load_model
from napari_hact.models.trust import Facts
from napari_hact.runtime.progress import part
from napari_hact.runtime.weights import load_weights, save_weights, sha256
from napari_hact.training.evaluation.predictions import outcomes, predictions
from napari_hact.training.evaluation.results import UNNAMED_PATIENTS, Evaluation
from napari_hact.training.evaluation.scores import BALANCED_ACCURACY, TITLES
from napari_hact.training.features.preparation import Labelled
from napari_hact.training.fit.calibration import MIN_PATIENTS, UNNAMED, calibrated, unvalidated
from napari_hact.training.fit.encoder import new_encoder, stored_encoding
from napari_hact.training.job import Job
from napari_hact.training.monitor import SCORING
from napari_hact.training.network_stage import Fitted, fitted_classifier
from napari_hact.training.splits.assignment import LEFT_OUT, TEST, TRAIN, VALIDATION
from napari_hact.training.splits.cohort import Cohort
from napari_hact.training.splits.provenance import Memory, save_memory

_MAX_HURRIED = 40

Item = TypeVar("Item")


def build_model(
    job: Job, cohort: Cohort, sides: Indices, folder: Path, name: str, credit: str
) -> Evaluation:
    """Write a model into `folder`, and return its answers on the test side."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    training = cohort.labelled(sides == TRAIN)
    is_validation = (sides == VALIDATION) & (cohort.earlier > TRAIN)
    validation = cohort.labelled(is_validation)
    effort = job.effort(len(training))
    encoding = stored_encoding(job, new_encoder(job, training, validation, effort), folder)
    fitted = fitted_classifier(job, encoding, training, validation, effort)
    weights = store_weights(job, cohort, sides, fitted, folder)

    progress = job.finishing(job.timeline.begin(SCORING))
    checked, tested = (
        list(_within_patience(np.flatnonzero(each).tolist(), job))
        for each in (is_validation, sides == TEST)
    )
    items = [cohort.items[n] for n in checked]
    answers = predictions(fitted.classifier, encoding, job.task, items, part(progress, 0, 0.3))
    trust = _unvalidated(job, [item.facts for item, _ in (*training, *validation)], weights)
    trust = calibrated(trust, job.task, answers, cohort.labels[checked], cohort.patients[checked])
    _explain(trust, cohort.labels[checked], cohort.patients[checked], job)
    segmenter = cohort.items[0].segmenter
    card = ModelCard(
        **dict(job.task),
        name=name,
        title=f"{name} ({job.architecture.title})",
        architecture=job.architecture,
        preprocessing=segmenter.settings.model_copy(update={"encoder": encoding.encoder}),
        weights=weights,
        trust=trust,
        training_data=_training_data(job, training, credit),
        licence=segmenter.terms,
        scores=(),
    )
    write_card(card, folder)
    model = load_model(folder, job.options.device)
    items = [cohort.items[n] for n in tested]
    results = outcomes(model, items, cohort.groups[tested], part(progress, 0.3, 1))
    evaluation = Evaluation(name, job.task, results, card.trust.temperature)
    scores = card_scores(evaluation.as_specific_as_labels())
    write_card(card.model_copy(update={"scores": scores}), folder)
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
    if not measured_on and evaluation.has_unnamed_patients:
        where += f" {UNNAMED_PATIENTS}"
    scores = {TITLES[key]: each for key, each in evaluation.scores.items() if key in TITLES} | {
        f"Balanced accuracy, {title}": each[BALANCED_ACCURACY]
        for title, each in evaluation.question_scores.items()
    }
    return tuple(
        Score(name=name, value=each.value, interval=(each.low, each.high), measured_on=where)
        for name, each in scores.items()
    )


def _unvalidated(job: Job, facts: Sequence[Facts], weights: Weights) -> Trust:
    """A model keeps the starting one's checks of the tissue for as long as they apply."""
    trust, start = unvalidated(job.task, facts), job.start.card if job.start else None
    if start is None or (start.weights.encoder, start.organ) != (weights.encoder, job.task.organ):
        return trust
    if job.corrects_start and start.classes == job.task.classes:
        return start.trust.never_sure()
    return trust.model_copy(
        update=start.trust.model_dump(include={"doubtful_organ", "unfamiliar_organ"})
    )


def _explain(trust: Trust, labels: Indices, patients: Indices, job: Job) -> None:
    """Say why a model will never be sure."""
    count = len(set(patients.tolist()) - {UNNAMED})
    if count < MIN_PATIENTS or not job.task.allowed[labels].any(axis=0).all():
        job.note(
            f"Calibrating needs validation cases of every class from {MIN_PATIENTS} named patients "
            f"or slides, and there are {count}. The model will give classes, but always as "
            "uncertain."
        )
    elif trust.min_confidence == 1:
        job.note("Even its surest validation answers were too often wrong, so none will be ok.")


def _training_data(job: Job, training: Labelled, credit: str) -> str:
    counts = Counter(item.case.label for item, _ in training)
    names = [name for name in job.task.labels if name in job.task.classes or counts[name]]
    each = ", ".join(f"{name} {counts[name]:,}" for name in names)
    encoder = job.recipe.settings.encoder
    origin = (
        f"the encoder {encoder.name}" if isinstance(encoder, PretrainedSettings) else "ImageNet"
    )
    origin = f"the model {job.start.card.name}" if job.start else origin
    source = f" from {credit}" if credit else ""
    return f"{len(training):,} cases{source} ({each}), starting from {origin}."


def _within_patience(cases: Sequence[Item], job: Job) -> Sequence[Item]:
    return cases[:: 1 + len(cases) // _MAX_HURRIED] if job.is_hurried else cases
