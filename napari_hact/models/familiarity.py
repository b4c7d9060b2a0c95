"""Measuring how unlike a model's training data a region looks."""

import numpy as np
import torch
from torch import Tensor, nn

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.features import Pyramid
from napari_hact.graphs.pooling import pool
from napari_hact.graphs.structure import Footprints
from napari_hact.images.grids import Mask, pixel_size

_WIDTH = sum(Encoder.WIDTHS[:2])


def appearance(tissue: Mask, pyramid: Pyramid) -> Tensor:
    """The encoder's texture maps at the finest scale, averaged over the tissue."""
    views = pyramid[0]
    pixels = np.argwhere(tissue)[::7]
    points = (pixels + 0.5) * pixel_size(views[0].size_um, tissue.shape)
    everywhere = Footprints(points, np.zeros(len(points), np.int64), 1)
    return torch.hstack([pool(views, stage, everywhere)[0] for stage in (0, 1)])


class Familiarity(nn.Module):
    """A Gaussian over the appearance of the training regions."""

    mean: Tensor
    whitening: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(_WIDTH))
        self.register_buffer("whitening", torch.eye(_WIDTH))

    def novelty(self, looks: Tensor) -> float:
        return float(((looks - self.mean) @ self.whitening).square().mean().sqrt())
