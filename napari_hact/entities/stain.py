"""Stain normalisation, after Macenko et al. (2009) and Vahadane et al. (2016)."""

import numpy as np
import torch

from napari_hact.images.grids import RGB, Floats, Mask
from napari_hact.runtime.errors import InputError
from napari_hact.spec.preprocessing import Method, Stains, StainSettings

_SAMPLE_PIXELS = 100_000
_MIN_STAINED_PIXELS = 200
_STAINED_DENSITY = 0.15
# Stains that are closer than this cannot be told apart without amplifying noise.
_MIN_STAIN_ANGLE = np.radians(6)
_MAX_GAIN = 3.0
_PIXELS_AT_ONCE = {"cpu": 2**17, "gpu": 2**23}
_CPU = torch.device("cpu")


def normalise(
    image: RGB, settings: StainSettings, sample: RGB | None = None, device: torch.device = _CPU
) -> RGB:
    """Give `image` the target's stains, judging its own by a sample of its pixels.

    An image with too little stain to judge is returned as it is.
    """
    if settings.method == "none":
        return image
    fitted = fit_stains(sample_pixels(image if sample is None else sample), settings.method)
    if fitted is None:
        return image
    white, source = fitted
    gain = np.divide(settings.target.strength, source.strength).clip(max=_MAX_GAIN)
    gain = gain if settings.matches_strength else np.ones(2)
    unmix, mix = (
        torch.tensor(each, dtype=torch.float32, device=device)
        for each in (-np.linalg.pinv(source.matrix) * gain, -settings.target.matrix)
    )
    pixels = torch.tensor(image, device=device).view(-1, 3)
    for some in pixels.split(_PIXELS_AT_ONCE["cpu" if device.type == "cpu" else "gpu"]):
        concentrations = (some.float().clamp_(1, white).div_(white).log_() @ unmix).clamp_(min=0)
        some.copy_((concentrations @ mix).exp_().mul_(255).round_().clamp_(max=255))
    return pixels.view(image.shape).cpu().numpy()


def density_table(white: float = 255.0) -> Floats:
    """The optical density of each 8-bit value, where `white` is clear glass."""
    return np.log(white / np.arange(256).clip(1, white)).astype(np.float32)


def sample_pixels(image: RGB, inside: Mask | None = None, most: int = _SAMPLE_PIXELS) -> RGB:
    """Take a repeatable sample of the pixels, as rows of (red, green, blue)."""
    pixels = image.reshape(-1, 3)
    places = np.arange(len(pixels)) if inside is None else np.flatnonzero(inside)
    if len(places) > most:
        places = places[np.random.default_rng(0).integers(len(places), size=most)]
    return pixels.take(places, axis=0)


def reference_stains(image: RGB, method: Method = "macenko") -> Stains:
    """Measure a reference image, for use as `StainSettings.target`."""
    fitted = fit_stains(sample_pixels(image), method)
    if fitted is None:
        raise InputError("The reference image has too little stain to measure.")
    return fitted[1]


def fit_stains(pixels: RGB, method: Method) -> tuple[float, Stains] | None:
    """Return the value of clear glass and the stains, if there is enough stain to tell."""
    if len(pixels) < _MIN_STAINED_PIXELS:
        return None
    white = max(float(np.percentile(pixels, 90)), 1.0)
    density = density_table(white)[pixels]
    stained = density[np.maximum.reduce(list(density.T)) > _STAINED_DENSITY]
    if len(stained) < _MIN_STAINED_PIXELS:
        return None
    matrix = _macenko(stained)
    if method == "vahadane":
        matrix = _vahadane(stained, matrix)
    if matrix[0] @ matrix[1] > np.cos(_MIN_STAIN_ANGLE):
        matrix = Stains().matrix
    strength = np.percentile(_product(np.linalg.pinv(matrix).T, density), 99, axis=1).clip(min=1e-3)
    haematoxylin, eosin = matrix.tolist()
    return white, Stains(haematoxylin=haematoxylin, eosin=eosin, strength=strength.tolist())


def _product(first: Floats, second: Floats) -> Floats:
    """`first @ second.T` without BLAS, whose threads would then spin and hold up the networks."""
    return np.einsum("ik,jk->ij", first, second, order="C")


def _macenko(density: Floats) -> Floats:
    channels = np.ascontiguousarray(density.T, np.float64)
    channels -= channels.mean(axis=1, keepdims=True)
    plane = np.linalg.eigh(_product(channels, channels))[1][:, 1:]
    projected = _product(plane.T, density)
    # Angles are measured from the mean colour, so that they never wrap around.
    middle = np.arctan2(*projected.mean(axis=1))
    angles = (np.arctan2(*projected) - middle + np.pi) % (2 * np.pi) - np.pi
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
