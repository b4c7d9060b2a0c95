"""Stain normalisation after Macenko et al. (2009) and Vahadane et al. (2016)."""

from typing import Literal

import cv2
import numpy as np

from napari_hact.images.grids import RGB, Floats, Mask
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.settings import Settings

Method = Literal["macenko", "vahadane", "none"]
Colour = tuple[float, float, float]

_SAMPLE_PIXELS = 100_000
_MIN_STAINED_PIXELS = 200
_STAINED_DENSITY = 0.15
# Stains that are closer than this cannot be told apart without amplifying noise.
_MIN_STAIN_ANGLE = np.radians(6)
_MAX_GAIN = 3.0
_ROWS_AT_ONCE = 128


class Stains(Settings):
    """The optical density of each stain, and its 99th percentile concentration."""

    haematoxylin: Colour = (0.5626, 0.7201, 0.4062)
    eosin: Colour = (0.2159, 0.8012, 0.5581)
    strength: tuple[float, float] = (1.9705, 1.0308)

    @property
    def matrix(self) -> Floats:
        return np.array([self.haematoxylin, self.eosin])


class StainSettings(Settings):
    method: Method = "macenko"
    target: Stains = Stains()


def density_table(white: float = 255.0) -> Floats:
    """The optical density of each 8-bit value, where `white` is clear glass."""
    return np.log(white / np.arange(256).clip(1, white)).astype(np.float32)


def sample_pixels(image: RGB, inside: Mask | None = None) -> RGB:
    """Take a repeatable sample of the pixels, as rows of (red, green, blue)."""
    pixels = image.reshape(-1, 3) if inside is None else image[inside]
    if len(pixels) <= _SAMPLE_PIXELS:
        return pixels
    return pixels[np.random.default_rng(0).integers(len(pixels), size=_SAMPLE_PIXELS)]


def normalise(image: RGB, settings: StainSettings, sample: RGB | None = None) -> RGB:
    """Repaint `image` in the target's stains, judging its own by a sample of its pixels.

    An image with too little stain to judge is returned as it is.
    """
    if settings.method == "none":
        return image
    fitted = _fit(sample_pixels(image if sample is None else sample), settings.method)
    if fitted is None:
        return image
    table, source = fitted
    gain = np.divide(settings.target.strength, source.strength).clip(max=_MAX_GAIN)
    unmix = np.linalg.pinv(source.matrix).T * gain[:, None]
    result = np.empty(image.shape, np.uint8)
    for top in range(0, len(image), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        concentrations = np.maximum(cv2.transform(cv2.LUT(image[rows], table), unmix), 0)
        light = cv2.exp(cv2.transform(concentrations, -settings.target.matrix.T))
        result[rows] = cv2.convertScaleAbs(light, alpha=255)
    return result


def reference_stains(image: RGB, method: Method = "macenko") -> Stains:
    """Measure a reference image, for use as `StainSettings.target`."""
    fitted = _fit(sample_pixels(image), method)
    if fitted is None:
        raise InputError("The reference image has too little stain to measure.")
    return fitted[1]


def _fit(pixels: RGB, method: Method) -> tuple[Floats, Stains] | None:
    if len(pixels) < _MIN_STAINED_PIXELS:
        return None
    table = density_table(max(float(np.percentile(pixels, 90)), 1.0))
    density = table[pixels]
    stained = density[density.max(axis=1) > _STAINED_DENSITY]
    if len(stained) < _MIN_STAINED_PIXELS:
        return None
    matrix = _macenko(stained)
    if method == "vahadane":
        matrix = _vahadane(stained, matrix)
    if matrix[0] @ matrix[1] > np.cos(_MIN_STAIN_ANGLE):
        matrix = Stains().matrix
    strength = np.percentile(density @ np.linalg.pinv(matrix), 99, axis=0).clip(min=1e-3)
    haematoxylin, eosin = matrix.tolist()
    return table, Stains(haematoxylin=haematoxylin, eosin=eosin, strength=strength.tolist())


def _macenko(density: Floats) -> Floats:
    plane = np.linalg.eigh(np.cov(density.T))[1][:, 1:]
    projected = density @ plane
    # Angles are measured from the mean colour, so that they never wrap around.
    middle = np.arctan2(*projected.mean(axis=0))
    angles = (np.arctan2(*projected.T) - middle + np.pi) % (2 * np.pi) - np.pi
    extremes = np.percentile(angles, [1, 99]) + middle
    return _as_stains(np.column_stack([np.sin(extremes), np.cos(extremes)]) @ plane.T)


def _vahadane(density: Floats, start: Floats) -> Floats:
    """Sparse non-negative factorisation by coordinate descent, with stains of unit length."""
    sparsity = 0.1
    stains = start.copy()
    amounts = np.zeros((2, len(density)))
    for _ in range(30):
        for this, other in ((0, 1), (1, 0)) * 4:
            explained = amounts[other] * (stains[0] @ stains[1])
            amounts[this] = np.maximum(density @ stains[this] - explained - sparsity, 0)
        for this, other in ((0, 1), (1, 0)):
            colour = amounts[this] @ density - (amounts[0] @ amounts[1]) * stains[other]
            if colour.max() > 0:
                stains[this] = colour.clip(min=0) / np.linalg.norm(colour.clip(min=0))
    return _as_stains(stains)


def _as_stains(vectors: Floats) -> Floats:
    """Make two colours physical, and put haematoxylin, which absorbs more red, first."""
    vectors = vectors.clip(min=1e-6)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors[np.argsort(-vectors[:, 0])]
