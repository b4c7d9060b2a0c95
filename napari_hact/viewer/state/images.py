"""Reading an image layer's pixels and pixel size, in a form that a worker thread can use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.viewer import ViewerModel
from numpy.typing import NDArray
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from napari_hact.images.outlines import Plane, plane_at
from napari_hact.images.picture import Extent, Picture, PixelSize
from napari_hact.images.reading import (
    is_plain_colour,
    read_picture,
    read_pixel_size,
    read_scene_titles,
    read_stack_axes,
)
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError, MissingPixelSizeError
from napari_hact.viewer.state.placement import grid_to_image, to_world
from napari_hact.viewer.state.reader import (
    NOTE,
    PICTURE,
    PIXEL_SIZE_FROM_FILE,
    PIXEL_SIZE_ORIGIN,
    SOURCE,
)

TYPED_MPP = "napari-hact µm per pixel"
NO_IMAGE = "Open an H&E image first."


def picture_of(viewer: ViewerModel, image: Image | None) -> Picture:
    if image is None:
        raise InputError(NO_IMAGE)
    levels = _planes(viewer, image)
    picture: Picture | None = image.metadata.get(PICTURE)
    if picture and picture.pixels is levels[0]:
        return picture
    path = _misread_file(image)
    return read_picture(path, scene=1) if path else Picture(levels[0], coarser=tuple(levels[1:]))


def extent_of(viewer: ViewerModel, image: Image | None, outline: BaseGeometry | None) -> Extent:
    picture, (pixel_size, _) = picture_of(viewer, image), pixel_size_of(image)
    if pixel_size is None:
        raise MissingPixelSizeError(
            "This image does not give its pixel size. Choose 20x or 40x, or type it in."
        )
    return picture.extent(pixel_size, outline)


def labels_snapshot(
    viewer: ViewerModel, layer: Labels, image: Image
) -> Callable[[Region], NDArray[Any]]:
    """Copy a Labels layer, and return a function that resamples the copy onto a region."""
    labels = np.array(_planes(viewer, layer)[0])
    from_image = np.linalg.inv(to_world(layer)) @ to_world(image)

    def resampled(region: Region) -> NDArray[Any]:
        shape = region.pixels.shape[:2]
        matrix = from_image @ grid_to_image(region, shape)
        return ndimage.affine_transform(
            labels, matrix, output_shape=shape, order=0, mode="grid-constant"
        )

    return resampled


def path_of(image: Image) -> str | None:
    return image.metadata.get(SOURCE) or image.source.path


def pixel_size_of(image: Image) -> tuple[PixelSize | None, str]:
    """Return the pixel size and where it comes from. A scale without a unit is not one."""
    if typed := image.metadata.get(TYPED_MPP):
        return (typed, typed), "set by you"
    if PIXEL_SIZE_FROM_FILE not in image.metadata and (path := _file_of(image)):
        try:
            image.metadata[PIXEL_SIZE_FROM_FILE] = read_pixel_size(path, scene=1)
            if (count := len(read_scene_titles(path))) > 1:
                image.metadata[NOTE] = (
                    f"This is one of the file's {count:,} scenes. Open… gives all of them."
                )
        except InputError:  # A format that only napari reads.
            image.metadata[PIXEL_SIZE_FROM_FILE] = None
    from_file = image.metadata.get(PIXEL_SIZE_FROM_FILE)
    from_layer = layer_pixel_size(image)
    if from_layer and not (from_file and np.allclose(from_layer, from_file)):
        return from_layer, "from layer"
    return from_file, image.metadata.get(PIXEL_SIZE_ORIGIN, "from file")


def layer_pixel_size(image: Image) -> PixelSize | None:
    units = image.units[-2:]
    if not all(unit.is_compatible_with("µm") for unit in units) or _is_unsized(image):
        return None
    steps = np.linalg.norm(to_world(image)[:2, :2], axis=0)
    # Moving a layer changes the last digits, which must not look like another pixel size.
    down, across = (
        round(float((s * u).to("µm").magnitude), 7) for s, u in zip(steps, units, strict=True)
    )
    return down, across


def set_typed_mpp(image: Image, mpp: float | None) -> None:
    """Store the user's pixel size. A layer that we opened is also rescaled, for the scale bar."""
    image.metadata[TYPED_MPP] = mpp
    if PICTURE in image.metadata:
        size = _own_size(image)
        image.scale, image.units = size or (1, 1), ("µm" if size else "pixel",) * 2


def share_units(images: Sequence[Image], *, in_um: bool) -> None:
    """Give the layers that we opened one unit, as napari warns of mixed ones, even if hidden."""
    for image in images:
        is_ours = SOURCE in image.metadata and np.allclose(image.scale, _own_size(image) or 1)
        if is_ours and image.units[-1].is_compatible_with("µm") != in_um:
            image.units = ("µm" if in_um else "pixel",) * 2


def plane_of(viewer: ViewerModel, image: Image | None) -> Plane | None:
    """Return the plane that is displayed, if the image is a stack."""
    if image is None or image.ndim == 2:
        return None
    place, path, axes = _plane_index(viewer, image), _file_of(image), ""
    with suppress(InputError):  # A format that only napari reads.
        axes = read_stack_axes(path) if path else ""
    return plane_at(place, axes if len(axes) == len(place) else image.axis_labels[:-2])


def _own_size(image: Image) -> PixelSize | None:
    typed = image.metadata.get(TYPED_MPP)
    return (typed, typed) if typed else image.metadata.get(PIXEL_SIZE_FROM_FILE)


def _is_unsized(image: Image) -> bool:
    """Say whether we opened it without a pixel size. Any unit then comes from `share_units`."""
    return SOURCE in image.metadata and not _own_size(image) and np.allclose(image.scale, 1)


def _plane_index(viewer: ViewerModel, layer: Layer) -> list[int]:
    place = np.round(layer.world_to_data(viewer.dims.point)[:-2]).astype(int)
    return place.clip(0, np.subtract(layer.level_shapes[0][: len(place)], 1)).tolist()


def _planes(viewer: ViewerModel, layer: Layer) -> list[Any]:
    """Return the displayed plane at each pyramid level. Lazy data stays unread."""
    levels = list(layer.data) if layer.multiscale else [layer.data]
    if layer.ndim == 2:
        return levels
    place = _plane_index(viewer, layer)
    leading = levels[0].shape[: len(place)]
    return [each[tuple(place)] for each in levels if each.shape[: len(place)] == leading]


def _file_of(image: Image) -> Path | None:
    """Return the layer's file, if napari's built-in reader opened it."""
    path, reader = image.source.path, image.source.reader_plugin
    return Path(path) if path and reader in ("napari", None) and Path(path).is_file() else None


def _misread_file(image: Image) -> Path | None:
    """Return the file if napari misreads it: CMYK as RGBA, or a planar or palette file as grey."""
    path = _file_of(image)
    try:
        return path if path and not is_plain_colour(path) else None
    except InputError:  # A format that only napari reads.
        return None
