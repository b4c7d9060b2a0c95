"""Scanners' own formats, through OpenSlide."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import openslide
from openslide import OpenSlide

from napari_hact.images.colour import as_rgb
from napari_hact.images.grids import RGB
from napari_hact.images.levels import Level
from napari_hact.images.limits import MAX_MPP, MIN_MPP, check_tile
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.runtime.errors import InputError

SCANNER_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"),
    ".dcm",
)
_CACHE_BYTES = 128 * 2**20


def is_scanners(path: Path) -> bool:
    """OpenSlide also reads any tiled TIFF, but without its OME metadata or odd colours."""
    return os.path.isfile(path) and OpenSlide.detect_format(path) not in (None, "generic-tiff")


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

    finest, *coarser = (
        Level(path, (round(height / step) or 1, round(width / step) or 1), partial(read, level))
        for level, step in enumerate(steps)
    )
    return Picture(finest, _pixel_size(slide), tuple(coarser), offset=(left, top))


def dicom_series(path: Path) -> str | None:
    """A DICOM slide is several files, of which each opens the whole."""
    try:
        with _opened(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    except InputError:
        return None


def _opened(path: Path) -> OpenSlide:
    try:
        slide = OpenSlide(path)
        slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        # OpenSlide ends the process if it cannot allocate a tile, as a damaged header can ask.
        for level in range(slide.level_count):
            sides = (f"openslide.level[{level}].tile-{side}" for side in ("height", "width"))
            check_tile(path, *(int(slide.properties.get(side, 0)) for side in sides))
        return slide
    except openslide.OpenSlideError as error:
        raise InputError(
            f"{path.name} is not a complete slide of a kind that OpenSlide reads: {error}"
        ) from error


def _pixel_size(slide: OpenSlide) -> PixelSize | None:
    down, across = (float(slide.properties.get(f"openslide.mpp-{axis}", 0)) for axis in "yx")
    return (down, across) if MIN_MPP <= min(down, across) <= max(down, across) <= MAX_MPP else None
