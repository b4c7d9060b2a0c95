"""Training the nuclei network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from napari_hact.backbone.nuclei_net import NucleiNet, TypeBranch
from napari_hact.backbone.tiling import network_input
from napari_hact.images.grids import RGB, Floats, Indices, Labels, resize
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.preprocessing import NUCLEUS_TYPES
from napari_hact.training.features.augment import augment_stain, log_uniform, random_view
from napari_hact.training.features.pretrained import start_from_imagenet
from napari_hact.training.fit.loop import Hooks, Schedule, fit

_CROP = 144
_POINT_UM, _DOUBT_UM = 2.3, 5.0


@dataclass(frozen=True)
class NucleiTile:
    image: RGB
    labels: Labels
    mpp: float
    weight: float
    """How often it is drawn, relative to the other tiles."""
    types: NDArray[np.uint8] | None = None
    """Where a type is known, one more than its index in `NUCLEUS_TYPES`."""
    certainty: Floats | None = None
    """How much each pixel of `labels` counts, from 0 to 1."""


def tile_from_points(
    image: RGB, mpp: float, points: Indices, types: Indices, found: Labels
) -> NucleiTile:
    """Make outlines for annotated (y, x) points from those that an earlier network `found`.

    A found nucleus is shared among the points on it, or is joined to a point just beside it. A
    point that was missed gets a small disc, around which nothing is known.
    """
    shape = found.shape
    distances, nearest = KDTree(points).query(np.moveaxis(np.indices(shape), 0, -1))
    near_um, own = distances * mpp, found[*points.T]
    is_pointed = np.isin(found, own) & (found > 0)
    labels = np.where(is_pointed & (own[nearest] == found), nearest + 1, 0)
    for number in np.unique(found[is_pointed & (labels == 0)]):
        rest, theirs = (found == number) & (labels == 0), np.flatnonzero(own == number)
        labels[rest] = theirs[KDTree(points[theirs]).query(np.argwhere(rest))[1]] + 1
    is_stray, is_missed = (found > 0) & ~is_pointed, own[nearest] == 0
    is_joined = (is_stray & (near_um < _DOUBT_UM)) | (is_missed & (near_um < _POINT_UM))
    labels = np.where(is_joined & (labels == 0), nearest + 1, labels)
    # Annotators skip faint nuclei that those of other data sets outline.
    certainty = np.where(is_stray, 0.5, 1.0) * ~(is_missed & (near_um < _DOUBT_UM) & (labels == 0))
    typed = np.where(near_um < _POINT_UM, types[nearest] + 1, 0).astype(np.uint8)
    return NucleiTile(image, labels.astype(np.int32), mpp, 1, typed, certainty.astype(np.float32))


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
    start: NucleiNet | None = None,
) -> NucleiNet:
    """It learns types too if some tiles have them."""
    torch.manual_seed(schedule.seed)
    network = NucleiNet(typed=any(tile.types is not None for tile in tiles))
    if start:
        network.load_state_dict(start.state_dict(), strict=False)
    else:
        start_from_imagenet(network.trunk)
    network.to(device)
    weights = np.array([tile.weight for tile in tiles])

    def next_loss(rng: Generator) -> Tensor:
        drawn = rng.choice(len(tiles), schedule.batch_size, p=weights / weights.sum()).tolist()
        images, *targets = zip(*(_random_crop(tiles[index], rng) for index in drawn), strict=True)
        with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
            maps, *types = network(network_input(np.stack(images), device))
        wanted, shares = (
            torch.from_numpy(np.stack(each)).permute(0, 3, 1, 2).to(device) for each in targets
        )
        loss = _hover_loss(maps.float(), wanted)
        return loss + _type_loss(types[0].float(), shares) if types else loss

    fit(network, next_loss, schedule, Hooks(progress), rates={"types.": 3 * schedule.learning_rate})
    return network


def _random_crop(tile: NucleiTile, rng: Generator) -> tuple[RGB, Floats, Floats]:
    # Drawn at twice the size and averaged, so that the targets place edges between pixels.
    size, shape = 2 * _CROP, (tile.labels.shape[0], tile.labels.shape[1])
    # Size tells a lymphocyte from a tumour cell, so typed tiles are rescaled less.
    zoom = 2 * tile.mpp / NucleiNet.MPP * log_uniform(rng, 1.3 if tile.types is None else 1.15)
    view = random_view(rng, shape, size, zoom.item(), stretch=1.12)

    def seen(values: NDArray[Any]) -> NDArray[Any]:
        return cv2.warpAffine(values, view, (size, size), flags=cv2.INTER_NEAREST)

    image = cv2.warpAffine(tile.image, view, (size, size), borderMode=cv2.BORDER_REFLECT)
    certainty = seen(np.ones(shape, np.float32) if tile.certainty is None else tile.certainty)
    targets = np.dstack([hover_targets(seen(tile.labels).astype(np.int32)), certainty])
    types = seen(np.zeros(shape, np.uint8) if tile.types is None else tile.types)[::2, ::2]
    shares = np.eye(1 + len(NUCLEUS_TYPES), dtype=np.float32)[:, 1:][types]
    whole, coarse = (_CROP, _CROP), (_CROP // TypeBranch.STRIDE, _CROP // TypeBranch.STRIDE)
    return augment_stain(resize(image, whole), rng), resize(targets, whole), resize(shares, coarse)


def _type_loss(logits: Tensor, shares: Tensor) -> Tensor:
    smoothed = 0.95 * shares + 0.05 * shares.mean(dim=1, keepdim=True)
    return -(smoothed * logits.log_softmax(dim=1)).sum() / (shares.sum() + 20)


def _hover_loss(maps: Tensor, targets: Tensor) -> Tensor:
    logit, mask, annotated = maps[:, :1], targets[:, :1], targets[:, 3:]
    entropy = functional.binary_cross_entropy_with_logits(logit, mask, weight=annotated)
    found = logit.sigmoid() * annotated
    dice = 1 - (2 * (found * mask).sum() + 1) / (found.sum() + (mask * annotated).sum() + 1)
    error = maps[:, 1:] - targets[:, 1:3] / mask.clamp(min=0.25)
    mask = mask * annotated
    area = mask.sum() + 1
    offsets = (error.square() * mask).sum() / area
    vertical = error[:, :1].diff(dim=2).square() * mask[:, :, 1:] * mask[:, :, :-1]
    horizontal = error[:, 1:].diff(dim=3).square() * mask[..., 1:] * mask[..., :-1]
    return entropy + dice + 2 * offsets + 16 * (vertical.sum() + horizontal.sum()) / area
