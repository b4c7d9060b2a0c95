"""Opening images and slides, by their content and not their name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError
from tifffile import PHOTOMETRIC, TiffFile

from napari_hact.images.colour import as_rgb, cmyk_as_rgb
from napari_hact.images.grids import RGB
from napari_hact.images.limits import check_pixel_count
from napari_hact.images.metadata import decodes_as_ycbcr, pillow_pixel_size
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.scenes import all_series, chosen_scene, scene_index, scene_titles, scenes_in
from napari_hact.images.slides import SCANNER_SUFFIXES, is_scanners, scanned_picture
from napari_hact.images.tiff import TIFF_SIGNATURES, is_slide_tiff, tiff_picture
from napari_hact.runtime.errors import InputError, naming_errors
from napari_hact.runtime.files import stamp

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".btf", ".tf8", ".qptiff"),
    *SCANNER_SUFFIXES,
)
_SIGNATURES = b"\x89PNG", b"\xff\xd8\xff", *TIFF_SIGNATURES


def read_picture(path: Path, scene: int | None = None) -> Picture:
    """A slide's pixels stay on disk until they are asked for. Scenes count from 1."""
    if scene is not None:
        scene_index(path.name, read_scene_titles(path), scene)
    if is_scanners(path):
        return scanned_picture(path)
    with _opened(path) as file:
        if isinstance(file, TiffFile):
            return tiff_picture(file, path, scene)
        return Picture(_pixels(file, path), pillow_pixel_size(file))


def read_scene_titles(path: Path) -> list[str]:
    if not is_scanners(path):
        with _opened(path) as file:
            if isinstance(file, TiffFile):
                return scene_titles(scenes_in(file))
    return ["Scene 1"]


def shared_picture(path: Path, scene: int | None = None) -> Picture:
    """For many calls on one file, here or in workers. Each process reads it once."""
    with naming_errors(path):
        now = stamp(path)
    return _last_read(path.absolute(), scene, now)


@lru_cache(maxsize=1)
def _last_read(path: Path, scene: int | None, _stamp: object) -> Picture:
    return replace(read_picture(path, scene), reopen=partial(shared_picture, path, scene))


def is_image(path: Path) -> bool:
    """Whether it starts like a format that is read here, or has the ending of one."""
    if path.name.lower().endswith(IMAGE_SUFFIXES):
        return True
    try:
        return path.is_file() and (_signature(path).startswith(_SIGNATURES) or is_scanners(path))
    except OSError:
        return False


def is_slide(path: Path) -> bool:
    """Whether it is from a scanner, or a pyramidal or OME-TIFF in colour."""
    try:
        if is_scanners(path):
            return True
        with _opened(path) as file:
            return isinstance(file, TiffFile) and is_slide_tiff(file)
    except InputError:
        return False


def read_label_image(path: Path) -> NDArray[Any]:
    """The stored values of the first channel: a palette's indices, and not its colours."""
    with _opened(path) as file:
        if isinstance(file, Image.Image):
            check_pixel_count(file.height, file.width)
            values = np.asarray(file)
        else:
            page = chosen_scene(file, None).series.keyframe
            check_pixel_count(page.imagelength, page.imagewidth)
            values = page.asarray()[0] if page.axes.startswith("S") else page.asarray()
    return values if values.ndim == 2 else values[..., 0]


def read_pixel_size(path: Path, scene: int | None = None) -> PixelSize | None:
    """Read the metadata alone."""
    if is_scanners(path):
        return scanned_picture(path).pixel_size
    with _opened(path) as file:
        if isinstance(file, TiffFile):
            return chosen_scene(file, scene).pixel_size
        return pillow_pixel_size(file)


def is_plain_colour(path: Path) -> bool:
    """Whether any reader gets the file's colours right, without the conversions made here."""
    with _opened(path) as file:
        if isinstance(file, Image.Image):
            return file.mode in ("RGB", "RGBA") and "16" not in str(file.tile[0].args)
        series = scenes_in(file)[0].series
        page = series.keyframe
        is_converted = page.photometric == PHOTOMETRIC.SEPARATED or decodes_as_ycbcr(page)
        return series.axes.endswith("S") and not is_converted


def read_stack_axes(path: Path) -> str:
    """A letter for each axis before the rows, such as Z or T."""
    with _opened(path) as file:
        return all_series(file)[0].axes.partition("Y")[0] if isinstance(file, TiffFile) else ""


@contextmanager
def _opened(path: Path) -> Iterator[TiffFile | ImageFile.ImageFile]:
    with naming_errors(path):
        if path.is_fifo():
            raise InputError(f"{path.name} is a pipe, and not a file.")
        if not (signature := _signature(path)):
            raise InputError(f"{path.name} is empty.")
        if path.suffix.lower() == ".mrxs" and signature not in TIFF_SIGNATURES:
            raise InputError(
                f"{path.name} is only the slide's preview. Its pixels are in the folder "
                f"{path.stem}, which must lie beside it, with Slidedat.ini in it."
            )
        try:
            is_tiff = signature in TIFF_SIGNATURES
            file = TiffFile(path) if is_tiff else Image.open(path, formats=("PNG", "JPEG"))
        except UnidentifiedImageError as error:
            raise InputError(
                f"{path.name} is not a PNG, JPEG or TIFF image, or a slide that OpenSlide reads."
            ) from error
        with file:
            yield file


def _signature(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _pixels(image: Image.Image, path: Path) -> RGB:
    check_pixel_count(image.height, image.width)
    if image.format == "PNG":
        # Pillow would drop the low byte of 16-bit colour, where a camera's bits are.
        return as_rgb(imagecodecs.png_decode(path.read_bytes()))
    if image.mode == "CMYK":
        return cmyk_as_rgb(np.asarray(image), image.info.get("icc_profile"))
    return as_rgb(np.array(image))
