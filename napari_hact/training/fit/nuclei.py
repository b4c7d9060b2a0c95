"""Training the nuclei network."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.backbone.tiling import network_input
from napari_hact.images.grids import RGB, Floats, Labels, resize
from napari_hact.runtime.progress import Progress, silent
from napari_hact.training.features.augment import augment_stain, log_uniform, random_view
from napari_hact.training.features.pretrained import start_from_imagenet
from napari_hact.training.fit.loop import Hooks, Schedule, fit

_CROP = 128


@dataclass(frozen=True)
class NucleiTile:
    image: RGB
    labels: Labels
    mpp: float
    weight: float
    """How often it is drawn, relative to the other tiles."""


def hover_targets(labels: Labels) -> Floats:
    """Stack the nucleus mask and each pixel's offsets from its nucleus's centre, in [-1, 1]."""
    targets = np.zeros((*labels.shape, 3), np.float32)
    where = np.nonzero(labels)
    ids = labels[where]
    targets[..., 0][where] = 1
    areas = np.bincount(ids)
    for axis, position in enumerate(where, start=1):
        offset = position - np.bincount(ids, position)[ids] / areas[ids]
        side = 2 * ids + (offset > 0)
        reach = np.ones(2 * len(areas))
        np.maximum.at(reach, side, np.abs(offset))
        targets[..., axis][where] = offset / reach[side]
    return targets


def train_nuclei(
    tiles: Sequence[NucleiTile],
    schedule: Schedule,
    device: torch.device,
    progress: Progress = silent,
) -> NucleiNet:
    torch.manual_seed(schedule.seed)
    network = NucleiNet()
    start_from_imagenet(network.trunk)
    network.to(device)
    weights = np.array([tile.weight for tile in tiles])

    def next_loss(rng: Generator) -> Tensor:
        drawn = rng.choice(len(tiles), schedule.batch_size, p=weights / weights.sum())
        images, targets = zip(*(_random_crop(tiles[index], rng) for index in drawn), strict=True)
        with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
            maps = network(network_input(np.stack(images), device))
        wanted = torch.from_numpy(np.stack(targets)).permute(0, 3, 1, 2).to(device)
        return _hover_loss(maps.float(), wanted)

    fit(network, next_loss, schedule, Hooks(progress))
    return network


def _random_crop(tile: NucleiTile, rng: Generator) -> tuple[RGB, Floats]:
    # Drawn at twice the size and averaged, so that the targets place edges between pixels.
    size = 2 * _CROP
    zoom = 2 * tile.mpp / NucleiNet.MPP * log_uniform(rng, 1.3).item()
    view = random_view(rng, (tile.labels.shape[0], tile.labels.shape[1]), size, zoom, stretch=1.12)
    image = cv2.warpAffine(tile.image, view, (size, size), borderMode=cv2.BORDER_REFLECT)
    labels = cv2.warpAffine(tile.labels.astype(np.float32), view, (size, size), flags=0)
    annotated = cv2.warpAffine(np.ones(tile.labels.shape, np.float32), view, (size, size), flags=0)
    targets = np.dstack([hover_targets(labels.astype(np.int32)), annotated])
    return augment_stain(resize(image, (_CROP, _CROP)), rng), resize(targets, (_CROP, _CROP))


def _hover_loss(maps: Tensor, targets: Tensor) -> Tensor:
    logit, mask, annotated = maps[:, :1], targets[:, :1], targets[:, 3:]
    entropy = functional.binary_cross_entropy_with_logits(logit, mask, weight=annotated)
    found = logit.sigmoid() * annotated
    dice = 1 - (2 * (found * mask).sum() + 1) / (found.sum() + mask.sum() + 1)
    error = maps[:, 1:] - targets[:, 1:3] / mask.clamp(min=0.25)
    area = mask.sum() + 1
    offsets = (error.square() * mask).sum() / area
    vertical = error[:, :1].diff(dim=2).square() * mask[:, :, 1:] * mask[:, :, :-1]
    horizontal = error[:, 1:].diff(dim=3).square() * mask[..., 1:] * mask[..., :-1]
    return entropy + dice + 2 * offsets + 16 * (vertical.sum() + horizontal.sum()) / area
