"""What a file's metadata says of its pixel size and colours, and when not to believe it."""

import io
import re
from math import prod
from typing import Any

import tifffile
from PIL import Image, JpegImagePlugin
from PIL.ExifTags import Base
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffPage

from napari_hact.images.limits import MAX_MPP, MIN_MPP
from napari_hact.images.picture import PixelSize

_MICROMETRES_IN = {
    **dict.fromkeys(["µm", "μm", "um", "micron", "microns", "\\u00b5m", "micrometer"], 1.0),
    **{"nm": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6},
    "inch": 25_400.0,
}
# Converters confuse millimetres and centimetres, which makes 0.25 µm 2.5, and 0.5 µm 0.05.
_TAGGED_MPP = 0.06, 2.1
# JFIF has 16 bits for dots per inch. They overflow at 40x, and then pass for any size but 20x's.
_JFIF_MPP = 0.415, 0.508
_JFIF_INCHES = 1
_JPEG = COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY
_JPEG_2000 = 33003, 33004, 33005, 34712
# A JPEG 2000 codestream starts with its SIZ marker, and COD follows.
_SIZ, _CHROMA_STEP_IN_SIZ = b"\xff\x4f\xff\x51", 46
_COD, _TRANSFORM_IN_COD = b"\xff\x52", 8
_SYCC_BOX = b"colr\x01\0\0\0\0\0\x12"
_HEADER_BYTES = 2**16


def tiff_pixel_size(page: tifffile.TiffPage, ome_pixels: dict[str, Any]) -> PixelSize | None:
    if size := _ome_pixel_size(ome_pixels):
        return size
    # tifffile leaves a description as bytes if it is in no encoding that it knows.
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d+[.,]?\d*)", str(page.tags.valueof(270))):
        mpp = float(aperio[1].replace(",", "."))
        return mpp, mpp
    if "XResolution" not in page.tags:
        return None
    across, down = page.resolution
    if unit := (page.parent.imagej_metadata or {}).get("unit"):
        return _from_resolution(down, across, unit, (MIN_MPP, MAX_MPP))
    return _from_resolution(down, across, tifffile.RESUNIT(page.resolutionunit).name, _TAGGED_MPP)


def pillow_pixel_size(image: Image.Image) -> PixelSize | None:
    dpi, believed = image.info.get("dpi", (0, 0)), _TAGGED_MPP
    if image.info.get("jfif_unit") == _JFIF_INCHES:
        exif = image.getexif()
        full = [float(exif.get(tag, 0)) for tag in (Base.XResolution, Base.YResolution)]
        if all(abs(a % 2**16 - b) <= 1 for a, b in zip(full, dpi, strict=True)):
            dpi = full
        else:
            believed = _JFIF_MPP
    return _from_resolution(float(dpi[1]), float(dpi[0]), "inch", believed)


def _ome_pixel_size(pixels: dict[str, Any]) -> PixelSize | None:
    down, across = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _MICROMETRES_IN.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0)
        for axis in "YX"
    )
    # Converters turn a print resolution into a physical size of 85 µm or more.
    return (down, across) if 0 < min(down, across) <= max(down, across) < 40 else None


def _from_resolution(
    down: float, across: float, unit: str, believed: tuple[float, float]
) -> PixelSize | None:
    """Believe a resolution only if it is a microscope's: 72, 96 and 300 dpi are for printers."""
    if down > 0 and across > 0:
        unit_um = _MICROMETRES_IN.get(unit.lower(), 0.0)
        size = unit_um / down, unit_um / across
        if believed[0] <= min(size) <= max(size) <= believed[1]:
            return size
    return None


def jpeg_colour_space(page: TiffPage) -> PHOTOMETRIC:
    """What the JPEG stream says of itself. If it says nothing, the tag holds."""
    tagged = PHOTOMETRIC(page.photometric)
    if page.compression not in _JPEG or page.shaped[-1] != 3 or page.jpegheader:
        return tagged
    try:
        stream = JpegImagePlugin.JpegImageFile(io.BytesIO(_first_segment(page, _HEADER_BYTES)))
    except (SyntaxError, OSError):  # A damaged tile is reported when it is read.
        return tagged
    transform = stream.info.get("adobe_transform")
    if transform == 0 or bytes(each[0] for each in stream.layer) == b"RGB":
        return PHOTOMETRIC.RGB
    is_subsampled = len({each[1:3] for each in stream.layer}) > 1
    return PHOTOMETRIC.YCBCR if transform or is_subsampled or "jfif" in stream.info else tagged


def decodes_as_ycbcr(page: TiffPage) -> bool:
    """The JPEG 2000 decoder gives RGB only if the chroma is subsampled or the stream asks."""
    if page.compression not in _JPEG_2000 or page.samplesperpixel != 3:
        return False
    box, found, stream = _first_segment(page, _HEADER_BYTES).partition(_SIZ)
    if not found or _SYCC_BOX in box or stream[_CHROMA_STEP_IN_SIZ - len(_SIZ)] > 1:
        return False
    is_transformed = stream[stream.find(_COD, _CHROMA_STEP_IN_SIZ) + _TRANSFORM_IN_COD]
    return page.compression == COMPRESSION.APERIO_JP2000_YCBC or (
        page.photometric == PHOTOMETRIC.YCBCR and not is_transformed
    )


def correct_colour_tags(page: TiffPage) -> None:
    page.photometric = jpeg_colour_space(page)
    if page.compression in _JPEG_2000 and page.photometric == PHOTOMETRIC.YCBCR:
        # tifffile would refuse the subsampling, which the decoder undoes.
        page.photometric, page.subsampling = PHOTOMETRIC.RGB, None


def has_false_depth(page: TiffPage) -> bool:
    """Some scanners put the number of pyramid levels in ImageDepth and TileDepth."""
    if page.imagedepth == 1:
        return page.tags.valueof("ImageDepth", 1) != 1  # It has been flattened already.
    if page.tiledepth == 1:
        return len(page.dataoffsets) * page.imagedepth == prod(page.chunked)
    if page.compression in TIFF.IMAGE_COMPRESSIONS:
        return True
    tile = TIFF.DECOMPRESSORS[page.compression](_first_segment(page))
    return len(tile) * page.tiledepth * 8 == prod(page.chunks) * page.bitspersample


def flatten(page: TiffPage) -> None:
    page.shape = tuple(n for n, axis in zip(page.shape, page.axes, strict=True) if axis != "Z")
    page.shaped = (page.shaped[0], 1, *page.shaped[2:])
    page.axes, page.imagedepth, page.tiledepth = page.axes.replace("Z", ""), 1, 1
    # tifffile keeps what it has worked out from the depth.
    for derived in ("chunks", "chunked", "size", "nbytes", "ndim", "dims", "is_contiguous"):
        vars(page).pop(derived, None)


def _first_segment(page: TiffPage, most: int = 2**30) -> bytes:
    segments = zip(page.dataoffsets, page.databytecounts, strict=False)
    offset, count = next((each for each in segments if all(each)), (0, 0))
    page.parent.filehandle.seek(offset)
    return page.parent.filehandle.read(min(count, most))
