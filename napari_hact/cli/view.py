from pathlib import Path
from typing import Annotated

import typer

from napari_hact.runtime.errors import InputError
from napari_hact.viewer.display import NO_DISPLAY, has_display


def view(
    image: Annotated[
        Path | None, typer.Argument(help="An image, a slide, a saved review or a folder of cases.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Open the bundled skin image.")] = False,
) -> None:
    """Open napari with the Review dock."""
    if not has_display():
        raise InputError(NO_DISPLAY)
    from napari_hact.viewer.launch import launch

    launch(image, sample=sample)
