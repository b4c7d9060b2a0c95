"""A scan's maps in colour. They lie within the tissue, and span the scan's box."""

from collections.abc import Callable

import numpy as np
from PIL import ImageColor

from napari_hact.analysis.measurements import SUSPECTED
from napari_hact.images.grids import resize_nearest
from napari_hact.review.colouring import (
    LESION_LINE,
    NOT_JUDGED,
    RGBA,
    class_key,
    colour_of,
    heat_colours,
)
from napari_hact.review.scan import GLANCED, Scan, Window
from napari_hact.review.slide_map import SlideMap

LESION, SUSPICION, CLASS = "Lesion", "Suspicion", "Class"
# H&E is reddish itself, so from afar the region's red wash would be lost in it.
LESION_WASH, LESION_OUTLINE = "#ffd500", LESION_LINE
_GLANCED = "#ffffff"
_FAINTEST = SUSPECTED / 2

type _Colour = tuple[int, ...]


def map_names(slide: SlideMap) -> list[str]:
    """Of the maps that this scan has, the most telling first."""
    return [LESION] * (slide.lesion is not None) + [SUSPICION] * bool(slide.scan.weights) + [CLASS]


def map_colours(slide: SlideMap, name: str) -> RGBA:
    return {LESION: _lesion_map, SUSPICION: _suspicion_map, CLASS: _class_map}[name](slide)


def map_key(scan: Scan, name: str) -> dict[str, str]:
    """The colour of each thing that a map shows, apart from the suspicion's ramp."""
    if name == CLASS:
        used = {_class_colour(scan, each) for each in scan.windows if not each.is_bare}
        key = class_key(scan.model) | {GLANCED: _GLANCED}
        return {title: colour for title, colour in key.items() if colour in used}
    key = {"Suspected lesion": LESION_WASH} if name == LESION else {}
    is_dark = any(_is_dark(each, name) for each in scan.windows)
    return key | ({"Not judged": NOT_JUDGED} if is_dark else {})


def _lesion_map(slide: SlideMap) -> RGBA:
    assert slide.lesion is not None
    pixels = _by_window(slide, lambda each: _rgba(NOT_JUDGED, 130 * _is_dark(each, LESION)))
    opacity = np.interp(slide.lesion, (_FAINTEST, 1), (0, 255))
    washed = (pixels[..., 3] == 0) | (slide.lesion >= SUSPECTED)
    pixels[washed] = _rgba(LESION_WASH)
    pixels[washed, 3] = opacity[washed]
    return pixels


def _suspicion_map(slide: SlideMap) -> RGBA:
    ramp = heat_colours(np.arange(256, dtype=np.uint8)).tolist()

    def colour(window: Window) -> _Colour:
        heat = round(255 * min(slide.scan.suspicion(window) or 0, 1))
        return _rgba(NOT_JUDGED) if _is_dark(window, SUSPICION) else ramp[heat]

    return _by_window(slide, colour)


def _class_map(slide: SlideMap) -> RGBA:
    def colour(window: Window) -> _Colour:
        leans = window.status == "uncertain" and len(window.among) == 1
        return _rgba(_class_colour(slide.scan, window), 150 if leans else 255)

    return _by_window(slide, colour)


def _class_colour(scan: Scan, window: Window) -> str:
    return _GLANCED if window.is_glanced else colour_of(window, scan.model)


def _is_dark(window: Window, name: str) -> bool:
    """Where a map has nothing to say, clear tissue would look harmless."""
    is_blank = window.is_glanced if name == SUSPICION else not window.is_bare
    return window.is_unjudged or (is_blank and not window.lesion)


def _by_window(slide: SlideMap, colour: Callable[[Window], _Colour]) -> RGBA:
    pixels = np.zeros((*slide.scan.grid, 4), np.uint8)
    for window in slide.scan.windows:
        if not window.is_bare:
            pixels[window.place] = colour(window)
    pixels = resize_nearest(pixels, (slide.tissue.shape[0], slide.tissue.shape[1]))
    pixels[..., 3] *= slide.tissue
    return pixels


def _rgba(colour: str, opacity: int = 255) -> _Colour:
    return *ImageColor.getrgb(colour), opacity
