from pathlib import Path
from typing import Annotated

import typer


def view(
    image: Annotated[
        Path | None, typer.Argument(help="An image, a slide, a saved review or a folder of cases.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Open the bundled skin image.")] = False,
) -> None:
    """Open napari with the Review dock."""
    from napari_hact.viewer.launch import launch

    launch(image, sample=sample)
