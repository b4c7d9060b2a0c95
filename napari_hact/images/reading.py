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
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.pixel_size import pillow_pixel_size, tiff_pixel_size
from napari_hact.images.slides import SCANNER_SUFFIXES, is_scanners, scanned_picture
from napari_hact.images.tiff import TIFF_SIGNATURES, is_slide_tiff, main_series, tiff_picture
from napari_hact.runtime.errors import InputError, naming_errors
from napari_hact.runtime.files import stamp

SLIDE_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", *SCANNER_SUFFIXES)
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", *SLIDE_SUFFIXES)


def read_picture(path: Path) -> Picture:
    """A slide's pixels stay on disk until they are asked for."""
    if is_scanners(path):
        return scanned_picture(path)
    with _opened(path) as file:
        if isinstance(file, TiffFile):
            return tiff_picture(file, path)
        return Picture(_pixels(file, path), pillow_pixel_size(file))


def shared_picture(path: Path) -> Picture:
    """For many calls on one file, here or in workers. Each process reads it once."""
    with naming_errors(path):
        now = stamp(path)
    return _last_read(path.absolute(), now)


@lru_cache(maxsize=1)
def _last_read(path: Path, _stamp: object) -> Picture:
    return replace(read_picture(path), reopen=partial(shared_picture, path))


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
            page = file.series[main_series(file)].keyframe
            check_pixel_count(page.imagelength, page.imagewidth)
            values = page.asarray()[0] if page.axes.startswith("S") else page.asarray()
    return values if values.ndim == 2 else values[..., 0]


def read_pixel_size(path: Path) -> PixelSize | None:
    """Read the metadata alone."""
    if is_scanners(path):
        return scanned_picture(path).pixel_size
    with _opened(path) as file:
        if isinstance(file, TiffFile):
            return tiff_pixel_size(file, main_series(file))
        return pillow_pixel_size(file)


def is_plain_colour(path: Path) -> bool:
    """Whether any reader gets the file's colours right, without the conversions made here."""
    with _opened(path) as file:
        if isinstance(file, Image.Image):
            return file.mode in ("RGB", "RGBA") and "16" not in str(file.tile[0].args)
        series = file.series[main_series(file)]
        return series.axes.endswith("S") and series.keyframe.photometric != PHOTOMETRIC.SEPARATED


@contextmanager
def _opened(path: Path) -> Iterator[TiffFile | ImageFile.ImageFile]:
    with naming_errors(path):
        if path.is_fifo():
            raise InputError(f"{path.name} is a pipe, and not a file.")
        with path.open("rb") as stream:
            signature = stream.read(4)
        if not signature:
            raise InputError(f"{path.name} is empty.")
        try:
            is_tiff = signature in TIFF_SIGNATURES
            file = TiffFile(path) if is_tiff else Image.open(path, formats=("PNG", "JPEG"))
        except UnidentifiedImageError as error:
            raise InputError(
                f"{path.name} is not a PNG, JPEG or TIFF image, or a slide that OpenSlide reads."
            ) from error
        with file:
            yield file


def _pixels(image: Image.Image, path: Path) -> RGB:
    check_pixel_count(image.height, image.width)
    if image.format == "PNG":
        # Pillow would drop the low byte of 16-bit colour, where a camera's bits are.
        return as_rgb(imagecodecs.png_decode(path.read_bytes()))
    if image.mode == "CMYK":
        return cmyk_as_rgb(np.asarray(image), image.info.get("icc_profile"))
    return as_rgb(np.array(image))
