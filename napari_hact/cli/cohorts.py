"""The options and the reporting that `train` and `evaluate` share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_hact.runtime.errors import InputError
from napari_hact.training.options import TASKS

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
