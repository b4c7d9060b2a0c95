from typing import Annotated, Literal

import typer

from napari_hact.cli.cohorts import (
    DatasetPath,
    PublishedSplit,
    Renames,
    echo_scores,
    mapping_of,
)
from napari_hact.cli.progress import progress_bar
from napari_hact.cli.shared import Device, ModelName, Mpp, Out, QuestionNumber, echo_note
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.files import claimed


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
