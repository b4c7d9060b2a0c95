"""Measuring how unlike a model's training data a region looks."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.features import Pyramid
from napari_hact.graphs.multiscale import build_tile_grid
from napari_hact.graphs.pooling import pool
from napari_hact.images.grids import Mask, resize_nearest
from napari_hact.images.region import Region

_TILE_UM = 64
_ENOUGH_NUCLEI = 10
_WIDTH = 2 * Encoder.WIDTHS[-1]
_COMPONENTS = 160
_PROTOTYPES = 1500


def appearance(tissue: Mask, pyramid: Pyramid) -> Tensor:
    """Describe each tile of tissue, by the deepest maps of the two finer scales."""
    tiles = build_tile_grid(tissue, pyramid[0][0].size_um, _TILE_UM).footprints(0)
    return torch.hstack([pool(views, -1, tiles) for views in pyramid[:2]])


def fine_detail(region: Region, tissue: Mask) -> float:
    """The log ratio of contrast at about 1 µm to that at about 4 µm. Blur lowers it."""
    green = region.at(1.0)[..., 1].astype(np.float32)
    inside = resize_nearest(tissue, (green.shape[0], green.shape[1]))
    fine, coarse = (
        (cv2.GaussianBlur(green, (0, 0), sigma) - cv2.GaussianBlur(green, (0, 0), 2 * sigma))[
            inside
        ].std()
        for sigma in (0.7, 2.8)
    )
    return float(np.log((fine + 1e-3) / (coarse + 1e-3)))


def typical_nucleus_um2(nuclei: Segmentation) -> float | None:
    """The median area, if there are enough nuclei to tell. Too small a pixel size lowers it."""
    return float(np.median(nuclei.areas_um2)) if len(nuclei) >= _ENOUGH_NUCLEI else None


class Familiarity(nn.Module):
    """Prototypes of the training tiles. It needs no example of what is unfamiliar."""

    mean: Tensor
    projection: Tensor
    prototypes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(_WIDTH))
        self.register_buffer("projection", torch.zeros(_WIDTH, _COMPONENTS))
        self.register_buffer("prototypes", torch.zeros(_PROTOTYPES, _COMPONENTS))

    def novelty(self, tiles: Tensor) -> float:
        """The mean cosine distance from each tile to its nearest prototype."""
        return float(1 - (self._directions(tiles) @ self.prototypes.T).amax(dim=1).mean())

    def fit(self, tiles: Tensor) -> None:
        """Spherical k-means on the tiles' principal components."""
        self.mean, spread = tiles.mean(dim=0), tiles.std(dim=0) + 1e-2
        axes = torch.linalg.eigh(((tiles - self.mean) / spread).T.cov()).eigenvectors
        self.projection = axes[:, -_COMPONENTS:] / spread[:, None]
        directions = self._directions(tiles)
        self.prototypes = directions[np.linspace(0, len(tiles) - 1, _PROTOTYPES).astype(int)]
        for _ in range(5):
            nearest = (directions @ self.prototypes.T).argmax(dim=1)
            self.prototypes = normalize(self.prototypes.index_add(0, nearest, directions))

    def _directions(self, tiles: Tensor) -> Tensor:
        return normalize((tiles - self.mean) @ self.projection)
