"""TIFF and OME-TIFF files. A pyramid, or a huge tiled image, is read tile by tile."""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import product
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from napari_hact.images.colour import as_8_bit, as_rgb, cmyk_as_rgb, ycbcr_as_rgb
from napari_hact.images.grids import RGB
from napari_hact.images.limits import MAX_PIXELS, check_pixel_count, check_tile
from napari_hact.images.metadata import correct_colour_tags, decodes_as_ycbcr
from napari_hact.images.picture import Picture
from napari_hact.images.pyramid import Level, StoredLevel, placed
from napari_hact.images.scenes import all_series, chosen_scene, scenes_in
from napari_hact.runtime.errors import InputError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CHANNEL_NAMES = {
    name: colour[0].upper() for colour in ("red", "green", "blue") for name in (colour, colour[0])
}


def is_slide_tiff(tiff: TiffFile) -> bool:
    """Whether it is a pyramid or an OME-TIFF of colour images, unlike fluorescence channels."""
    scenes = scenes_in(tiff)
    series = max((each.series for each in scenes), key=lambda each: each.size)
    sizes = _other_axes(series)
    is_colour = sizes in ({"S": 3}, {"S": 4}) or (sizes == {"C": 3} and series.dtype == np.uint8)
    return is_colour and (tiff.is_ome or len(scenes) > 1 or _is_lazy(series))


def tiff_picture(tiff: TiffFile, path: Path, number: int | None) -> Picture:
    scene = chosen_scene(tiff, number)
    series = scene.series
    _require_one_colour_image(series, path)
    for level in _levels(series):
        check_tile(path, level.keyframe.tilelength, level.keyframe.tilewidth)
    if _is_lazy(series):
        finest, *coarser = _lazy_levels(path, number)
        return Picture(finest, scene.pixel_size, tuple(coarser))
    axes, colours = series.axes, _colouring(series.keyframe, scene.channels)
    check_pixel_count(*scene.shape)
    values = np.moveaxis(series.asarray(), (axes.index("Y"), axes.index("X")), (0, 1))
    return Picture(colours(values.reshape(*values.shape[:2], -1)), scene.pixel_size)


def _levels(series: TiffPageSeries) -> list[TiffPageSeries]:
    """With those that tifffile does not find, as their padded shapes are not halves."""
    page, levels = series.keyframe, list(series.levels)
    every = all_series(page.parent)
    if not page.parent.is_ome and page.is_tiled and len(scenes_in(page.parent)) == 1:
        levels += [
            each
            for other in every
            for each in other.levels
            if each.keyframe.is_tiled
            and (each.axes, each.dtype) == (series.axes, series.dtype)
            and each.keyframe.offset not in [known.keyframe.offset for known in levels]
            and (each.keyframe.is_reduced or (_downsample(page, each.keyframe) or 1) > 1)
        ]
    return sorted(levels, key=lambda each: -each.size)


def _downsample(finest: TiffPage, level: TiffPage) -> float | None:
    is_given = all("XResolution" in each.tags and each.resolution[0] for each in (finest, level))
    if is_given and finest.resolutionunit == level.resolutionunit:
        return finest.resolution[0] / level.resolution[0]
    return None


def _other_axes(series: TiffPageSeries) -> dict[str, int]:
    sizes = zip(series.axes, series.shape, strict=True)
    return {axis: size for axis, size in sizes if axis not in "YX" and size > 1}


def _is_lazy(series: TiffPageSeries) -> bool:
    page = series.keyframe
    return len(_levels(series)) > 1 or (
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
    if "LAB" in space or (space == "YCBCR" and "JP" not in compression):
        raise InputError(f"{path.name} stores {space} colours. Save it as RGB.")


def _colouring(page: TiffPage, channels: list[str]) -> Callable[[NDArray[Any]], RGB]:
    """Ready the page for decoding, and give what turns its decoded values into RGB."""
    is_ycbcr = decodes_as_ycbcr(page)
    correct_colour_tags(page)
    if is_ycbcr:
        return ycbcr_as_rgb
    names = [_CHANNEL_NAMES.get(each.strip().casefold(), "") for each in channels]
    if page.samplesperpixel == 1 and sorted(names) == sorted("RGB"):
        return lambda values: as_rgb(values[..., [names.index(each) for each in "RGB"]])
    return partial(_colours, page=page)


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


def _lazy_levels(path: Path, number: int | None) -> list[Level]:
    tiff = TiffFile(path)
    tiff.filehandle.set_lock(True)
    scene = chosen_scene(tiff, number)
    finest, *coarser = _levels(scene.series)
    stored = [
        StoredLevel(
            (page.imagelength, page.imagewidth),
            (page.tilelength, page.tilewidth),
            _downsample(finest.keyframe, page),
        )
        for page in (each.keyframe for each in coarser)
    ]
    levels = [(finest, scene.shape)]
    levels += [(coarser[index], shape) for index, shape in placed(scene.shape, stored)]
    smallest, brightest = levels[-1][0], None
    if smallest.dtype != np.uint8:
        # One bit depth serves every tile, or a dark tile would be taken for a shallower one.
        check_pixel_count(smallest.keyframe.imagelength, smallest.keyframe.imagewidth)
        brightest = float(smallest.asarray().max())

    def read(pages: list[Any], colours: Callable[[NDArray[Any]], RGB], *box: int) -> RGB:
        # Glass, in the values that are decoded.
        glass = (255, 128, 128) if colours is ycbcr_as_rgb and not pages[1:] else (255,)
        return colours(np.dstack([_values_in(page, brightest, glass, *box) for page in pages]))

    weakref.finalize(read, tiff.close)
    return [
        Level(path, shape, partial(read, list(each), _colouring(each.keyframe, scene.channels)))
        for each, shape in levels
    ]


def _values_in(page: Any, brightest: float | None, glass: tuple[int, ...], *box: int) -> RGB:
    """Decode only the tiles or strips that a box touches. Those that were not stored are glass."""
    key, (top, left, height, width) = page.keyframe, box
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
    values = np.full((height, width, planes * samples), glass, np.uint8)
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
