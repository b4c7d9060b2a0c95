"""Training and evaluating, as scripts, the command line and the Train dock call them."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from napari_hact.models.model import Model, load_model
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import claimed
from napari_hact.runtime.progress import Progress, silent
from napari_hact.training.cache import trim_cache
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.datasets.tasks import mapped, merged_task, with_classes
from napari_hact.training.evaluation.predictions import evaluate_prepared
from napari_hact.training.evaluation.report import write_report
from napari_hact.training.evaluation.results import Evaluation, Outcome, Training
from napari_hact.training.features.preparation import prepare, segmenter_of
from napari_hact.training.monitor import SCORING, SEGMENTING, Monitor
from napari_hact.training.options import (
    ComparisonOptions,
    DataOptions,
    ImportOptions,
    TrainingOptions,
)
from napari_hact.training.papers.comparison import Comparison, run_comparison
from napari_hact.training.papers.importing import import_checkpoint
from napari_hact.training.run import run_training
from napari_hact.training.splits.assignment import related_groups

type Location = str | PathLike[str]


def train(
    dataset: Location, out: Location, *, progress: Progress = silent, **options: Any
) -> Training:
    """Train a model into the folder `out`. The options are those of `TrainingOptions`."""
    chosen = TrainingOptions.checked(options)
    return run_training(Path(dataset), Path(out), chosen, Monitor(progress))


def compare(
    dataset: Location, out: Location | None = None, *, progress: Progress = silent, **options: Any
) -> Comparison:
    """Train variants on the same folds. The options are those of `ComparisonOptions`."""
    chosen = ComparisonOptions.checked(options)
    folder = None if out is None else Path(out)
    with claimed(folder) if folder else nullcontext():
        return run_comparison(Path(dataset), folder, chosen, progress, warnings.warn)


def import_model(checkpoint: Location, out: Location, **options: Any) -> Path:
    """Turn a hact-net state dict into a model. The options are those of `ImportOptions`."""
    chosen = ImportOptions.checked(options)
    return import_checkpoint(Path(checkpoint), Path(out), chosen, warnings.warn)


def evaluate(
    dataset: Location,
    out: Location | None = None,
    *,
    model: str | Path | Model = DEFAULT_MODEL,
    split: Literal["train", "validation", "test", "all"] | None = None,
    question: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """Score a model on a dataset's test split, or on all of it if it has none.

    One `question` of a tree is scored on the cases of its own classes.
    The options are those of `DataOptions`. With `out`, write the predictions, scores and plots.
    """
    chosen = DataOptions.checked(options)
    model = model if isinstance(model, Model) else load_model(model, chosen.device)
    data = open_dataset(Path(dataset), chosen)
    split = split or ("test" if any(case.split == "test" for case in data.cases) else "all")
    cases = [case for case in data.cases if split in (case.split, "all")]
    if not cases:
        raise InputError(f"The dataset has no case in a split named '{split}'.")
    cases = mapped(cases, chosen.mapping)
    if question is not None:
        tree, model = model.card.task, model.asking(question)
        cases = [case for case in with_classes(cases, tree) if case.label in model.card.aliases]
    task, merged = merged_task(model.card.task, chosen.mapping)
    cases = with_classes(cases, task)
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)

    monitor = Monitor(progress)
    monitor.expect([(SEGMENTING, 0.8 * len(cases)), (SCORING, 0.4 * len(cases))])
    items, unusable = prepare(cases, segmenter_of(model), monitor.begin(SEGMENTING))
    groups = related_groups([item.case for item in items], [item.signature for item in items])
    own = evaluate_prepared(model, items, groups, monitor.begin(SCORING))
    results = [each.merged(merged) for each in own.outcomes]
    places = {id(case): place for place, case in enumerate(cases)}
    results += [Outcome(case=case, **dict(answer)) for case, answer in unusable]
    results.sort(key=lambda each: places[id(each.case)])
    remarks = [*data.notes, *[f"Only the dataset's {split} split is scored."] * (split != "all")]
    evaluation = replace(own, task=task, outcomes=results, remarks=remarks).as_specific_as_labels()
    if out is not None:
        write_report(evaluation, Path(out))
    trim_cache()
    return evaluation
