"""Where the tissue is, and whether it is H&E."""

import cv2
import numpy as np

from napari_hact.entities.ink import find_ink
from napari_hact.entities.stain import sample_pixels
from napari_hact.images.grids import RGB, Floats, Mask, Shape, resize, resize_nearest
from napari_hact.images.picture import Extent
from napari_hact.images.region import Region
from napari_hact.runtime.errors import RefusedError

MIN_TISSUE_MM2 = 0.005

_MPP = 2.0
_ROUGH_MPP = 8.0
_ROUGH_SIDE = 6000
_TEXTURE_REACH = 3
_SPECK_UM2 = 500
# Fat cells and lumens up to twice this wide are part of the tissue.
_GAP_UM = 60
_INK_BLUR_UM = 60
_BLACK = 24
_COLOUR_SAMPLE = 20_000
_SURROUNDINGS = 15, 15
_DARK = "This is not H&E: its background is dark, as in fluorescence."

# Hues are angles of optical density: haematoxylin is near 37°, eosin 90°, blood 150°, DAB 175°.
_H_AND_E_HUES = (28, 165)
_EOSIN_HUES = (55, 155)
# Over a blue counterstain, DAB starts at lower hues.
_DAB_HUES = (140, 240)
# Against their surroundings, nuclei are bluer than against glass.
_CONTRAST_HUES = (5, 165)
_NUCLEUS_HUES = (5, 100)


class InkedError(RefusedError):
    """Ink leaves too little to see, which says nothing of the stain."""


def find_tissue(region: Region) -> Mask:
    """Mark the tissue within the outline, or raise `RefusedError` if the image is not H&E."""
    image = region.at(_MPP)
    inside = region.inside(image.shape)
    if not inside.any():
        return inside
    pixels = sample_pixels(image, inside)
    dark = pixels.max(axis=1) < 40
    mostly_dark = bool(dark.mean() > 0.4)
    # Within a field stop some light is nearly white. A fluorescent dye's is one colour.
    whiteness = pixels[~dark].min(axis=1) if mostly_dark else None
    if whiteness is not None and (dark.all() or np.percentile(whiteness, 99) < 100):
        raise RefusedError(_DARK)
    ink = find_ink(image, _MPP)
    tissue = tissue_mask(image, ink) & inside
    if tissue.any():
        _check_colours(image, tissue, mostly_dark)
    if _mm2(tissue) < MIN_TISSUE_MM2 <= _mm2(ink & inside):
        if whiteness is not None and np.median(whiteness) < 100:
            raise RefusedError(_DARK)
        raise InkedError(
            "No H&E tissue shows here. It is covered by ink or a dark border, or is a photograph."
        )
    return tissue


def unchecked_tissue(region: Region) -> Mask:
    """For a part of what is known to be H&E."""
    image = region.at(_MPP)
    return tissue_mask(image, find_ink(image, _MPP)) & region.inside(image.shape)


def without_ink(region: Region, mpp: float) -> RGB:
    """The pixels at `mpp`, with ink and dark borders made white."""
    pixels, ink = region.at(mpp), find_ink(region.at(_MPP), _MPP)
    if not ink.any():
        return pixels
    return np.where(resize_nearest(ink, (pixels.shape[0], pixels.shape[1]))[..., None], 255, pixels)


def rough_tissue(extent: Extent, grid: Shape) -> Floats:
    """The share of each cell of a grid that may be tissue, from a glance at any size of extent."""
    glance = extent.glance(max(_ROUGH_MPP, max(extent.size_um) / _ROUGH_SIDE))
    # From afar texture is fainter, and what is missed here is never looked at.
    tissue = tissue_mask(glance.pixels, gain=2) & glance.inside(glance.pixels.shape)
    return resize(tissue.astype(np.float32), grid)


def require_area(area_mm2: float) -> None:
    if area_mm2 == 0:
        raise RefusedError("There is no tissue here, only glass or an even background.")
    if area_mm2 < MIN_TISSUE_MM2:
        shown = int(area_mm2 * 1e4) / 1e4  # Rounding up could make it look like enough.
        raise RefusedError(
            f"This is only {shown:.4f} mm². At least {MIN_TISSUE_MM2} mm² of tissue is needed."
        )


