"""One training run, from a dataset to a model folder and its report."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_hact.exchange.files import write_table
from napari_hact.images.grids import Indices
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import part, silent
from napari_hact.runtime.workers import Workers, started
from napari_hact.training.building import build_model
from napari_hact.training.cache import trim_cache
from napari_hact.training.config import base_model, recipe_for
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.datasets.tasks import choose_task, spelling, with_classes
from napari_hact.training.evaluation.predictions import outcomes
from napari_hact.training.evaluation.report import write_report
from napari_hact.training.evaluation.results import Evaluation, Outcome, Training
from napari_hact.training.job import Job
from napari_hact.training.model_folder import Destination, reserved
from napari_hact.training.monitor import SEGMENTING, Listener, Timeline
from napari_hact.training.options import TrainingOptions
from napari_hact.training.splits.assignment import SIDE_NAMES, TRAIN
from napari_hact.training.splits.cohort import (
    Cohort,
    cohort_of,
    final_split,
    fold_splits,
    require_enough,
)

_TYPICAL_MM2 = 0.3


def run_training(data: Path, out: Path, options: TrainingOptions, listener: Listener) -> Training:
    with reserved(out), started(options.workers, options.scheduler) as workers:
        return _run(data.absolute(), out, options, listener, workers)


def _run(
    data: Path, out: Path, options: TrainingOptions, listener: Listener, workers: Workers
) -> Training:
    notes: list[str] = []

    def note(message: str) -> None:
        if message not in notes:
            notes.append(message)
            listener.note(message)

    destination = Destination(out, overwrite=options.overwrite)
    dataset = open_dataset(data, options)
    patches = open_dataset(options.patches.absolute(), options).cases if options.patches else []
    base = base_model(options)
    recipe = recipe_for(options, base)
    for message in dataset.notes:
        note(message)
    task, cases = choose_task(dataset, options, base.card.task, note)
    job = Job(
        task,
        recipe,
        options,
        destination.scratch,
        replace(listener, note=note),
        Timeline(listener.progress),
        workers,
    )
    require_enough(cases, job)
    cohort = _prepared_cohort(cases, patches, job)
    sides = final_split(cohort, job)
    splits = list(fold_splits(cohort, job, options.folds)) if options.folds else []
    training = [item for item, _ in cohort.labelled(sides == TRAIN)]
    _expect(job, len(training), sum(item.facts.tissue_mm2 for item in training))

    with destination.claimed() as draft:
        tested = build_model(job, cohort, sides, draft, destination.name, dataset.credit)
        held_out, previous = tested.as_specific_as_labels(), _previous(job, cohort, tested)
        destination.publish(draft)
        _write_split(destination.report / "split.csv", cohort, sides)
        write_report(held_out, destination.report)
        folded = _cross_validation(job, cohort, splits, draft, destination)
    trim_cache()
    for message in held_out.notes:
        note(message)
    return Training(destination.folder, destination.report, held_out, previous, folded, notes)


def _expect(job: Job, n_cases: int, mm2: float, *first: tuple[str, float]) -> None:
    stages = job.effort(n_cases).seconds(n_cases, mm2)
    job.timeline.expect([*first, *stages * (1 + (job.options.folds or 0))])


def _prepared_cohort(cases: Sequence[Case], patches: Sequence[Case], job: Job) -> Cohort:
    total, n_training = len(cases) + len(patches), max(1, round(0.7 * len(cases)))
    _expect(job, n_training, n_training * _TYPICAL_MM2, (SEGMENTING, 0.7 * total))
    progress = job.timeline.begin(SEGMENTING)
    items = job.prepared(cases, part(progress, 0, len(cases) / total))
    labelled = job.prepared(patches, part(progress, len(cases) / total, 1))
    names = sorted({spelling(item.case.label) for item in labelled})
    if patches and len(names) < 2:
        raise InputError("The patches need two or more classes.")
    job.patches = [(item, names.index(spelling(item.case.label))) for item in labelled]
    return cohort_of(items, job)


def _previous(job: Job, cohort: Cohort, held_out: Evaluation) -> Evaluation | None:
    """The starting model's answers on the same cases, if it knows their labels."""
    if job.start is None or not held_out.as_specific_as_labels().scores:
        return None
    card = job.start.card
    if card.preprocessing != job.recipe.settings or job.options.nuclei:
        return None
    try:
        cases = with_classes([each.case for each in held_out.scored], card.task)
    except InputError:
        return None
    prepared = {id(item.case): item for item in cohort.items}
    items = [
        replace(prepared[id(each.case)], case=case)
        for each, case in zip(held_out.scored, cases, strict=True)
    ]
    groups = np.array([each.group for each in held_out.scored])
    results = outcomes(job.start, items, groups, silent)
    return Evaluation(card.name, card.task, results, card.trust.temperature).as_specific_as_labels()


def _cross_validation(
    job: Job, cohort: Cohort, splits: Sequence[Indices], draft: Path, destination: Destination
) -> Evaluation | None:
    """Each case's answer from a model that was made in the same way without its fold."""
    folder = destination.report / "cross-validation"
    shutil.rmtree(folder, ignore_errors=True)
    results: list[Outcome] = []
    for sides in splits:
        if job.is_hurried:
            break
        results += build_model(job, cohort, sides, draft, destination.name, "").outcomes
    if job.is_hurried or not splits:
        return None
    evaluation = Evaluation(destination.name, job.task, results).as_specific_as_labels()
    write_report(evaluation, folder)
    return evaluation


def _write_split(path: Path, cohort: Cohort, sides: Indices) -> None:
    rows = (
        {
            "image": item.case.name,
            "label": item.case.label,
            "group": group,
            "split": SIDE_NAMES[side],
        }
        for item, group, side in zip(cohort.items, cohort.groups.tolist(), sides, strict=True)
    )
    write_table(path, ["image", "label", "group", "split"], rows)
