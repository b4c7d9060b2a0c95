"""Telling a TIFF's scenes from their pyramid levels, thumbnails and pictures of the label."""

import re
from math import prod
from typing import Any, NamedTuple

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries, xml2dict

from napari_hact.images.grids import Shape
from napari_hact.images.limits import MAX_MPP
from napari_hact.images.metadata import flatten, has_false_depth, tiff_pixel_size
from napari_hact.images.picture import PixelSize
from napari_hact.runtime.errors import InputError

_ASSOCIATED = re.compile(r"(?i)(^|[\W_])(label|macro|thumbnail|overview|preview)( ?image)?\W*$")
_DEFAULT_NAME = re.compile(r"(?i)(image|scene|series|baseline)\W*\d*")


class Scene(NamedTuple):
    series: TiffPageSeries
    name: str
    pixel_size: PixelSize | None
    channels: list[str]
    """Their names in the OME metadata."""

    @property
    def shape(self) -> Shape:
        return self.series.keyframe.imagelength, self.series.keyframe.imagewidth


def all_series(tiff: TiffFile) -> list[TiffPageSeries]:
    if tiff.pages and has_false_depth(tiff.pages.first):
        pages = [page for page in tiff.pages if isinstance(page, TiffPage)]
        for page in pages:
            flatten(page)
        return [TiffPageSeries([page]) for page in pages]
    if not tiff.series:
        raise InputError(f"{tiff.filename} holds no image. It may be cut off.")
    return list(tiff.series)


def scenes_in(tiff: TiffFile) -> list[Scene]:
    """At least one, in the file's order."""
    every = all_series(tiff)
    images = _listed(xml2dict(tiff.ome_metadata)["OME"]["Image"]) if tiff.ome_metadata else []
    found = [
        _scene(series, image)
        for series, image in zip(every, [*images, *[{}] * len(every)], strict=False)
    ]
    # Each file of a multi-file OME-TIFF describes the others too.
    found = [each for each in found if each.series.keyframe.parent is tiff] or found
    found = [each for each in found if not _ASSOCIATED.search(each.name)] or found
    # A grey image beside one in colour is its mask.
    found = [each for each in found if each.series.size >= 3 * prod(each.shape)] or found
    largest = max(found, key=lambda each: prod(each.shape))
    return [
        each
        for each in found
        if each is largest or not any(_only_shows(each, other) for other in found)
    ]


def chosen_scene(tiff: TiffFile, number: int | None) -> Scene:
    scenes = scenes_in(tiff)
    return scenes[scene_index(tiff.filename, scene_titles(scenes), number)]


def scene_titles(scenes: list[Scene]) -> list[str]:
    return [
        f"Scene {number} {'' if _DEFAULT_NAME.fullmatch(each.name) else each.name}".strip()
        for number, each in enumerate(scenes, start=1)
    ]


def scene_index(file: str, titles: list[str], number: int | None) -> int:
    """Scenes count from 1, and none is taken for the user."""
    if number is None and len(titles) > 1:
        raise InputError(
            f"{file} holds {len(titles):,} scenes: {', '.join(titles[:10])}. Choose one with "
            "--scene (in Python, scene=), or save each as a file of its own."
        )
    if number not in (None, *range(1, len(titles) + 1)):
        raise InputError(f"{file} has no scene {number!r}. It holds {len(titles):,}, from 1.")
    return int(number or 1) - 1


def _scene(series: TiffPageSeries, image: dict[str, Any]) -> Scene:
    pixels = image.get("Pixels", {})
    channels = [str(each.get("Name", "")) for each in _listed(pixels.get("Channel", []))]
    return Scene(series, series.name, tiff_pixel_size(series.keyframe, pixels), channels)


def _only_shows(small: Scene, large: Scene) -> bool:
    """Whether one is a smaller copy of the other, or a photograph of its slide."""
    if prod(small.shape) >= prod(large.shape):
        return False
    if small.series.keyframe.is_reduced:
        return True
    if large.pixel_size and not (small.pixel_size and max(small.pixel_size) <= MAX_MPP):
        return True
    down, across = np.divide(large.shape, np.maximum(small.shape, 1))
    if down < 1.9 or abs(down / across - 1) > 0.02:
        return False
    if small.pixel_size and large.pixel_size and small.series.kind == "ome":
        return bool(np.allclose(np.divide(small.pixel_size, large.pixel_size), down, rtol=0.02))
    return small.series.kind != "ome"


def _listed(elements: Any) -> list[dict[str, Any]]:
    return [each or {} for each in (elements if isinstance(elements, list) else [elements])]
