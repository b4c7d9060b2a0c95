"""The commands that make and score models: train, evaluate, compare and import-model."""

import signal
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from napari_hact.cli.options import (
    RESEARCH,
    Classes,
    DatasetPath,
    Device,
    EncoderSource,
    Epochs,
    ModelName,
    ModelOut,
    Mpp,
    NucleiSource,
    Out,
    Overwrite,
    Profile,
    PublishedSplit,
    QuestionNumber,
    Renames,
    Scheduler,
    SettingChanges,
    TaskName,
    WorkerCount,
    echo_note,
    echo_scores,
    mapping_of,
    progress_bar,
)
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.files import claimed
from napari_hact.runtime.progress import cancellable
from napari_hact.training.monitor import Monitor
from napari_hact.training.options import (
    DEFAULT_MINUTES,
    ComparisonOptions,
    ImportOptions,
    TrainingOptions,
)
from napari_hact.training.variants import STANDARD, VARIANTS

_ARCH = (
    f"{' or '.join(STANDARD)}. For research: {', '.join(n for n in VARIANTS if n not in STANDARD)}."
)


def train(
    dataset: DatasetPath,
    out: ModelOut,
    mpp: Mpp = None,
    arch: Annotated[str | None, Option(help=_ARCH)] = None,
    start: Annotated[str | None, Option(help="A model to start from, or imagenet.")] = None,
    quick: Annotated[bool, Option("--quick", help="Keep the encoder and the classes.")] = False,
    task: TaskName = None,
    classes: Classes = "",
    renames: Renames = None,
    organ: Annotated[str | None, Option(help="The organ, for the model's card.")] = None,
    minutes: Annotated[float, Option(help="The most time for the encoder.")] = DEFAULT_MINUTES,
    epochs: Epochs = None,
    patches: Annotated[Path | None, Option(help="A dataset of patches for the encoder.")] = None,
    folds: Annotated[int | None, Option(help="Also cross-validate, in this many folds.")] = None,
    published_split: PublishedSplit = 1,
    seed: Annotated[int, Option(help="Seeds the split and the training.")] = 0,
    overwrite: Overwrite = False,
    fine_tune: Annotated[
        bool, Option(help="Train the encoder too.", rich_help_panel=RESEARCH)
    ] = True,
    profile: Profile = None,
    encoder: EncoderSource = None,
    nuclei: NucleiSource = None,
    settings: SettingChanges = None,
    device: Device = "auto",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a model on labelled images. Ctrl+C keeps the best so far; a killed run resumes."""
    options = TrainingOptions.from_arguments(locals() | {"mapping": mapping_of(renames)})
    from napari_hact.training.run import run_training

    interrupted = Event()

    def interrupt(*_: object) -> None:
        if interrupted.is_set():  # The first was never heard, as when a scheduler has no workers.
            raise KeyboardInterrupt
        interrupted.set()

    handler = signal.signal(signal.SIGINT, interrupt)
    try:
        with progress_bar() as progress:
            monitor = Monitor(cancellable(progress, interrupted), echo_note)
            training = run_training(dataset, out, options, monitor)
    finally:
        signal.signal(signal.SIGINT, handler)
    if training.corrections:
        typer.echo(training.corrections)
    if training.previous:
        echo_scores(f"The starting model, {training.previous.model}", training.previous)
    echo_scores("The new model", training.held_out)
    if training.cross_validation:
        echo_scores("Cross-validation", training.cross_validation)
    typer.echo(f"Wrote the model to {training.folder} and its report to {training.report}")


def evaluate(
    dataset: DatasetPath,
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    renames: Renames = None,
    split: Annotated[
        Literal["train", "validation", "test", "all"] | None,
        typer.Option(help="By default the test split, if the dataset has one."),
    ] = None,
    published_split: PublishedSplit = 1,
    question: QuestionNumber = None,
    device: Device = "auto",
) -> None:
    """Score a model on labelled images, and write predictions.csv, metrics.json and plots."""
    from napari_hact.models.model import load_model
    from napari_hact.training import api

    loaded = load_model(model, device)
    with claimed(out), progress_bar() as progress:
        evaluation = api.evaluate(
            dataset,
            out,
            model=loaded,
            question=question,
            split=split,
            progress=progress,
            mpp=mpp,
            mapping=mapping_of(renames),
            published_split=published_split,
        )
    for note in evaluation.notes:
        echo_note(note)
    echo_scores(evaluation.model, evaluation)
    typer.echo(f"Wrote the results to {out}")
    raise typer.Exit(int(any(each.status == "failed" for each in evaluation.outcomes)))


def compare(
    dataset: DatasetPath,
    out: Out,
    mpp: Mpp = None,
    archs: Annotated[
        list[str] | None,
        Option("--arch", help=f"Repeatable. By default all: {', '.join(VARIANTS)}."),
    ] = None,
    folds: Annotated[
        int | None, Option(help="By default the dataset's own split or folds, or else five.")
    ] = None,
    seeds: Annotated[int, Option(help="How many times each network is trained.")] = 1,
    seed: Annotated[int, Option(help="The first seed. It also deals the folds.")] = 0,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Fine-tune the encoder for each fold and seed.")
    ] = False,
    minutes: Annotated[float, Option(help="The most time for each encoder.")] = DEFAULT_MINUTES,
    epochs: Epochs = None,
    task: TaskName = None,
    classes: Classes = "",
    renames: Renames = None,
    published_split: PublishedSplit = 1,
    profile: Profile = None,
    encoder: EncoderSource = None,
    nuclei: NucleiSource = None,
    settings: SettingChanges = None,
    device: Device = "auto",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Train the papers' variants on the same folds, and write their scores. It resumes."""
    options = ComparisonOptions.from_arguments(locals() | {"mapping": mapping_of(renames)})
    from napari_hact.training.papers.comparison import run_comparison

    with claimed(out), progress_bar() as progress:
        comparison = run_comparison(dataset, out, options, progress, echo_note)
    typer.echo(f"{comparison.markdown()}\nWrote the tables to {out}")


def import_model(
    checkpoint: Annotated[Path, Argument(help="A state dict of the hact-net repository.")],
    out: ModelOut,
    classes: Annotated[str, Option(help="A name for each output, between commas.")] = "",
    overwrite: Overwrite = False,
    encoder: EncoderSource = None,
    nuclei: NucleiSource = None,
    settings: SettingChanges = None,
) -> None:
    """Turn a hact-net checkpoint into a model folder. Seven outputs are BRACS's classes."""
    options = ImportOptions.from_arguments(locals())
    from napari_hact.training.papers.importing import import_checkpoint

    typer.echo(f"Wrote the model to {import_checkpoint(checkpoint, out, options, echo_note)}")
