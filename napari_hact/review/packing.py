"""Arrays as compressed bytes, which is how a review keeps them, in memory and on disk."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BeforeValidator, PlainSerializer, SerializationInfo, ValidationInfo

from napari_hact.images.grids import RGB
from napari_hact.images.limits import check_pixel_count
from napari_hact.runtime.errors import InputError, describe, explaining

type Arrays = dict[str, NDArray[Any]]

MAX_UNPACKED_BYTES = 1_000_000_000
_JPEG_QUALITY = 92


def _by_name(content: bytes, info: SerializationInfo) -> str:
    name = f"arrays/{hashlib.sha256(content).hexdigest()[:24]}.npz"
    assert info.context is not None
    info.context[name] = content
    return name


def _from_name(value: object, info: ValidationInfo) -> object:
    return value if info.context is None else info.context.get(str(value))


Packed = Annotated[bytes, BeforeValidator(_from_name), PlainSerializer(_by_name, when_used="json")]
"""In JSON it is a name. The content is in the `context` of the dump or the validation."""


def pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """An .npz file, compressed more quickly than NumPy's own."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array, allow_pickle=False)
    return content.getvalue()


def unpack(content: Packed) -> Arrays:
    with intact(), np.load(io.BytesIO(content), allow_pickle=False) as archive:
        if sum(each.file_size for each in archive.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"A result is over the limit of {MAX_UNPACKED_BYTES:,} bytes.")
        return dict(archive)


def _damaged(error: Exception) -> InputError:
    return InputError(f"A stored result is damaged ({describe(error)}). Classify the region again.")


intact = partial(explaining, _damaged)
"""Arrays may come from anybody's file, and can be wrong in any way."""


def as_jpeg(pixels: RGB) -> NDArray[np.uint8]:
    return np.frombuffer(imagecodecs.jpeg8_encode(pixels, level=_JPEG_QUALITY), np.uint8)


def from_jpeg(content: NDArray[np.uint8]) -> RGB:
    with intact(), Image.open(io.BytesIO(content.tobytes()), formats=["JPEG"]) as header:
        check_pixel_count(header.height, header.width)
        return imagecodecs.jpeg8_decode(content.tobytes(), outcolorspace="RGB")
