"""The `napari-hact` command. Its modules import torch and napari only when a command runs."""

import io
import sys

import typer

from napari_hact.cli.analysing import classify, scan, segment, view
from napari_hact.cli.training import compare, evaluate, import_model, train
from napari_hact.runtime.errors import HactError, describe
from napari_hact.runtime.process import tune_own_process

app = typer.Typer(
    help="Classify H&E regions from their cell and tissue graphs. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (view, segment, classify, scan, train, evaluate, compare, import_model):
    app.command()(command)


def main() -> None:
    tune_own_process()
    # Redirected output has the system's code page on Windows, which lacks most letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="napari-hact")
    except (HactError, OSError, MemoryError) as error:
        typer.echo(f"Error: {describe(error)}", err=True)
        sys.exit(2)
