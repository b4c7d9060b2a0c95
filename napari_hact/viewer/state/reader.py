"""The plugin's reader and its skin sample, which turn image and slide files into layer data."""

from collections.abc import Callable, Iterator
from math import ceil, prod
from pathlib import Path
from typing import Any

import napari
import numpy as np

from napari_hact.images.grids import resize
from napari_hact.images.limits import MAX_PIXELS
from napari_hact.images.picture import Picture
from napari_hact.images.reading import is_slide, read_picture, read_scene_titles
from napari_hact.images.slides import SCANNER_SUFFIXES
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.runtime.errors import InputError

LayerData = tuple[Any, dict[str, Any], str]

# Keys of an image layer's metadata.
NOTE = "napari-hact note"
SOURCE = "napari-hact source"
PICTURE = "napari-hact picture"
PATIENT = "napari-hact patient"
OUTLINE = "napari-hact outline"
PIXEL_SIZE_FROM_FILE = "napari-hact pixel size from file"
PIXEL_SIZE_ORIGIN = "napari-hact pixel size origin"

SKIN_NOTE = "This is skin, which no model knows."

_SMALLEST_LEVEL = 1024
# Graphics cards show a larger layer shrunk, and misplace what lies on it.
_LARGEST_TEXTURE = 8192


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """This is napari's reader hook. It accepts any file with a slide scanner's suffix."""
    is_ours = isinstance(path, str) and path.lower().endswith(SCANNER_SUFFIXES)
    return _read_for_napari if is_ours else None


def scene_layers(path: Path) -> Iterator[LayerData]:
    """Yield a layer for each scene. The first comes last, so that it lies on top."""
    for scene in range(len(read_scene_titles(path)), 0, -1):
        yield image_layer(path, scene)


def image_layer(path: Path, scene: int | None = None) -> LayerData:
    picture, titles = read_picture(path, scene), read_scene_titles(path)
    is_pyramid = is_slide(path) or max(picture.shape) > _LARGEST_TEXTURE
    levels = _levels(picture, path) if is_pyramid else [picture.pixels]
    picture.fingerprint  # noqa: B018  Compute it here, and not later in the main thread.
    metadata = {SOURCE: str(path.resolve()), PICTURE: picture}
    name = path.stem
    if scene and titles[1:]:
        name = f"{titles[scene - 1]} of {name}"
        metadata[NOTE] = f"This is scene {scene} of the file's {len(titles):,}."
    options = {
        "name": name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),
        "metadata": metadata | {PIXEL_SIZE_FROM_FILE: picture.pixel_size},
    }
    if picture.pixel_size:
        options |= {"scale": picture.pixel_size, "units": ("µm", "µm")}
    return levels if levels[1:] else np.asarray(levels[0]), options, "image"


def sample_layers() -> list[LayerData]:
    (pixels, *_), options, kind = image_layer(SAMPLE)
    options |= {"name": "Skin sample (CMU-1)", "multiscale": False}
    options["metadata"][NOTE] = SKIN_NOTE
    return [(pixels, options, kind)]


def _read_for_napari(path: str) -> list[LayerData]:
    layers = list(scene_layers(Path(path)))
    if "units" in layers[-1][1] and (viewer := napari.current_viewer()):
        viewer.canvas.overlays.scale_bar.visible = True
    return layers


def _levels(picture: Picture, path: Path) -> list[Any]:
    """Add smaller pyramid levels, because napari reads the last one whole at every change."""
    levels = [picture.pixels, *picture.coarser]
    if prod(levels[-1].shape[:2]) > MAX_PIXELS:
        raise InputError(
            f"{path.name} has no pyramid level under {MAX_PIXELS:,} pixels, so it cannot be shown. "
            "Save it with a pyramid. The command line can read it as it is."
        )
    while max(levels[-1].shape[:2]) > _SMALLEST_LEVEL:
        height, width = levels[-1].shape[:2]
        levels.append(resize(np.asarray(levels[-1]), (ceil(height / 2), ceil(width / 2))))
    return levels
