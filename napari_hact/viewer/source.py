"""Snapshots of what the user chose, for the worker to use while the layers move on."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from napari.layers import Image, Labels, Layer, Shapes
from napari.viewer import ViewerModel
from numpy.typing import NDArray
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from napari_hact.images.grids import Floats
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.reading import is_plain_colour, read_picture, read_pixel_size
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError, MissingPixelSizeError
from napari_hact.viewer.opening import PIXEL_SIZE_FROM_FILE
from napari_hact.viewer.placement import grid_to_image, to_world, transformed

TYPED_MPP = "napari-hact µm per pixel"
_CLOSED_SHAPES = "rectangle", "polygon", "ellipse"


@dataclass(frozen=True, eq=False)
class Source:
    pixels: Any
    """An array, or the path of a file that napari did not open as a colour image."""
    pixel_size: PixelSize
    outline: BaseGeometry | None

    def region(self) -> Region:
        pixels = read_picture(self.pixels).pixels if isinstance(self.pixels, Path) else self.pixels
        return Picture(pixels, self.pixel_size).region(outline=self.outline)


@dataclass(frozen=True, eq=False)
class LabelsSource:
    labels: NDArray[Any]
    from_image: Floats

    def over(self, region: Region) -> NDArray[Any]:
        matrix = self.from_image @ grid_to_image(region, region.shape)
        return ndimage.affine_transform(
            self.labels, matrix, output_shape=region.shape, order=0, mode="grid-constant"
        )


def snapshot(viewer: ViewerModel, image: Image | None) -> Source:
    if image is None:
        raise InputError("Open an H&E image first.")
    pixel_size, _ = pixel_size_of(image)
    if pixel_size is None:
        raise MissingPixelSizeError(
            "This image does not give its pixel size. Choose 20x or 40x, or type it in."
        )
    pixels = _misread_file(image) or _plane(viewer, image)
    return Source(pixels, pixel_size, _outline(viewer, image))


def labels_snapshot(viewer: ViewerModel, layer: Labels | None, image: Image) -> LabelsSource | None:
    if layer is None:
        return None
    from_image = np.linalg.inv(to_world(layer)) @ to_world(image)
    return LabelsSource(np.array(_plane(viewer, layer)), from_image)


def pixel_size_of(image: Image) -> tuple[PixelSize | None, str]:
    """Return the pixel size and where it comes from. A scale without a unit is not one."""
    if typed := image.metadata.get(TYPED_MPP):
        return (typed, typed), "set by you"
    if PIXEL_SIZE_FROM_FILE not in image.metadata and (path := _file_of(image)):
        try:
            image.metadata[PIXEL_SIZE_FROM_FILE] = read_pixel_size(path)
        except InputError:  # A format that only napari reads.
            image.metadata[PIXEL_SIZE_FROM_FILE] = None
    from_file = image.metadata.get(PIXEL_SIZE_FROM_FILE)
    units = image.units[-2:]
    if all(unit.is_compatible_with("µm") for unit in units):
        steps = np.linalg.norm(to_world(image)[:2, :2], axis=0)
        down, across = (
            float((s * u).to("µm").magnitude) for s, u in zip(steps, units, strict=True)
        )
        if not (from_file and np.allclose((down, across), from_file)):
            return (down, across), "from layer"
    return from_file, "from file"


def drawn_shapes(viewer: ViewerModel, image: Image | None) -> tuple[Shapes | None, list[int]]:
    """The selected shapes, or else the last one drawn, of the top visible Shapes layer.

    Layers beneath the image do not count: nobody can see them, and they belong to another image.
    """
    for layer in takewhile(lambda layer: layer is not image, reversed(viewer.layers)):
        if isinstance(layer, Shapes) and layer.visible:
            closed = [i for i, kind in enumerate(layer.shape_type) if kind in _CLOSED_SHAPES]
            if closed:
                return layer, [i for i in closed if i in layer.selected_data] or closed[-1:]
    return None, []


def _outline(viewer: ViewerModel, image: Image) -> BaseGeometry | None:
    layer, chosen = drawn_shapes(viewer, image)
    if layer is None:
        return None
    to_image = np.linalg.inv(to_world(image)) @ to_world(layer)
    polygons = []
    for index in chosen:
        corners = np.asarray(layer.data[index], float)[:, -2:]
        if layer.shape_type[index] == "ellipse":
            angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
            radii = (corners[[1, 3]] - corners[0]) / 2
            corners = (
                corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ radii
            )
        if len(corners) < 3:
            raise InputError("The outline encloses no area.")
        # napari counts from a pixel's centre and outlines from its corner.
        polygons.append(shapely.Polygon((transformed(to_image, corners) + 0.5).round(3)[:, ::-1]))
    return shapely.GeometryCollection(polygons)


def _plane(viewer: ViewerModel, layer: Layer) -> Any:
    """The full-resolution plane on show. Lazy data stays unread."""
    data = layer.data[0] if layer.multiscale else layer.data
    if layer.ndim == 2:
        return data
    place = np.round(layer.world_to_data(viewer.dims.point)[:-2]).astype(int)
    return data[tuple(place.clip(0, np.subtract(data.shape[: len(place)], 1)))]


def _file_of(image: Image) -> Path | None:
    opened_by_napari = image.source.path and image.source.reader_plugin in ("napari", None)
    return (
        Path(image.source.path) if opened_by_napari and Path(image.source.path).is_file() else None
    )


def _misread_file(image: Image) -> Path | None:
    """napari's own reader shows CMYK as RGBA, and planar or palette files as grey."""
    path = _file_of(image)
    try:
        return path if path and not is_plain_colour(path) else None
    except InputError:  # A format that only napari reads.
        return None
