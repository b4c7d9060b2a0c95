from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from napari_hact.cli.cohorts import ModelOut, Overwrite
from napari_hact.cli.research import EncoderSource, NucleiSource, SettingChanges
from napari_hact.cli.shared import echo_note
from napari_hact.training.options import ImportOptions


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
