"""Opening PNG, JPEG, TIFF and OME-TIFF files, by their content and not their name."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError

from napari_hact.images.colour import as_8_bit, as_rgb, cmyk_as_rgb
from napari_hact.images.grids import RGB
from napari_hact.images.limits import check_pixel_count
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.pixel_size import pillow_pixel_size, tiff_pixel_size
from napari_hact.runtime.errors import HactError, InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".svs")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_picture(path: Path) -> Picture:
    with _opened(path) as file:
        pixels = _tiff_pixels(file) if isinstance(file, tifffile.TiffFile) else _pixels(file, path)
        return Picture(pixels, _pixel_size(file))


def read_label_image(path: Path) -> NDArray[Any]:
    """The stored values of the first channel: a palette's indices, and not its colours."""
    with _opened(path) as file:
        if isinstance(file, Image.Image):
            check_pixel_count(file.height, file.width)
            values = np.asarray(file)
        else:
            page = file.series[_main_series(file)].keyframe
            check_pixel_count(page.imagelength, page.imagewidth)
            values = page.asarray()[0] if page.axes.startswith("S") else page.asarray()
    return values if values.ndim == 2 else values[..., 0]


def read_pixel_size(path: Path) -> PixelSize | None:
    """Read the metadata alone."""
    with _opened(path) as file:
        return _pixel_size(file)


def is_plain_colour(path: Path) -> bool:
    """Whether any reader gets the file's colours right, without the conversions made here."""
    with _opened(path) as file:
        if isinstance(file, Image.Image):
            return file.mode in ("RGB", "RGBA") and "16" not in str(file.tile[0].args)
        series = file.series[_main_series(file)]
        is_cmyk = series.keyframe.photometric == tifffile.PHOTOMETRIC.SEPARATED
        return series.axes.endswith("S") and not is_cmyk


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile | ImageFile.ImageFile]:
    try:
        with path.open("rb") as stream:
            signature = stream.read(4)
        if not signature:
            raise InputError(f"{path.name} is empty.")
        is_tiff = signature in _TIFF_SIGNATURES
        with tifffile.TiffFile(path) if is_tiff else Image.open(path, formats=("PNG", "JPEG")) as f:
            yield f
    except HactError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{path.name} is not a PNG, JPEG or TIFF image.") from error
    except Exception as error:  # Each decoder has error types of its own.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path.name} cannot be read: {cause}") from error


def _pixel_size(file: tifffile.TiffFile | Image.Image) -> PixelSize | None:
    if isinstance(file, tifffile.TiffFile):
        return tiff_pixel_size(file, _main_series(file))
    return pillow_pixel_size(file)


def _pixels(image: Image.Image, path: Path) -> RGB:
    check_pixel_count(image.height, image.width)
    if image.format == "PNG":
        # Pillow would drop the low byte of 16-bit colour, where a camera's bits are.
        return as_rgb(imagecodecs.png_decode(path.read_bytes()))
    if image.mode == "CMYK":
        return cmyk_as_rgb(np.asarray(image), image.info.get("icc_profile"))
    return as_rgb(np.array(image))


def _main_series(tiff: tifffile.TiffFile) -> int:
    """Pick the scan itself, and not a thumbnail or a label."""
    if not tiff.series:
        raise InputError(f"{tiff.filename} holds no image. It may be cut off.")
    return int(np.argmax([series.size for series in tiff.series]))


def _tiff_pixels(tiff: tifffile.TiffFile) -> RGB:
    series = tiff.series[_main_series(tiff)]
    page, axes, sizes = series.keyframe, series.axes, series.shape
    check_pixel_count(page.imagelength, page.imagewidth)
    others = {axis: size for axis, size in zip(axes, sizes, strict=True) if axis not in "YX"}
    planes = prod(others.values())
    if planes > 1 and not any(planes == others.get(axis, 0) <= 4 for axis in "SCQI"):
        raise InputError(
            f"{tiff.filename} is a stack ({axes} {sizes}), not one colour image. "
            "Save the plane that you want as RGB."
        )
    pixels = np.moveaxis(series.asarray(), (axes.index("Y"), axes.index("X")), (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], planes)
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        return as_8_bit(page.colormap.T)[pixels[..., 0]]
    if page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
        return cmyk_as_rgb(pixels, page.iccprofile)
    colour_space = tifffile.PHOTOMETRIC(page.photometric).name
    compression = tifffile.COMPRESSION(page.compression).name
    # The JPEG decoders turn YCbCr into RGB themselves.
    if "LAB" in colour_space or (colour_space == "YCBCR" and "JP" not in compression):
        raise InputError(f"{tiff.filename} stores {colour_space} colours. Save it as RGB.")
    if planes == 4 and tuple(page.extrasamples) == (tifffile.EXTRASAMPLE.UNSPECIFIED,):
        pixels = pixels[..., :3]
    return as_rgb(pixels)