def tissue_mask(image: RGB, ink: Mask | None = None, gain: int = 1) -> Mask:
    """Mark what has texture or a strong colour. Brightness alone cannot tell glass from tissue."""
    window = np.ones((2 * _TEXTURE_REACH + 1,) * 2, np.uint8)
    red, green, blue = cv2.split(cv2.blur(image, (2, 2)))
    brightest = np.maximum(np.maximum(red, green), blue)
    # Scanners fill what they skipped with black.
    lit = cv2.erode(brightest, window) > _BLACK
    palest = cv2.dilate(green, window)
    noise = (3 + palest // 50) // gain
    textured = lit & (palest - cv2.erode(green, window) > noise)
    if not textured.any():
        return textured
    seeds = textured | (lit & (brightest - green > 50))
    if ink is not None and ink.any():
        # The blurred edge of a mark is a slope, whereas tissue has both peaks and dips.
        closed, opened = (
            cv2.morphologyEx(green, way, window) for way in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN)
        )
        rough = cv2.dilate(closed - opened, window) > noise
        seeds &= ~ink & (rough | (_distance_to(ink) > _INK_BLUR_UM / _MPP))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(seeds.view(np.uint8))
    seeds &= (stats[:, cv2.CC_STAT_AREA] * _MPP**2 > _SPECK_UM2)[pieces]
    grown = _distance_to(seeds) <= _GAP_UM / _MPP
    tissue = _distance_to(~grown) > _GAP_UM / _MPP + _TEXTURE_REACH - 1
    return tissue if ink is None else tissue & ~ink


def _mm2(mask: Mask) -> float:
    return np.count_nonzero(mask) * _MPP**2 / 1e6


def _distance_to(mask: Mask) -> Floats:
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5), np.float32)


def _check_colours(image: RGB, tissue: Mask, mostly_dark: bool) -> None:
    pixels = sample_pixels(image, tissue, _COLOUR_SAMPLE)
    light = pixels[pixels.max(axis=1) > _BLACK] + 1.0
    if len(light) == 0 or np.ptp(light, axis=1).max() < 3:
        raise RefusedError("This is not H&E in colour: the image is grey.")
    if _has_h_and_e_colours(light) or _has_h_and_e_contrast(image, tissue):
        return
    if mostly_dark:
        raise RefusedError(_DARK)
    raise RefusedError(
        "This is not H&E: its colours are not the pink and purple of that stain. "
        "It may be an immunostain, another stain or a photograph."
    )


def _has_h_and_e_colours(light: Floats) -> bool:
    palest = np.percentile(light, 99.5, axis=0)
    # The palest pixels are either tinted glass or pale tissue, so both readings get their chance.
    whites = palest.clip(min=0.8 * palest.max()), np.full(3, palest.max())
    h_and_e, eosin, dab = np.transpose([_stain_shares(light, white) for white in whites])
    return bool(h_and_e.max() > 0.65 and not (dab.min() > 0.02 and eosin.max() < 0.15))


def _stain_shares(light: Floats, white: Floats) -> tuple[float, float, float]:
    """The shares of the well-stained pixels that look like H&E, like eosin and like DAB."""
    density = np.log(white / light).clip(min=0)
    amount = np.linalg.norm(density, axis=1)
    # The cap keeps ink and folds from deciding what counts as well stained.
    stained = amount >= min(0.4 * np.percentile(amount, 98), 0.4)
    if _is_drawn(light[stained]):
        return 0, 0, 0
    density = density[stained]
    return (
        _share(density, _H_AND_E_HUES, 0.05),
        _share(density, _EOSIN_HUES, 0.2),
        _share(density, _DAB_HUES, 0.05),
    )


def _has_h_and_e_contrast(image: RGB, tissue: Mask) -> bool:
    """Judge the darkest details against their surroundings, which cancels any cast or fading."""
    light, around = (
        sample_pixels(each, tissue, _COLOUR_SAMPLE) + 8.0  # Or noise would rule near black.
        for each in (image, cv2.blur(image, _SURROUNDINGS))
    )
    density = np.log(around / light)
    amount = density.sum(axis=1)
    dark, darkest = (amount >= least for least in np.percentile(amount, [80, 98]))
    return (
        _share(density[dark], _CONTRAST_HUES, 0.02) > 0.55
        and _share(density[darkest], _NUCLEUS_HUES, 0.02) > 0.3
        and _share(density[darkest], _DAB_HUES, 0.1) < 0.4
        and not _is_drawn(light[dark])
    )


def _is_drawn(light: Floats) -> bool:
    """Flat colour is a drawing."""
    commonest = np.unique(light.astype(int) @ [1, 2**9, 2**18], return_counts=True)[1].max()
    return bool(commonest > 0.2 * len(light))


def _share(density: Floats, hues: tuple[int, int], min_chroma: float) -> float:
    """The share of the optical densities whose colour is within `hues`."""
    red, green, blue = density.T / np.linalg.norm(density, axis=1).clip(min=1e-6)
    across, up = (red - blue) / 2**0.5, (2 * green - red - blue) / 6**0.5
    hue, chroma = np.degrees(np.arctan2(up, across)) % 360, np.hypot(across, up)
    return float(np.mean((hues[0] < hue) & (hue < hues[1]) & (chroma > min_chroma)))
