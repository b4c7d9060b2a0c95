import signal
from pathlib import Path
from threading import Event
from typing import Annotated

import typer
from typer import Option

from napari_hact.cli.cohorts import (
    Classes,
    DatasetPath,
    Epochs,
    ModelOut,
    Overwrite,
    PublishedSplit,
    Renames,
    TaskName,
    echo_scores,
    mapping_of,
)
from napari_hact.cli.progress import progress_bar
from napari_hact.cli.research import RESEARCH, EncoderSource, NucleiSource, Profile, SettingChanges
from napari_hact.cli.shared import Device, Mpp, Scheduler, WorkerCount, echo_note
from napari_hact.runtime.progress import cancellable
from napari_hact.training.monitor import Monitor
from napari_hact.training.options import DEFAULT_MINUTES, TrainingOptions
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
    if training.previous:
        echo_scores(f"The starting model, {training.previous.model}", training.previous)
    echo_scores("The new model", training.held_out)
    if training.cross_validation:
        echo_scores("Cross-validation", training.cross_validation)
    typer.echo(f"Wrote the model to {training.folder} and its report to {training.report}")
