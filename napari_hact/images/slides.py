"""Scanners' own formats, through OpenSlide."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from math import nan
from pathlib import Path

import numpy as np
import openslide
from openslide import OpenSlide
from tifffile import TiffFile

from napari_hact.images.colour import as_rgb
from napari_hact.images.grids import RGB, Shape
from napari_hact.images.limits import MAX_MPP, MIN_MPP, check_tile
from napari_hact.images.metadata import jpeg_colour_space
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.pyramid import Level, StoredLevel, placed
from napari_hact.runtime.errors import InputError

SCANNER_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"),
    ".dcm",
)
_DICOM_SERIES = "dicom.SeriesInstanceUID"
_CACHE_BYTES = 128 * 2**20
_LEVEL_TAGS = "TotalPixelMatrixRows", "TotalPixelMatrixColumns", "SharedFunctionalGroupsSequence"


def is_scanners(path: Path) -> bool:
    """OpenSlide also reads any tiled TIFF, but without its OME metadata or odd colours."""
    vendor = OpenSlide.detect_format(path) if os.path.isfile(path) else None
    if vendor == "aperio":
        # OpenSlide would follow a wrong colour tag. It reports any damage itself.
        with suppress(Exception), TiffFile(path) as tiff:
            return jpeg_colour_space(tiff.pages.first) == tiff.pages.first.photometric
    return vendor not in (None, "generic-tiff")


def scanned_picture(path: Path) -> Picture:
    """Cropped to the scanned area, as in QuPath, so that both count pixels from one corner."""
    slide = _opened(path)
    bounds = {"x": 0, "y": 0} | dict(zip(("width", "height"), slide.dimensions, strict=True))
    left, top, width, height = (
        int(slide.properties.get(f"openslide.bounds-{name}", whole))
        for name, whole in bounds.items()
    )

    steps = slide.level_downsamples

    def read(level: int, y: int, x: int, rows: int, columns: int) -> RGB:
        nonlocal slide
        corner = left + round(x * steps[level]), top + round(y * steps[level])
        try:
            return as_rgb(np.asarray(slide.read_region(corner, level, (columns, rows))))
        except openslide.OpenSlideError:
            # After one error a handle fails every read, even of the tiles that are whole.
            slide = _opened(path)
            raise

    stored, shapes = _stored_levels(slide, path), {0: (height, width)}
    for index, span in placed(stored[0].shape, stored[1:]):
        step = steps[level := index + 1]
        scanned = round(height / step) or 1, round(width / step) or 1
        shapes[level] = scanned if span == stored[level].shape else span
    finest, *coarser = (Level(path, shape, partial(read, level)) for level, shape in shapes.items())
    return Picture(finest, _pixel_size(slide), tuple(coarser), offset=(left, top))


def dicom_series(path: Path) -> str | None:
    """A DICOM slide is several files, of which each opens the whole."""
    if not os.path.isfile(path) or OpenSlide.detect_format(path) != "dicom":
        return None
    try:
        with _opened(path) as slide:
            return slide.properties.get(_DICOM_SERIES)
    except InputError:
        return None


def _opened(path: Path) -> OpenSlide:
    try:
        slide = OpenSlide(path)
        slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        # OpenSlide ends the process if it cannot allocate a tile, as a damaged header can ask.
        for level in range(slide.level_count):
            check_tile(path, *_tile(slide, level))
        return slide
    except openslide.OpenSlideError as error:
        raise InputError(
            f"{path.name} is not a complete slide of a kind that OpenSlide reads: {error}"
        ) from error


def _stored_levels(slide: OpenSlide, path: Path) -> list[StoredLevel]:
    levels = [
        StoredLevel((height, width), _tile(slide, level))
        for level, (width, height) in enumerate(slide.level_dimensions)
    ]
    series = slide.properties.get(_DICOM_SERIES)
    # OpenSlide takes a DICOM level's scale from its shape, padding included.
    if series and any(any(each.in_whole_tiles) for each in levels[1:]):
        spacings = _level_spacings(path.parent, series)
        finest = spacings.get(levels[0].shape)
        for index, each in enumerate(levels):
            if finest and each.shape in spacings:
                levels[index] = each._replace(downsample=spacings[each.shape] / finest)
    return levels


def _tile(slide: OpenSlide, level: int) -> Shape:
    height, width = (
        int(slide.properties.get(f"openslide.level[{level}].tile-{side}", 0))
        for side in ("height", "width")
    )
    return height, width


def _pixel_size(slide: OpenSlide) -> PixelSize | None:
    down, across = (float(slide.properties.get(f"openslide.mpp-{axis}", 0)) for axis in "yx")
    return (down, across) if MIN_MPP <= min(down, across) <= max(down, across) <= MAX_MPP else None


def _level_spacings(folder: Path, series: str) -> dict[Shape, float]:
    """The pixel spacing of the DICOM level of each shape, which OpenSlide does not tell.

    It is NaN where levels share a shape.
    """
    from pydicom import dcmread

    tags = ["SeriesInstanceUID", "ImageType", *_LEVEL_TAGS]
    spacings: dict[Shape, set[float]] = defaultdict(set)
    for path in filter(Path.is_file, folder.iterdir()):
        with suppress(Exception):  # The folder may hold any other file.
            file = dcmread(path, stop_before_pixels=True, specific_tags=tags)
            if file.SeriesInstanceUID == series and "VOLUME" in file.ImageType:
                rows, columns, (groups, *_) = (file[tag].value for tag in _LEVEL_TAGS)
                spacing = float(groups.PixelMeasuresSequence[0].PixelSpacing[0])
                spacings[rows, columns].add(spacing)
    return {shape: found.pop() if len(found) == 1 else nan for shape, found in spacings.items()}
