"""The `napari-hact` command. Its modules import torch and napari only when a command runs."""

import io
import sys

import typer

from napari_hact.cli.classify import classify
from napari_hact.cli.compare import compare
from napari_hact.cli.evaluate import evaluate
from napari_hact.cli.import_model import import_model
from napari_hact.cli.scan import scan
from napari_hact.cli.segment import segment
from napari_hact.cli.train import train
from napari_hact.cli.view import view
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
