from typing import Annotated

import typer
from typer import Option

from napari_hact.cli.cohorts import (
    Classes,
    DatasetPath,
    Epochs,
    PublishedSplit,
    Renames,
    TaskName,
    mapping_of,
)
from napari_hact.cli.progress import progress_bar
from napari_hact.cli.research import EncoderSource, NucleiSource, Profile, SettingChanges
from napari_hact.cli.shared import Device, Mpp, Out, Scheduler, WorkerCount, echo_note
from napari_hact.runtime.files import claimed
from napari_hact.training.options import DEFAULT_MINUTES, ComparisonOptions
from napari_hact.training.variants import VARIANTS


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
