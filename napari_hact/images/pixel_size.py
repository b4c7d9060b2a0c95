"""Finding the pixel size in a file's metadata."""

import re

import tifffile
from PIL import Image

from napari_hact.images.limits import MAX_MPP, MIN_MPP
from napari_hact.images.picture import PixelSize

_INCH = 25_400.0
_MICROMETRES_IN = {
    **dict.fromkeys(["µm", "μm", "um", "micron", "microns", "\\u00b5m", "micrometer"], 1.0),
    **{"nm": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6},
    "inch": _INCH,
}


def tiff_pixel_size(tiff: tifffile.TiffFile, series: int) -> PixelSize | None:
    page = tiff.series[series].keyframe
    if tiff.ome_metadata and (size := _ome_pixel_size(tiff.ome_metadata, series)):
        return size
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d+[.,]?\d*)", page.description):
        mpp = float(aperio[1].replace(",", "."))
        return mpp, mpp
    if "XResolution" not in page.tags:
        return None
    unit = (tiff.imagej_metadata or {}).get("unit") or tifffile.RESUNIT(page.resolutionunit).name
    across, down = page.resolution
    return _from_resolution(down, across, _MICROMETRES_IN.get(unit.lower(), 0.0))


def pillow_pixel_size(image: Image.Image) -> PixelSize | None:
    across, down = image.info.get("dpi", (0, 0))
    return _from_resolution(float(down), float(across), _INCH)


def _ome_pixel_size(xml: str, series: int) -> PixelSize | None:
    images = tifffile.xml2dict(xml)["OME"]["Image"]
    pixels = (images[series] if isinstance(images, list) else images)["Pixels"]
    down, across = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _MICROMETRES_IN.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0)
        for axis in "YX"
    )
    # Converters turn a print resolution into a physical size of 85 µm or more.
    return (down, across) if 0 < min(down, across) <= max(down, across) < 40 else None


def _from_resolution(down: float, across: float, unit_um: float) -> PixelSize | None:
    """Believe a resolution only if it is a microscope's: 72, 96 and 300 dpi are for printers."""
    if down > 0 and across > 0:
        size = unit_um / down, unit_um / across
        if MIN_MPP <= min(size) <= max(size) <= MAX_MPP:
            return size
    return None
