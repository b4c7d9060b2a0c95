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
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import cache_folder, replacing
from napari_hact.runtime.progress import Progress, part
from napari_hact.runtime.workers import started
from napari_hact.spec.task import Task
from napari_hact.training.cache import CacheEntry, compute_all, trim_cache
from napari_hact.training.config import RunConfig, base_model, configure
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
from napari_hact.training.features.encoding import Encoding, Example, training_examples
from napari_hact.training.features.pretrained import fetching_once
from napari_hact.training.fit.classifier import train_classifier
from napari_hact.training.fit.encoder import fine_tune, starting_encoder, store_encoder
from napari_hact.training.fit.loop import Hooks, Schedule
from napari_hact.training.fit.schedules import classifier_schedule, encoder_schedule, n_copies
from napari_hact.training.monitor import SEGMENTING, Monitor, Note
from napari_hact.training.options import ComparisonOptions
from napari_hact.training.splits.assignment import TEST
from napari_hact.training.splits.cohort import (
    Cohort,
    Partition,
    cohort_of,
    comparison_splits,
    prepare_usable,
)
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
    data: Path, out: Path | None, options: ComparisonOptions, progress: Progress, note: Note
) -> Comparison:
    """Checkpoints and each finished network's answers are kept, so a stopped run resumes."""
    run = hashlib.sha256(repr((data.absolute(), options)).encode()).hexdigest()[:16]
    scratch = cache_folder().absolute() / "comparisons" / run
    with started(options.workers, options.scheduler) as workers:
        # Configure each variant for the same task.
        dataset = open_dataset(data, options)
        chosen = {arch: options.for_training(arch) for arch in options.archs}
        first, fetch = options.archs[0], fetching_once()
        base = base_model(chosen[first])
        for message in dataset.notes:
            note(message)
        task, cases = choose_task(dataset, chosen[first], base.card.task, note)
        if vague := sorted({case.label for case in cases} - task.classes.keys()):
            raise InputError(f"A comparison needs one class for each case, not {listed(vague)}.")
        configs = {a: configure(chosen[a], task, base, scratch, workers, fetch) for a in chosen}

        # Segment the cases, and split them once for all variants.
        cohorts = _cohorts(cases, configs, part(progress, 0, _SEGMENTED), note)
        splits = comparison_splits(cohort := cohorts[first], configs[first], note)

        # Build the graphs for each variant, seed and fold.
        seeds = range(options.seed, options.seed + options.seeds)
        runs = list(product(configs, seeds, range(len(splits))))
        fits, encodings = [], _Encodings(note)
        for done, (arch, seed, fold) in enumerate(runs):
            span = np.interp([done, done + 1], [0, len(runs)], [_SEGMENTED, _ENCODED])
            step = _named(arch, part(progress, *span))
            config = replace(configs[arch], options=chosen[arch].model_copy(update={"seed": seed}))
            partition = Partition(cohorts[arch], splits[fold])
            fits.append(_fit(config, partition, encodings.get(config, partition, step), step))

        # Train the networks, on the workers if there are any.
        answers, step = {}, part(progress, _ENCODED, 1)
        for done, (number, result) in enumerate(compute_all(fits, workers)):
            step(f"Training, network {done + 1} of {len(fits)}", done / len(fits))
            answers[number] = np.array(result())
    trials = [
        Trial(arch, seed, fold, np.flatnonzero(splits[fold] == TEST), answers[number])
        for number, (arch, seed, fold) in enumerate(runs)
    ]
    comparison = Comparison(task, cohort.cases, cohort.labels, cohort.groups, trials, options)
    if out is not None:
        comparison.write(out)
    shutil.rmtree(scratch, ignore_errors=True)
    trim_cache()
    return comparison


def _cohorts(
    cases: Sequence[Case], configs: dict[str, RunConfig], progress: Progress, note: Note
) -> dict[str, Cohort]:
    """The same cases for each variant, prepared with its own settings."""
    distinct, prepared = {config.segmenter: config for config in configs.values()}, {}
    for done, (segmenter, config) in enumerate(distinct.items()):
        step = part(progress, done / len(distinct), (done + 1) / len(distinct))
        prepared[segmenter] = prepare_usable(cases, config, _named(SEGMENTING, step), note)
        cases = [item.case for item in prepared[segmenter]]
    usable = set(map(id, cases))
    cohorts = {
        segmenter: cohort_of([item for item in items if id(item.case) in usable], config)
        for segmenter, items in prepared.items()
    }
    return {arch: cohorts[each.segmenter] for arch, each in configs.items()}


class _Encodings:
    """A frozen encoder serves every fold, and a fine-tuned one every variant of its fold."""

    def __init__(self, note: Note) -> None:
        self._note = note
        self._made: dict[object, Encoding] = {}

    def get(self, config: RunConfig, partition: Partition, progress: Progress) -> Encoding:
        images = [item.key[0] for item in partition.training.items]
        fold = config.fine_tunes and (encoder_schedule(config, len(images)), *images)
        if (key := (config.preprocessing, fold)) not in self._made:
            encoder = starting_encoder(config)
            fine_tune(encoder, config, partition, Monitor(progress, self._note))
            folder = config.checkpoints / str(len(self._made))
            self._made[key] = store_encoder(encoder, config, folder)
        return replace(self._made[key], architecture=config.architecture, with_embeddings=False)


def _fit(
    config: RunConfig, partition: Partition, encoding: Encoding, progress: Progress
) -> CacheEntry[Floats]:
    """Build a fold's graphs now, and leave its network to whoever calls the entry."""
    task = config.task
    training = training_examples(
        partition.training.labelled,
        task,
        encoding,
        copies=n_copies(config, len(partition.training)),
        with_foci=False,
        progress=_named("graphs", progress),
        workers=config.workers,
    )
    validation, test = (
        [Example(encoding.plain(item), label) for item, label in split.labelled]
        for split in (partition.validation, partition.test)
    )
    # With a time limit, a slower variant would get fewer steps.
    schedule = classifier_schedule(config, len(partition.training))
    schedule = schedule.model_copy(update={"minutes": None})

    graphs = [[(repr(e.load), e.label) for e in split] for split in (training, validation, test)]
    fit = partial(_test_probabilities, encoding, task, schedule, training, validation, test)
    return CacheEntry(("answers", graphs, task, config.architecture, schedule), fit)


def _test_probabilities(
    encoding: Encoding, task: Task, schedule: Schedule, *splits: list[Example]
) -> Floats:
    training, validation, test = splits
    torch.manual_seed(schedule.seed)
    device, widths = choose_device(encoding.device), encoding.encoder.widths
    network = blank_network(encoding.architecture, widths, list(task.classes), task.questions)
    train_classifier(network.to(device), training, validation, schedule, Hooks(), task=task)
    with torch.no_grad():
        logits = [network(each.load().graph.to(device)).logits for each in test]
    return torch.vstack(logits).softmax(dim=1).cpu().numpy()


def _named(name: str, progress: Progress) -> Progress:
    return lambda detail, done: progress(f"{name}, {detail}", done)
