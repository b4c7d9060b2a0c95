"""Training several variants on the same splits, and the table that compares them."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from napari_hact.exchange.files import write_table
from napari_hact.images.grids import Floats, Indices
from napari_hact.models.classifier import blank_network
from napari_hact.models.task import Task
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import CancelledError, InputError
from napari_hact.runtime.files import cache_folder, replacing
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.runtime.workers import Workers, started
from napari_hact.training.cache import Entry, made, trim_cache
from napari_hact.training.config import base_model, recipe_for
from napari_hact.training.datasets.cases import Case, listed
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.datasets.tasks import choose_task
from napari_hact.training.evaluation.scores import (
    BALANCED_ACCURACY,
    TITLES,
    Estimate,
    balanced_accuracy,
    gain,
    score,
)
from napari_hact.training.features.encoding import Encoding
from napari_hact.training.features.preparation import Labelled
from napari_hact.training.features.pretrained import fetching_once
from napari_hact.training.fit.classifier import Example, train_classifier, training_examples
from napari_hact.training.fit.encoder import new_encoder, stored_encoding
from napari_hact.training.fit.loop import Schedule, Watch
from napari_hact.training.job import Job
from napari_hact.training.monitor import SEGMENTING, Listener, Timeline
from napari_hact.training.options import ComparisonOptions
from napari_hact.training.splits.assignment import TEST, TRAIN, VALIDATION
from napari_hact.training.splits.cohort import Cohort, cohort_of, comparison_splits
from napari_hact.training.variants import VARIANTS

_SEGMENTED, _ENCODED = 0.08, 0.25
_GAIN = "gain"


class Trial(NamedTuple):
    """One network's answers for the cases that it was not fitted to."""

    arch: str
    seed: int
    fold: int
    cases: Indices
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class Comparison:
    task: Task
    cases: Sequence[Case]
    labels: Indices
    groups: Indices
    trials: Sequence[Trial]
    options: ComparisonOptions

    @cached_property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """By variant, over all folds and seeds. `gain` is in balanced accuracy, on `reference`."""
        results, classes = {}, list(self.task.classes)
        for arch in self.options.archs:
            cases, answers = self._answers(arch)
            truth, groups = self.labels[cases], self.groups[cases]
            results[arch] = score(truth, answers, groups, classes, ordered=self.task.ordered)
            if (other := self.reference(arch)) != arch:
                theirs = self._answers(other)[1]
                results[arch][_GAIN] = gain(truth, answers.argmax(1), theirs.argmax(1), groups)
        return results

    def reference(self, arch: str) -> str:
        """The first variant that reads the same kind of graph."""
        is_hact = {name: VARIANTS[name].changes["kind"] == "hact" for name in self.options.archs}
        return next(name for name in is_hact if is_hact[name] == is_hact[arch])

    def markdown(self) -> str:
        keys = [key for key in TITLES if key in self.scores[self.options.archs[0]]]
        lines = [["`--arch`", *(TITLES[key] for key in keys), "Gain in balanced accuracy"]]
        lines.append(["---"] * len(lines[0]))
        for arch, scores in self.scores.items():
            gained = f"{scores[_GAIN]} on `{self.reference(arch)}`" if _GAIN in scores else ""
            lines.append([f"`{arch}`", *(str(scores[key]) for key in keys), gained])
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    def write(self, folder: Path) -> None:
        rows = [self._row(arch) for arch in self.options.archs]
        write_table(
            folder / "comparison.csv", list(dict.fromkeys(k for r in rows for k in r)), rows
        )
        columns = ["arch", "seed", "fold", "image", "label", "group"]
        columns += [f"p_{name}" for name in self.task.classes]
        predictions = (dict(zip(columns, row, strict=True)) for row in self._predictions())
        write_table(folder / "predictions.csv", columns, predictions)
        settings = self.options.model_dump_json(indent=2, exclude={"scheduler"})
        for name, text in {"comparison.md": self.markdown(), "options.json": settings}.items():
            with replacing(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")

    def _answers(self, arch: str, seed: int | None = None) -> tuple[Indices, Floats]:
        own = [each for each in self.trials if each.arch == arch and seed in (None, each.seed)]
        return np.hstack([each.cases for each in own]), np.vstack([e.probabilities for e in own])

    def _row(self, arch: str) -> dict[str, object]:
        seeds = [self._answers(arch, seed) for seed in {each.seed for each in self.trials}]
        each_seed = [balanced_accuracy(self.labels[cases], p.argmax(axis=1)) for cases, p in seeds]
        row: dict[str, object] = {"arch": arch, "cases": len(seeds[0][0]), "seeds": len(seeds)}
        if len(seeds) > 1:
            row[f"{BALANCED_ACCURACY}_seed_sd"] = round(float(np.std(each_seed, ddof=1)), 4)
        for key, estimate in self.scores[arch].items():
            row |= zip((key, f"{key}_low", f"{key}_high"), estimate, strict=True)
        return row | {"gain_on": self.reference(arch)}

    def _predictions(self) -> Iterator[tuple[object, ...]]:
        for trial in self.trials:
            for index, answers in zip(trial.cases, trial.probabilities, strict=True):
                case = self.cases[index]
                known = case.name, case.label, self.groups[index]
                yield *trial[:3], *known, *answers.astype(float).round(6).tolist()


def run_comparison(
    data: Path, options: ComparisonOptions, listener: Listener, out: Path | None
) -> Comparison:
    """Checkpoints and each finished network's answers are kept, so a stopped run resumes."""
    run = hashlib.sha256(repr((data.absolute(), options)).encode()).hexdigest()[:16]
    scratch = cache_folder().absolute() / "comparisons" / run
    with started(options.workers, options.scheduler) as workers:
        comparison = _compare(data.absolute(), options, listener, workers, scratch)
    if out is not None:
        comparison.write(out)
    shutil.rmtree(scratch, ignore_errors=True)
    trim_cache()
    return comparison


def _compare(
    data: Path, options: ComparisonOptions, listener: Listener, workers: Workers, scratch: Path
) -> Comparison:
    dataset = open_dataset(data, options)
    chosen = {arch: options.for_training(arch) for arch in options.archs}
    base = base_model(first := next(iter(chosen.values())))
    for message in dataset.notes:
        listener.note(message)
    task, cases = choose_task(dataset, first, base.card.task, listener.note)
    if vague := sorted({case.label for case in cases} - task.classes.keys()):
        raise InputError(f"A comparison needs one class for each case, not {listed(vague)}.")
    fetch, quiet = fetching_once(), Timeline(silent)
    jobs = {
        arch: Job(task, recipe_for(each, base, fetch), each, scratch, listener, quiet, workers)
        for arch, each in chosen.items()
    }
    cohorts = _cohorts(cases, jobs, part(listener.progress, 0, _SEGMENTED))
    cohort = next(iter(cohorts.values()))
    splits = comparison_splits(cohort, next(iter(jobs.values())), options.folds)

    runs = list(
        product(jobs, range(options.seed, options.seed + options.seeds), range(len(splits)))
    )
    fits, encodings = [], _Encodings(scratch)
    for done, (arch, seed, fold) in enumerate(runs):
        span = np.interp([done, done + 1], [0, len(runs)], [_SEGMENTED, _ENCODED])
        step = _named(arch, part(listener.progress, *span))
        seeded = jobs[arch].options.model_copy(update={"seed": seed})
        job = replace(jobs[arch], options=seeded, timeline=Timeline(step))
        fits.append(_fit(job, cohorts[arch], splits[fold], encodings, step))
    answers = dict(_answers(fits, workers, part(listener.progress, _ENCODED, 1)))
    trials = [
        Trial(arch, seed, fold, np.flatnonzero(splits[fold] == TEST), answers[number])
        for number, (arch, seed, fold) in enumerate(runs)
    ]
    cases = [item.case for item in cohort.items]
    return Comparison(task, cases, cohort.labels, cohort.groups, trials, options)


def _cohorts(cases: Sequence[Case], jobs: dict[str, Job], progress: Progress) -> dict[str, Cohort]:
    """The same cases for each variant, prepared with its own settings."""
    distinct, prepared = {job.recipe.segmenter: job for job in jobs.values()}, {}
    for done, (segmenter, job) in enumerate(distinct.items()):
        step = part(progress, done / len(distinct), (done + 1) / len(distinct))
        prepared[segmenter] = job.prepared(cases, _named(SEGMENTING, step))
        cases = [item.case for item in prepared[segmenter]]
    usable = set(map(id, cases))
    cohorts = {
        segmenter: cohort_of([item for item in items if id(item.case) in usable], job)
        for segmenter, items in prepared.items()
    }
    return {arch: cohorts[each.recipe.segmenter] for arch, each in jobs.items()}


class _Encodings:
    """A frozen encoder serves every fold, and a fine-tuned one every variant of its fold."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._made: dict[object, Encoding] = {}

    def get(self, job: Job, training: Labelled, validation: Labelled) -> Encoding:
        effort = job.effort(len(training))
        fold = effort.encoder and (effort.encoder, *(item.key[0] for item, _ in training))
        if (key := (job.recipe.settings, fold)) not in self._made:
            encoder = new_encoder(job, training, validation, effort)
            if job.is_hurried:
                raise CancelledError("Cancelled. Run it again to go on from here.")
            folder = self._scratch / str(len(self._made))
            self._made[key] = stored_encoding(job, encoder, folder)
        return replace(self._made[key], architecture=job.architecture, with_looks=False)


def _fit(
    job: Job, cohort: Cohort, sides: Indices, encodings: _Encodings, progress: Progress
) -> Entry[Floats]:
    """Build a fold's graphs now, and leave its network to whoever calls the entry."""
    training, validation, tested = (cohort.labelled(sides == n) for n in (TRAIN, VALIDATION, TEST))
    encoding, effort = encodings.get(job, training, validation), job.effort(len(training))
    examples = training_examples(
        training,
        job.task,
        encoding,
        copies=effort.copies,
        with_foci=False,
        progress=_named("graphs", progress),
        workers=job.workers,
    )
    checked, asked = (
        [Example(encoding.plain(item), label) for item, label in side]
        for side in (validation, tested)
    )
    # With a time limit, a slower variant would get fewer steps.
    schedule = effort.network.model_copy(update={"minutes": None})
    graphs = [
        [(repr(each.load), each.label) for each in side] for side in (examples, checked, asked)
    ]
    widths = job.recipe.settings.encoder.widths
    return Entry(
        ("answers", graphs, job.task, job.architecture, schedule),
        partial(_fitted_answers, job.task, encoding, widths, examples, checked, asked, schedule),
    )


def _fitted_answers(
    task: Task,
    encoding: Encoding,
    widths: Sequence[int],
    examples: Sequence[Example],
    checked: Sequence[Example],
    asked: Sequence[Example],
    schedule: Schedule,
) -> Floats:
    torch.manual_seed(schedule.seed)
    device = choose_device(encoding.device)
    network = blank_network(encoding.architecture, widths, list(task.classes), task.questions)
    network.to(device)
    train_classifier(network, examples, checked, schedule, Watch(), task=task)
    with torch.no_grad():
        logits = [network(each.load().graph.to(device)).logits for each in asked]
    return torch.vstack(logits).softmax(dim=1).cpu().numpy()


def _answers(
    fits: Sequence[Entry[Floats]], workers: Workers, progress: Progress
) -> Iterator[tuple[int, Floats]]:
    for done, (number, result) in enumerate(made(fits, workers)):
        progress(f"Training, network {done + 1} of {len(fits)}", done / len(fits))
        yield number, np.array(result())


def _named(name: str, progress: Progress) -> Progress:
    return lambda detail, done: progress(f"{name}, {detail}", done)
