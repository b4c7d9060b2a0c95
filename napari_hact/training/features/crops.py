"""Cutting random, labelled crops for an encoder to learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from napari_hact.backbone.encoder import TunedEncoder
from napari_hact.images.grids import RGB, Floats, pixel_size
from napari_hact.images.region import Region
from napari_hact.training.features.augment import (
    augment_stain,
    patient_weights,
    random_blob,
    random_view,
)

UNLABELLED = -1
TRUTH_STEP = 2

Truth = NDArray[np.int16]


class Zoom(NamedTuple):
    """The micrometres per pixel that an encoder is trained on."""

    low: float
    usual: float
    high: float
    levels: tuple[float, ...]
    """The resolutions that crops are cut from."""

    @classmethod
    def around(cls, mpp: float) -> "Zoom":
        return cls(mpp / 1.15, mpp, mpp * 1.15, (mpp,))

    def drawn(self, rng: Generator, finest: float, coarsest: float) -> tuple[float, float]:
        """A resolution, and the level to cut it from, which is seldom the coarser."""
        mpp = float(np.exp(rng.triangular(*np.log(self[:3]))))
        mpp = max(min(mpp, coarsest), finest, self.low)
        return mpp, self.levels[int(np.digitize(mpp, 0.825 * np.array(self.levels[1:])))]


EVERY_SCALE = Zoom(0.9, 1.8, 4.2, (1.0, 2.0, 4.0))


@dataclass(frozen=True)
class Source:
    """A region to cut crops from. It is loaded for each crop."""

    load: Callable[[], tuple[Region, Truth]]
    """Gives the region, and a map of each place's label or `UNLABELLED`."""
    labels: frozenset[int]
    side_um: float
    patient: str = ""
    finest_mpp: float = 0.0


class Stratum(NamedTuple):
    """The sources of one label from one data set."""

    label: int
    sources: Sequence[Source]
    share: float
    dataset: str = ""


def strata(sources: Sequence[Source], share: float = 1.0, dataset: str = "") -> list[Stratum]:
    """Share out a data set's crops evenly among its labels."""
    labels = sorted({label for source in sources for label in source.labels})
    return [
        Stratum(n, [each for each in sources if n in each.labels], share / len(labels), dataset)
        for n in labels
    ]


class Batch(NamedTuple):
    images: RGB
    truths: Truth


class Sampler:
    """Draws batches of crops, in which each stratum has its share."""

    def __init__(
        self, strata: Sequence[Stratum], encoder: TunedEncoder, zoom: Zoom, side: float = 1.0
    ) -> None:
        self._strata, self._zoom = strata, zoom
        self._shares = np.array([each.share for each in strata]) / sum(s.share for s in strata)
        weights = (patient_weights([source.patient for source in s.sources]) for s in strata)
        self._chances = [each / each.sum() for each in weights]
        sides_um = [np.median([source.side_um for source in each.sources]) for each in strata]
        typical = np.clip(self._shares @ sides_um / zoom.usual, 128, side * encoder.window)
        self._stride = int(encoder.spacings[-1].stride)
        self._cells = typical / self._stride

    def plain(self, rng: Generator, count: int) -> Batch:
        crop = self._crop(rng)
        return _stacked([self._cut(n, crop, rng) for n in self._drawn(rng, count)])

    def augmented(self, rng: Generator, count: int, *, is_raw: bool) -> Batch:
        crop = self._crop(rng)
        return _stacked([self._augmented(n, crop, rng, is_raw) for n in self._drawn(rng, count)])

    def _crop(self, rng: Generator) -> int:
        return self._stride * max(4, round(self._cells * rng.uniform(0.75, 1.15)))

    def _drawn(self, rng: Generator, count: int) -> list[int]:
        """Evenly spaced draws give each batch the strata's shares."""
        places = (np.arange(count) + rng.random()) / count
        return np.searchsorted(self._shares.cumsum()[:-1], places).tolist()

    def _augmented(
        self, stratum: int, crop: int, rng: Generator, is_raw: bool
    ) -> tuple[RGB, Truth]:
        image, truth = self._cut(stratum, crop, rng)

        def paste(inset: RGB, inset_truth: Truth, share: float) -> None:
            blob = random_blob(rng, (crop, crop), share)
            cv2.copyTo(inset, blob.view(np.uint8), image)
            np.copyto(truth, inset_truth, where=blob[::TRUTH_STEP, ::TRUTH_STEP])

        if rng.random() < 0.4:
            # Each part is scored by itself, so a small focus keeps features of its own.
            dataset = self._strata[stratum].dataset
            peers = [n for n, each in enumerate(self._strata) if each.dataset == dataset]
            inset, inset_truth = self._cut(int(rng.choice(peers)), crop, rng)
            # A real focus is stained like its surroundings, so colour must not give it away.
            shift = rng.random() * np.subtract(cv2.mean(image), cv2.mean(inset))
            paste(cv2.add(inset, shift), inset_truth, rng.uniform(0.15, 0.5))
        image = augment_stain(image, rng, 0.8, is_raw=is_raw)
        if rng.random() < 0.2:
            paste(np.full_like(image, 255), np.full_like(truth, UNLABELLED), rng.uniform(0.1, 0.6))
        return image, truth

    def _cut(self, stratum: int, crop: int, rng: Generator) -> tuple[RGB, Truth]:
        label, sources, *_ = self._strata[stratum]
        source = sources[rng.choice(len(sources), p=self._chances[stratum])]
        region, truth = source.load()
        # Far past its edge a source is only mirrored, which would tell the data sets apart.
        mpp, level = self._zoom.drawn(rng, source.finest_mpp, 1.25 * source.side_um / crop)
        pixels = region.at(level)
        to_pixels = np.append(pixel_size(region.size_um, truth.shape)[::-1] / level, 1)

        def candidate() -> tuple[RGB, Truth]:
            # Much of a biopsy is glass, and most of a mask may be of other classes.
            for _ in range(30):
                shape = pixels.shape[0], pixels.shape[1]
                view = random_view(rng, shape, crop, level / mpp, stretch=1.12)
                size = crop // TRUTH_STEP
                seen = _warp(truth, view * to_pixels / TRUTH_STEP, size, cv2.INTER_NEAREST)
                if (seen == label).mean() >= 0.2:
                    break
            return _warp(pixels, view, crop, cv2.INTER_LINEAR), seen

        # A label is mostly about the cells, and haematoxylin darkens the red channel.
        candidates = [candidate() for _ in range(rng.integers(1, 4))]
        return min(candidates, key=lambda each: cv2.mean(each[0])[0])


def _stacked(crops: Sequence[tuple[RGB, Truth]]) -> Batch:
    return Batch(*map(np.stack, zip(*crops, strict=True)))


def _warp(image: NDArray[np.integer], view: Floats, size: int, method: int) -> NDArray[Any]:
    return cv2.warpAffine(image, view, (size, size), flags=method, borderMode=cv2.BORDER_REFLECT)
