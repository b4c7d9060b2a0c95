"""TIFF and OME-TIFF files. A pyramid, or a huge tiled image, is read tile by tile."""

import weakref
from functools import partial
from itertools import product
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from napari_hact.images.colour import as_8_bit, as_rgb, cmyk_as_rgb
from napari_hact.images.grids import RGB
from napari_hact.images.levels import Level
from napari_hact.images.limits import MAX_PIXELS, check_pixel_count, check_tile
from napari_hact.images.picture import Picture
from napari_hact.images.pixel_size import tiff_pixel_size
from napari_hact.runtime.errors import InputError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def main_series(tiff: TiffFile) -> int:
    """Pick the scan itself, and not a thumbnail or a label."""
    if not tiff.series:
        raise InputError(f"{tiff.filename} holds no image. It may be cut off.")
    return int(np.argmax([series.size for series in tiff.series]))


def is_slide_tiff(tiff: TiffFile) -> bool:
    """Whether it is a pyramid or an OME-TIFF of one colour image, unlike fluorescence channels."""
    series = tiff.series[main_series(tiff)]
    sizes = _other_axes(series)
    is_colour = sizes in ({"S": 3}, {"S": 4}) or (sizes == {"C": 3} and series.dtype == np.uint8)
    return is_colour and (tiff.is_ome or _is_lazy(series))


def tiff_picture(tiff: TiffFile, path: Path) -> Picture:
    index = main_series(tiff)
    series, pixel_size = tiff.series[index], tiff_pixel_size(tiff, index)
    _require_one_colour_image(series, path)
    for level in series.levels:
        check_tile(path, level.keyframe.tilelength, level.keyframe.tilewidth)
    if _is_lazy(series):
        finest, *coarser = _lazy_levels(path, index)
        return Picture(finest, pixel_size, tuple(coarser))
    page, axes = series.keyframe, series.axes
    check_pixel_count(page.imagelength, page.imagewidth)
    values = np.moveaxis(series.asarray(), (axes.index("Y"), axes.index("X")), (0, 1))
    return Picture(_colours(values.reshape(*values.shape[:2], -1), page), pixel_size)


def _other_axes(series: TiffPageSeries) -> dict[str, int]:
    sizes = zip(series.axes, series.shape, strict=True)
    return {axis: size for axis, size in sizes if axis not in "YX" and size > 1}


def _is_lazy(series: TiffPageSeries) -> bool:
    page = series.keyframe
    return series.is_pyramidal or (
        page.is_tiled and page.imagelength * page.imagewidth > MAX_PIXELS
    )


def _require_one_colour_image(series: TiffPageSeries, path: Path) -> None:
    others, page = _other_axes(series), series.keyframe
    planes = prod(others.values())
    if planes > 1 and not any(planes == others.get(axis, 0) <= 4 for axis in "SCQI"):
        raise InputError(
            f"{path.name} is a stack ({series.axes} {series.shape}), not one colour image. "
            "Save the plane that you want as RGB."
        )
    space, compression = PHOTOMETRIC(page.photometric).name, COMPRESSION(page.compression).name
    # The JPEG decoders turn YCbCr into RGB themselves.
    if "LAB" in space or (space == "YCBCR" and "JP" not in compression):
        raise InputError(f"{path.name} stores {space} colours. Save it as RGB.")


def _colours(values: NDArray[Any], page: TiffPage) -> RGB:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return as_8_bit(page.colormap.T)[values[..., 0]]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return cmyk_as_rgb(values, page.iccprofile)
    if values.shape[2] == 4 and tuple(page.extrasamples) == (EXTRASAMPLE.UNSPECIFIED,):
        values = values[..., :3]
    if values.shape[2] == 4 and tuple(page.extrasamples) == (EXTRASAMPLE.ASSOCALPHA,):
        colour, alpha = as_8_bit(values[..., :3]), as_8_bit(values[..., 3:])
        return np.minimum(colour, alpha) + (255 - alpha)  # The colours are premultiplied.
    return as_rgb(values)


def _lazy_levels(path: Path, index: int) -> list[Level]:
    tiff = TiffFile(path)
    tiff.filehandle.set_lock(True)
    levels: list[list[Any]] = [list(level.pages) for level in tiff.series[index].levels]
    smallest = levels[-1][0].keyframe
    brightest = None
    if smallest.dtype != np.uint8:
        # One bit depth serves every tile, or a dark tile would be taken for a shallower one.
        check_pixel_count(smallest.imagelength, smallest.imagewidth)
        brightest = max(float(page.asarray().max()) for page in levels[-1])

    def read(pages: list[Any], *box: int) -> RGB:
        values = np.dstack([_values_in(page, brightest, *box) for page in pages])
        return _colours(values, pages[0].keyframe)

    weakref.finalize(read, tiff.close)
    return [
        Level(path, (page.imagelength, page.imagewidth), partial(read, pages))
        for pages, page in ((pages, pages[0].keyframe) for pages in levels)
    ]


def _values_in(
    page: Any, brightest: float | None, top: int, left: int, height: int, width: int
) -> RGB:
    """Decode only the tiles or strips that a box touches. Those that were not stored are glass."""
    key = page.keyframe
    planes, _, rows, columns, samples = key.shaped
    tall, wide = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, columns)
    down, across = ceil(rows / tall), ceil(columns / wide)
    ys, xs = (
        range(start // side, (start + length - 1) // side + 1)
        for start, length, side in ((top, height, tall), (left, width, wide))
    )
    numbers = [(plane * down + y) * across + x for plane, y, x in product(range(planes), ys, xs)]
    offsets, counts = (
        [each[n] for n in numbers] for each in (page.dataoffsets, page.databytecounts)
    )
    values = np.full((height, width, planes * samples), 255, np.uint8)
    file = page.parent.filehandle
    for data, index in file.read_segments(offsets, counts, lock=file.lock):
        tile, (plane, _, y, x, _), _ = key.decode(
            data, numbers[index], jpegtables=page.jpegtables, jpegheader=key.jpegheader
        )
        if tile is not None:
            y, x = y - top, x - left
            piece = as_8_bit(tile[0, max(-y, 0) : height - y, max(-x, 0) : width - x], brightest)
            corner = values[max(y, 0) :, max(x, 0) :, plane * samples :]
            corner[: piece.shape[0], : piece.shape[1], :samples] = piece
    return values
