"""Balanced sampling, and random changes of view and staining that leave the diagnosis alone."""

from collections import Counter
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from imagecodecs import jpeg_decode, jpeg_encode
from numpy.random import Generator

from napari_hact.entities.stain import density_table
from napari_hact.images.grids import RGB, Floats, Mask, Shape
from napari_hact.spec.preprocessing import Stains

# As if each unnamed patient had about six images.
_UNNAMED_WEIGHT = 0.4


def balanced_labels(rng: Generator, labels: Sequence[int], count: int) -> list[int]:
    """Draw every class equally often, which weighs each by the inverse of its size."""
    return np.resize(rng.permutation(labels), count).tolist()


def patient_weights(patients: Sequence[str]) -> Floats:
    """A patient with many images is drawn more often than others, but not in proportion."""
    counts = Counter(patients)
    return np.array([counts[each] ** -0.5 if each else _UNNAMED_WEIGHT for each in patients])


def log_uniform(rng: Generator, spread: float, size: int = 1) -> Floats:
    """Factors between 1/`spread` and `spread`."""
    return spread ** rng.uniform(-1, 1, size)


def random_view(rng: Generator, source: Shape, size: int, zoom: float, stretch: float) -> Floats:
    """An affine map, for `cv2.warpAffine`, onto a turned and perhaps mirrored square crop."""
    turn = _turn(rng.uniform(0, 2 * np.pi))
    linear = turn * (zoom * log_uniform(rng, stretch, 2) * [1, rng.choice([-1, 1])])
    extent = np.array(source[::-1])
    slack = np.maximum(extent - 0.8 * size / zoom, 0) / 2
    centre = extent / 2 + rng.uniform(-slack, slack)
    return np.column_stack([linear, size / 2 - linear @ centre])


def random_blob(rng: Generator, shape: Shape, share: float) -> Mask:
    """A smooth random shape that covers `share` of the image."""
    knots = rng.normal(size=(rng.integers(3, 5),) * 2)
    field = cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return field >= np.quantile(field[::4, ::4], 1 - share)


def elliptic_distance(rng: Generator) -> Callable[[Floats], Floats]:
    """Measures offsets so that equal distances lie on a random ellipse of the circle's area."""
    stretch = log_uniform(rng, 1.7).item()
    axes = _turn(rng.uniform(0, np.pi)) * [stretch, 1 / stretch]
    return lambda offsets: np.linalg.norm(offsets @ axes, axis=-1)


def _turn(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def augment_stain(
    image: RGB, rng: Generator, strength: float = 1.0, *, is_raw: bool = False
) -> RGB:
    """Imitate another laboratory and scanner: stain colours and amounts, light and focus.

    A network that reads raw images meets far more variety than one behind stain normalisation.
    """
    stains = Stains().matrix
    residual = np.cross(*stains)
    basis = np.vstack([stains, residual / np.linalg.norm(residual)])
    changed = basis * log_uniform(rng, 1 + 0.5 * strength, 3)[:, None]
    changed[:2] *= log_uniform(rng, 1 + 0.25 * strength, 6).reshape(2, 3)
    mixing = (np.linalg.inv(basis) @ changed).T * log_uniform(rng, 1 + 0.25 * strength)
    if is_raw:
        mixing = (np.eye(3) + rng.normal(0, 0.11, (3, 3))) @ mixing * log_uniform(rng, 1.3)
    if is_raw and rng.random() < 0.15:
        mixing[:] = mixing.mean(axis=0)
    elif rng.random() < 0.25 * strength:
        mixing += rng.random() * (mixing.mean(axis=0) - mixing)
    table = density_table() ** log_uniform(rng, 1 + 0.2 * strength).astype(np.float32)
    density = cv2.transform(cv2.LUT(image, table), mixing)
    light = cv2.exp(-density) * (255 * log_uniform(rng, 1 + 0.06 * strength, 3)).astype(np.float32)
    if rng.random() < 0.6:
        # A negative amount sharpens.
        blurred = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.5, 1.2))
        amount = rng.uniform(-0.7, 1) * min(strength, 1)
        light = cv2.addWeighted(light, 1 - amount, blurred, amount, 0)
    if rng.random() < 0.25:
        light += rng.standard_normal(light.shape, np.float32) * rng.uniform(0, 6 * strength)
    changed = light.clip(0, 255).astype(np.uint8)
    if is_raw and rng.random() < 0.25:
        return jpeg_decode(jpeg_encode(changed, int(rng.integers(50, 95))))
    return changed
