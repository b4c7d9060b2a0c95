"""The options and the reporting that the commands share."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich import progress as bars
from rich.console import Console
from typer import Option

from napari_hact.runtime.bundled import BUNDLED_MODELS
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, time_left
from napari_hact.training.options import TASKS

Inputs = Annotated[
    list[Path],
    typer.Argument(
        help="Images or slides, or folders to search.", metavar="INPUT...", readable=False
    ),
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)]
Mpp = Annotated[
    float | None,
    typer.Option(help="Micrometres per pixel (40x: 0.25, 20x: 0.5). Overrides the file's value."),
]
ModelName = Annotated[str, typer.Option(help=f"{', '.join(BUNDLED_MODELS)} or a model's folder.")]
RoiFile = Annotated[Path | None, typer.Option(help="Outlines: GeoJSON, or Aperio or ASAP XML.")]
SceneNumber = Annotated[
    int | None, typer.Option(help="Just this scene of a file that holds several, from 1.", min=1)
]
WorkerCount = Annotated[int | None, typer.Option(help="Use this many processes.", min=1, max=256)]
Scheduler = Annotated[
    str | None, typer.Option(help="Use this dask scheduler's workers.", metavar="ADDRESS")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
QuestionNumber = Annotated[
    int | None, typer.Option(help="Ask just this question of a tree, from 1.")
]
RESEARCH = "For research"
"""The help lists the options for the papers' variants apart from the everyday ones."""

Profile = Annotated[
    Literal["paper"] | None,
    Option(help="The paper's crops, encoders and sizes.", rich_help_panel=RESEARCH),
]
EncoderSource = Annotated[
    str | None,
    Option(
        help="A name such as UNI, a timm name, a hub repository or a folder. Frozen.",
        rich_help_panel=RESEARCH,
    ),
]
NucleiSource = Annotated[
    str | None,
    Option(
        help="Full HoVer-Net: a checkpoint, or a name such as hovernet_fast-pannuke.",
        rich_help_panel=RESEARCH,
    ),
]
SettingChanges = Annotated[
    list[str] | None,
    Option("--set", help="NAME=VALUE changes a setting. Repeatable.", rich_help_panel=RESEARCH),
]
if TYPE_CHECKING:
    from napari_hact.training.evaluation.results import Evaluation

DatasetPath = Annotated[
    Path,
    typer.Argument(
        help="A folder of class folders, a table, a training set or a public set's folder.",
        metavar="DATASET",
    ),
]
Renames = Annotated[
    list[str] | None,
    typer.Option("--map", help="OLD=NEW renames a label, and OLD= leaves it out. Repeatable."),
]
ModelOut = Annotated[Path, typer.Option(help="The new model's folder.", metavar="MODEL_FOLDER")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a model in --out.")]
TaskName = Annotated[str | None, typer.Option(help=f"A preset: {', '.join(TASKS)}.")]
Classes = Annotated[str, typer.Option(help="The classes, mildest first, between commas.")]
Epochs = Annotated[int | None, typer.Option(help="Passes over the cases, for each network.")]
PublishedSplit = Annotated[int, typer.Option(help="Which of the Vancouver set's three splits.")]
_LOG_SECONDS = 30


def echo_note(message: str) -> None:
    # rich replaces sys.stdout while a bar is on show, to print above it.
    print(f"Note: {message}", flush=True)


class Report:
    """Prints a line for each row, and remembers whether one failed."""

    def __init__(
        self, names: Sequence[str], outcome: Callable[[dict[str, Any]], str] = itemgetter("message")
    ) -> None:
        self._names, self._outcome = names, outcome
        self._failed = False

    def echo(self, rows: Iterable[dict[str, Any]]) -> None:
        for number, row in enumerate(rows, start=1):
            self._failed |= row["status"] == "failed"
            outcome = self._outcome(row)
            name = typer.format_filename(self._names[number - 1])
            typer.echo(f"[{number}/{len(self._names)}] {name}: {row['status']}: {outcome}")

    def exit(self) -> None:
        raise typer.Exit(int(self._failed))


def mapping_of(renames: Sequence[str] | None) -> dict[str, str]:
    pairs = [each.rpartition("=") for each in renames or ()]
    if wrong := [new for old, _, new in pairs if not old.strip()]:
        raise InputError(f"--map takes OLD=NEW, not '{wrong[0]}'.")
    return {old.strip(): new.strip() for old, _, new in pairs}


def echo_scores(title: str, evaluation: Evaluation) -> None:
    from napari_hact.training.evaluation.scores import BALANCED_ACCURACY, TITLES

    if not evaluation.scores:
        return
    typer.echo(f"{title}, on {len(evaluation.scored):,} cases (95% intervals):")
    for key, estimate in evaluation.scores.items():
        typer.echo(f"  {TITLES.get(key) or 'F1 of ' + key.removeprefix('f1_')}: {estimate}")
    for question, scores in evaluation.question_scores.items():
        balanced, f1 = scores[BALANCED_ACCURACY], scores["weighted_f1"]
        typer.echo(f"  {question}: balanced accuracy {balanced}, weighted F1 {f1}")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. A log gets a line now and then."""
    console, started = Console(stderr=True), time.monotonic()
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.description}")
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, logged = bar.add_task("", total=1), -float("inf")

        def report(stage: str, fraction: float) -> None:
            nonlocal logged
            seconds = time.monotonic() - started
            text = ", ".join(filter(None, [stage, time_left(seconds, fraction)]))
            bar.update(task, completed=fraction, description=text)
            if not console.is_terminal and seconds - logged > _LOG_SECONDS:
                logged = seconds
                print(f"{fraction:4.0%} {text}", file=sys.stderr, flush=True)

        yield report
