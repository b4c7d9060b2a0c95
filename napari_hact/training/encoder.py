"""Fine-tuning the encoder on labelled regions, patches or masks, at all the scales it runs at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.graphs.encoder import ResNetEncoder
from napari_hact.images.grids import RGB, Floats, pixel_size
from napari_hact.images.region import Region
from napari_hact.images.tiling import network_input
from napari_hact.runtime.device import device_of
from napari_hact.training.augment import balanced_labels, random_blob, random_view, restain
from napari_hact.training.loop import Schedule, Watch, fit

UNLABELLED = -1

_TRUTH_STEP = 4
_VALIDATION_BATCHES = 6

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

    def drawn(self, rng: Generator) -> tuple[float, float]:
        """A resolution, and the level to cut it from, which is seldom the coarser."""
        mpp = float(np.exp(rng.triangular(*np.log(self[:3]))))
        return mpp, self.levels[int(np.digitize(mpp, 0.825 * np.array(self.levels[1:])))]


EVERY_SCALE = Zoom(0.9, 1.8, 4.2, (1.0, 2.0, 4.0))


@dataclass(frozen=True)
class Source:
    """A normalised region to cut crops from. It is loaded for each crop."""

    load: Callable[[], tuple[Region, Truth]]
    """Gives the region, and a map of each place's class or `UNLABELLED`."""
    classes: frozenset[int]
    side_um: float


class _Batch(NamedTuple):
    images: RGB
    truths: Truth


class MeanPooled(nn.Module):
    """The encoder with a linear classifier on its mean feature, and no graph."""

    def __init__(self, encoder: ResNetEncoder, n_classes: int) -> None:
        super().__init__()
        self.encoder, self.n_classes = encoder, n_classes
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(ResNetEncoder.WIDTHS[-1], n_classes))

    def forward(self, images: Tensor, parts: Tensor) -> Tensor:
        """The logits of each part of each image. `parts` are weights on the deepest map."""
        summed = torch.einsum("nchw,nphw->npc", self.encoder(images)[-1], parts)
        logits: Tensor = self.head(summed / parts.sum(dim=(2, 3)).clamp(min=1e-3)[..., None])
        return logits


def train_encoder(
    network: MeanPooled,
    sources: Sequence[Source],
    validation: Sequence[Source],
    schedule: Schedule,
    watch: Watch,
    zoom: Zoom,
) -> None:
    trunk = network.requires_grad_().encoder.trunk
    # The first filters are generic, and the dearest to train.
    nn.ModuleList([trunk.conv1, trunk.bn1]).requires_grad_(False)
    typical_um = np.median([source.side_um for source in sources])
    crop = int(np.clip(round(typical_um / zoom.usual / 32), 4, 8)) * 32
    training, held_out = _Sampler(sources, crop, zoom), _Sampler(validation, crop, zoom)

    def next_loss(rng: Generator) -> Tensor:
        losses, _, areas = _losses(network, training.changed(rng, schedule.batch_size), schedule)
        return (losses * areas).sum() / areas.sum().clamp(min=1e-3)

    @cache
    def fixed_batches() -> list[_Batch]:
        rng = np.random.default_rng(schedule.seed)
        return [held_out.plain(rng, schedule.batch_size) for _ in range(_VALIDATION_BATCHES)]

    def validate(average: MeanPooled) -> tuple[float, float]:
        results = [_losses(average, batch, schedule) for batch in fixed_batches()]
        losses, hits, areas = (torch.vstack(column) for column in zip(*results, strict=True))
        loss, score = (((each * areas).sum(0) / areas.sum(0)).nanmean() for each in (losses, hits))
        return float(loss), float(score)

    fit(network, next_loss, schedule, watch, validate if validation else None)


class _Sampler:
    def __init__(self, sources: Sequence[Source], crop: int, zoom: Zoom) -> None:
        self._crop, self._zoom = crop, zoom
        self._classes = sorted({label for source in sources for label in source.classes})
        self._members = {c: [each for each in sources if c in each.classes] for c in self._classes}

    def plain(self, rng: Generator, count: int) -> _Batch:
        crops = [self._cut(label, rng) for label in balanced_labels(rng, self._classes, count)]
        return _Batch(*map(np.stack, zip(*crops, strict=True)))

    def changed(self, rng: Generator, count: int) -> _Batch:
        images, truths = batch = self.plain(rng, count)
        for image, truth in zip(images, truths, strict=True):
            image[:] = restain(image, rng, strength=0.8)
            if rng.random() < 0.5:
                # Each part is scored by itself, so a small focus keeps features of its own.
                inset, inset_truth = self._cut(rng.choice(self._classes), rng)
                inset, share = restain(inset, rng, strength=0.8), rng.uniform(0.15, 0.5)
            elif rng.random() < 0.4:
                inset, inset_truth = np.full_like(image, 255), np.full_like(truth, UNLABELLED)
                share = rng.uniform(0.1, 0.6)
            else:
                continue
            blob = random_blob(rng, (self._crop, self._crop), share)
            cv2.copyTo(inset, blob.view(np.uint8), image)
            np.copyto(truth, inset_truth, where=blob[::_TRUTH_STEP, ::_TRUTH_STEP])
        return batch

    def _cut(self, label: int, rng: Generator) -> tuple[RGB, Truth]:
        members = self._members[label]
        region, truth = members[int(rng.integers(len(members)))].load()
        mpp, level = self._zoom.drawn(rng)
        pixels = region.at(level)
        to_pixels = np.append(pixel_size(region.size_um, truth.shape)[::-1] / level, 1)
        # Much of a biopsy is glass, and most of a mask may be of other classes.
        for _ in range(30):
            shape = pixels.shape[0], pixels.shape[1]
            view = random_view(rng, shape, self._crop, level / mpp, stretch=1.12)
            size = self._crop // _TRUTH_STEP
            seen = _warp(truth, view * to_pixels / _TRUTH_STEP, size, cv2.INTER_NEAREST)
            if (seen == label).mean() >= 0.2:
                break
        return _warp(pixels, view, self._crop, cv2.INTER_LINEAR), seen


def _warp(image: NDArray[np.integer], view: Floats, size: int, method: int) -> NDArray[Any]:
    return cv2.warpAffine(image, view, (size, size), flags=method, borderMode=cv2.BORDER_REFLECT)


def _losses(network: MeanPooled, batch: _Batch, schedule: Schedule) -> tuple[Tensor, ...]:
    """The loss, the hit and the area of each class's part of each crop."""
    device, classes = device_of(network), np.arange(network.n_classes)
    masks = torch.from_numpy(batch.truths[:, None] == classes[:, None, None]).float()
    # A cell of the deepest map is centred on the first pixel of its stride.
    cell = ResNetEncoder.STRIDES[-1] // _TRUTH_STEP
    parts = functional.avg_pool2d(masks, cell, padding=cell // 2, count_include_pad=False)
    parts = parts[..., :-1, :-1].to(device)
    with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
        logits = network(network_input(batch.images, device), parts).float()
    target = torch.from_numpy(classes).to(device).expand(len(logits), -1)
    losses = functional.cross_entropy(logits.mT, target, label_smoothing=0.1, reduction="none")
    return losses, logits.argmax(dim=2) == target, parts.sum(dim=(2, 3))
