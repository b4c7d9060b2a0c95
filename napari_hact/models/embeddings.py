"""What the encoder alone says of a region's tiles, and whether they are out of distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import normalize

from napari_hact.backbone.encoder import Encoder, TunedEncoder
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.composition import (
    nuclear_shares,
    tile_owners,
)
from napari_hact.graphs.pooling import Pyramid, pool
from napari_hact.graphs.structure import TileGrid, build_tile_grid
from napari_hact.images.grids import Mask
from napari_hact.spec.encoders import DIAGNOSIS, ORGAN, Head
from napari_hact.spec.task import Task

_TILE_UM = 64
_FOCUS_TILES = 3
_LESION_UM = 50
# Carcinoma is epithelial, but its single cells can pass for other types.
_LESION_TYPES = 1, 0.2, 0.2
_CELLULAR_SHARE = 0.06
_COMPONENTS = 160
_PROTOTYPES = 1500


class Embeddings(NamedTuple):
    tiles: Tensor
    """The deepest and the shallowest maps of the two finer scales."""
    logits: dict[Head, Tensor]
    """Of the tissue around each tile."""

    @classmethod
    def joined(cls, parts: Sequence["Embeddings"]) -> "Embeddings":
        logits = {
            head: torch.cat([each.logits[head] for each in parts]) for head in parts[0].logits
        }
        return cls(torch.cat([each.tiles for each in parts]), logits)

    def other_organ(self, task: Task) -> float | None:
        """The log odds that this is not the task's organ, if the encoder has learnt to tell."""
        others = self._organs()
        own = others.pop(task.organ.casefold(), None)
        return None if own is None else float(np.logaddexp.reduce([*others.values()]) - own)

    def organ(self) -> str:
        """The one that is likelier than all the others together, if any is."""
        logits = self._organs()
        half = np.logaddexp.reduce([*logits.values()]) - np.log(2)
        return next((name for name, logit in logits.items() if logit > half), "")

    def _organs(self) -> dict[str, float]:
        """The logit of each."""
        head = next((each for each in self.logits if each.name == ORGAN), None)
        means = self.logits[head].mean(dim=0).tolist() if head else ()
        return dict(zip(head.classes if head else (), means, strict=True))

    def foci(self, task: Task) -> dict[str, float]:
        """Each severe class's highest log odds against the mild ones, if a part can decide."""
        logits = self.logits.get(Head(name=DIAGNOSIS, classes=tuple(task.classes)))
        if logits is None or not task.worst_part_decides:
            return {}
        mild = logits[:, [name not in task.severe for name in task.classes]].logsumexp(dim=1)
        highest = (logits - mild[:, None]).amax(dim=0).tolist()
        return {n: odds for n, odds in zip(task.classes, highest, strict=True) if n in task.severe}


def tile_embeddings(tissue: Mask, pyramid: Pyramid, encoder: Encoder) -> Embeddings:
    grid = build_tile_grid(tissue, pyramid[0][0].size_um, _TILE_UM)
    tiles = grid.footprints(0)
    deep, shallow = ([pool(views, stage, tiles) for views in pyramid[:2]] for stage in (-1, 0))
    logits = {}
    if isinstance(encoder, TunedEncoder) and encoder.heads:
        by_name = encoder.logits(_neighbourhood_means(grid, torch.stack(deep).mean(dim=0)))
        logits = {head: by_name[head.name].cpu() for head in encoder.heads}
    return Embeddings(torch.hstack([*deep, *shallow]).cpu(), logits)


