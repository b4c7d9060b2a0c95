"""The options and the reporting that commands share."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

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
ModelName = Annotated[str, typer.Option(help="breast-hact, breast-ms-rgcn or a model's folder.")]
Roi = Annotated[Path | None, typer.Option(help="Outlines: GeoJSON, or Aperio or ASAP XML.")]
WorkerCount = Annotated[int | None, typer.Option(help="Use this many processes.", min=1, max=256)]
Scheduler = Annotated[
    str | None, typer.Option(help="Use this dask scheduler's workers.", metavar="ADDRESS")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
QuestionNumber = Annotated[
    int | None, typer.Option(help="Ask just this question of a tree, from 1.")
]


class Report:
    """Prints a line for each row, and remembers whether one failed."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._failed = False

    def echo(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for number, row in enumerate(rows, start=1):
            self._failed |= row["status"] == "failed"
            outcome = row.get("prediction") or row["message"]
            name = typer.format_filename(row["image"])
            typer.echo(f"[{number}/{self._total}] {name}: {row['status']}: {outcome}")
            yield row

    def exit(self) -> None:
        raise typer.Exit(int(self._failed))
