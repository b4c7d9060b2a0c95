"""Image files as napari layers."""

from pathlib import Path
from typing import Any

from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE

LayerData = tuple[Any, dict[str, Any], str]

NOTE = "napari-hact note"
SOURCE = "napari-hact source"
PATIENT = "napari-hact patient"
PIXEL_SIZE_FROM_FILE = "napari-hact pixel size from file"


def image_layer(path: Path) -> LayerData:
    picture = read_picture(path)
    options: dict[str, Any] = {
        "name": path.stem,
        "rgb": True,
        "metadata": {SOURCE: str(path.resolve())},
    }
    if picture.pixel_size:
        options |= {"scale": picture.pixel_size, "units": ("µm", "µm")}
        options["metadata"][PIXEL_SIZE_FROM_FILE] = picture.pixel_size
    return picture.pixels, options, "image"


def sample_layers() -> list[LayerData]:
    pixels, options, kind = image_layer(SAMPLE)
    options["name"] = "Skin sample (CMU-1)"
    options["metadata"][NOTE] = "This is skin: a breast model's class means nothing."
    return [(pixels, options, kind)]