def lesion_map(
    tissue: Mask, nuclei: Segmentation, pyramid: Pyramid, encoder: Encoder, task: Task
) -> NDArray[np.float32] | None:
    """On a grid over the region, the dense head's probability of a severe class, if it has one."""
    head = Head(name=DIAGNOSIS, classes=tuple(task.classes))
    if not (
        task.worst_part_decides and isinstance(encoder, TunedEncoder) and head in encoder.heads
    ):
        return None
    grid = build_tile_grid(tissue, pyramid[0][0].size_um, _LESION_UM)
    cells = grid.footprints(0)
    features = torch.stack([pool(views, -1, cells) for views in pyramid[:2]]).mean(dim=0)
    features = (features + 2 * _neighbourhood_means(grid, features)) / 3
    is_severe = [name in task.severe for name in task.classes]
    severe = encoder.logits(features)[DIAGNOSIS].softmax(dim=1)[:, is_severe].sum(dim=1).cpu()
    # The encoder sees a whole window at once, so its answer spills onto stroma, fat and glass.
    areas_um2 = np.full(len(grid.graph), _LESION_UM**2)
    shares = nuclear_shares(nuclei, tile_owners(nuclei, grid), areas_um2) @ _LESION_TYPES
    lesion = severe.numpy() * np.tanh(shares / _CELLULAR_SHARE)
    return np.pad(lesion, (1, 0)).astype(np.float32)[grid.labels]


def _neighbourhood_means(grid: TileGrid, values: Tensor) -> Tensor:
    """Over the tiles of tissue in a square about the size of a small focus."""
    rows, columns = map(torch.from_numpy, np.nonzero(grid.labels))
    laid_out = values.new_zeros(1 + values.shape[1], *grid.labels.shape)
    laid_out[:, rows, columns] = functional.pad(values, (1, 0), value=1).T
    sums = functional.avg_pool2d(laid_out, _FOCUS_TILES, 1, _FOCUS_TILES // 2)[:, rows, columns]
    return (sums[1:] / sums[0]).T


class OutOfDistribution(nn.Module):
    """A summary of the training tiles. It needs no example of tissue from elsewhere."""

    mean: Tensor
    projection: Tensor
    prototypes: Tensor
    whitening: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self._deep, self._shallow = 2 * widths[-1], 2 * widths[0]
        components = min(_COMPONENTS, self._deep)
        self.register_buffer("mean", torch.zeros(self._deep + self._shallow))
        self.register_buffer("projection", torch.zeros(self._deep, components))
        self.register_buffer("prototypes", torch.zeros(_PROTOTYPES, components))
        self.register_buffer("whitening", torch.zeros(self._shallow, self._shallow))

    def novelties(self, tiles: Tensor) -> tuple[float, float]:
        """Of architecture, by the nearest prototypes, and of texture, by Mahalanobis distance."""
        offsets = (tiles - self.mean)[:, self._deep :] @ self.whitening / self._shallow**0.5
        # The second term is large where all tiles are odd in the same way.
        texture = offsets.norm(dim=1).mean() + offsets.mean(dim=0).norm()
        return float(self._distances(tiles).mean()), float(texture)

    def fit(self, tiles: Tensor) -> None:
        self.mean = tiles.mean(dim=0)
        deep, shallow = (tiles - self.mean).split([self._deep, self._shallow], dim=1)
        spread = deep.std(dim=0) + 1e-2
        axes = torch.linalg.eigh((deep / spread).T.cov()).eigenvectors
        self.projection = axes[:, -_COMPONENTS:] / spread[:, None]
        variances, axes = torch.linalg.eigh(shallow.T.cov())
        self.whitening = axes / (variances + 1e-2 * variances.mean() + 1e-8).sqrt()
        # Spherical k-means.
        directions = self._directions(tiles)
        seeds = np.linspace(0, len(tiles) - 1, _PROTOTYPES).astype(int)
        self.prototypes = directions[seeds.tolist()]
        for _ in range(5):
            nearest = (directions @ self.prototypes.T).argmax(dim=1)
            self.prototypes = normalize(self.prototypes.index_add(0, nearest, directions))

    def extend(self, tiles: Tensor) -> None:
        """Let the strangest of `tiles` replace the prototypes that have the closest twins."""
        count = min(len(tiles) // 4, _PROTOTYPES // 5)
        twins = (self.prototypes @ self.prototypes.T).tril(-1).amax(dim=1)
        strangest = self._distances(tiles).topk(count).indices
        self.prototypes[twins.topk(count).indices] = self._directions(tiles[strangest])

    def _distances(self, tiles: Tensor) -> Tensor:
        return 1 - (self._directions(tiles) @ self.prototypes.T).amax(dim=1)

    def _directions(self, tiles: Tensor) -> Tensor:
        return normalize((tiles - self.mean)[:, : self._deep] @ self.projection)
