"""Mosaics that stand in for cores: patches' tiles side by side, in a grade group's proportions."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from prostate_patches import TILE_UM, Crop

from napari_hact.graphs.structure import build_tile_grid
from napari_hact.graphs.tensors import GraphTensors, tile_graph

BLOCK = 4
"""A patch gives a square of this many tiles along each side."""
# For each grade group, its commoner Gleason scores as indices of patterns.
_SCORES = {1: [(1, 1)], 2: [(1, 2)], 3: [(2, 1)], 4: [(2, 2)], 5: [(2, 3), (3, 2), (3, 3)]}
GRADE_OF_PATTERN = [0, 1, 4, 5]
"""Of a patch that has one pattern alone."""
_SECOND_SHARE = 0.1, 0.45
_TUMOUR_SHARE = 0.1, 1.0


class Mosaics:
    def __init__(self, crops: Sequence[Crop]) -> None:
        by_slide = defaultdict(list)
        for crop in crops:
            if min(crop.labels.shape) >= BLOCK:
                by_slide[crop.patch.pattern, crop.patch.slide].append(crop)
        self._slides = [[own for (n, _), own in by_slide.items() if n == each] for each in range(4)]

    def core(self, grade: int, shape: tuple[int, int], rng: Generator) -> GraphTensors:
        """`shape` counts patches. The tumour is one stretch, and each pattern is of one slide."""
        count = shape[0] * shape[1]
        patterns = np.zeros(count, int)
        if grade:
            first, second = _SCORES[grade][rng.integers(len(_SCORES[grade]))]
            least = 1 if first == second else 3
            tumour = np.full(max(least, round(count * rng.uniform(*_TUMOUR_SHARE))), first)
            minor = round(len(tumour) * rng.uniform(*_SECOND_SHARE))
            tumour[: np.clip(minor, 1, max(1, (len(tumour) - 1) // 2))] = second
            start = rng.integers(count - len(tumour) + 1)
            patterns[start : start + len(tumour)] = np.roll(tumour, rng.integers(len(tumour)))
        slides = {each: self._slide(each, rng) for each in set(patterns.tolist())}
        blocks = [_block(slides[each][rng.integers(len(slides[each]))], rng) for each in patterns]
        is_tile, features = (
            _laid_out(torch.stack(each), shape) for each in zip(*blocks, strict=True)
        )
        size_um = tuple(side * TILE_UM for side in is_tile.shape)
        return tile_graph(
            build_tile_grid(is_tile.numpy(), size_um, TILE_UM), features[is_tile].float()
        )

    def _slide(self, pattern: int, rng: Generator) -> list[Crop]:
        sizes = np.array([len(each) for each in self._slides[pattern]])
        return self._slides[pattern][rng.choice(len(sizes), p=sizes / sizes.sum())]


def random_shape(grade: int, rng: Generator) -> tuple[int, int]:
    """From one patch to a short core. A mixed score needs three patches."""
    if grade not in (2, 3, 5) and rng.random() < 0.4:
        return 1, 1
    return int(rng.integers(3, 11)), int(rng.integers(1, 4))


def _block(crop: Crop, rng: Generator) -> tuple[torch.Tensor, torch.Tensor]:
    top, left = rng.integers(np.subtract(crop.labels.shape, BLOCK - 1))
    labels = torch.tensor(crop.labels[top : top + BLOCK, left : left + BLOCK])
    return labels > 0, crop.features[labels.long() - 1]


def _laid_out(blocks: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    return blocks.unflatten(0, shape).transpose(1, 2).flatten(2, 3).flatten(0, 1)
