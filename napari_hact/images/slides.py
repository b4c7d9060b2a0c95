"""Scanners' own formats, through OpenSlide."""

from functools import partial
from pathlib import Path

import numpy as np
import openslide
from openslide import OpenSlide

from napari_hact.images.colour import as_rgb
from napari_hact.images.grids import RGB
from napari_hact.images.levels import Level
from napari_hact.images.limits import MAX_MPP, MIN_MPP
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.runtime.errors import InputError

SCANNER_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"),
    ".dcm",
)
_CACHE_BYTES = 128 * 2**20


def is_scanners(path: Path) -> bool:
    """OpenSlide also reads any tiled TIFF, but without its OME metadata or odd colours."""
    return OpenSlide.detect_format(path) not in (None, "generic-tiff")


def scanned_picture(path: Path) -> Picture:
    """Cropped to the scanned area, as in QuPath, so that both count pixels from one corner."""
    slide = _opened(path)
    slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
    bounds = {"x": 0, "y": 0} | dict(zip(("width", "height"), slide.dimensions, strict=True))
    left, top, width, height = (
        int(slide.properties.get(f"openslide.bounds-{name}", whole))
        for name, whole in bounds.items()
    )

    def read(level: int, y: int, x: int, rows: int, columns: int) -> RGB:
        step = slide.level_downsamples[level]
        corner = left + round(x * step), top + round(y * step)
        return as_rgb(np.asarray(slide.read_region(corner, level, (columns, rows))))

    finest, *coarser = (
        Level(path, (round(height / step) or 1, round(width / step) or 1), partial(read, level))
        for level, step in enumerate(slide.level_downsamples)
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
        return OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise InputError(
            f"{path.name} is not a complete slide of a kind that OpenSlide reads: {error}"
        ) from error


def _pixel_size(slide: OpenSlide) -> PixelSize | None:
    down, across = (float(slide.properties.get(f"openslide.mpp-{axis}", 0)) for axis in "yx")
    return (down, across) if MIN_MPP <= min(down, across) <= max(down, across) <= MAX_MPP else None
