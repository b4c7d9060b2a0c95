"""Reading node features off the encoder's maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from napari_hact.graphs.encoder import Encoder
from napari_hact.graphs.structure import Footprints
from napari_hact.images.grids import RGB, Floats, SizeUm
from napari_hact.runtime.progress import Progress, part, silent

# Whether to transpose, then to flip the rows and the columns. Opposite views are adjacent.
ORIENTATIONS = [
    (transposed, flip_rows, flip_rows != mirrored)
    for transposed, mirrored, flip_rows in product((False, True), repeat=3)
]
Orientation = tuple[bool, bool, bool]


@dataclass(frozen=True, eq=False)
class View:
    """The encoder's maps of a region at one resolution, seen one way round."""

    maps: list[Tensor]
    image_shape: tuple[int, ...]
    size_um: SizeUm
    orientation: Orientation

    def to_pixels(self, points_um: Floats) -> Floats:
        transposed, *flips = self.orientation
        fractions = points_um / self.size_um
        fractions = fractions[:, ::-1] if transposed else fractions
        return np.where(flips, 1 - fractions, fractions) * self.image_shape[:2] - 0.5


def encode(
    image: RGB,
    size_um: SizeUm,
    encoder: Encoder,
    orientations: Sequence[Orientation],
    *,
    progress: Progress = silent,
) -> list[View]:
    views = []
    for done, orientation in enumerate(orientations):
        transposed, *flips = orientation
        turned = image.swapaxes(0, 1) if transposed else image
        turned = np.flip(turned, tuple(np.flatnonzero(flips).tolist())).copy()
        share = part(progress, done / len(orientations), (done + 1) / len(orientations))
        views.append(View(encoder.maps(turned, share), turned.shape, size_um, orientation))
    return views


def pool(views: Sequence[View], stage: int, footprints: Footprints) -> Tensor:
    """Average one encoder stage over each node's footprint and over the views. Differentiable."""
    pooled = []
    for view in views:
        grid = view.maps[stage]
        cells = view.to_pixels(footprints.points_um) / Encoder.STRIDES[stage]
        weights = _bilinear_weights(cells, grid.shape[1], grid.shape[2], footprints)
        pooled.append(
            functional.embedding_bag(
                torch.as_tensor(weights.indices, dtype=torch.long, device=grid.device),
                grid.flatten(1).T.contiguous(),
                torch.as_tensor(weights.indptr[:-1], dtype=torch.long, device=grid.device),
                mode="sum",
                per_sample_weights=grid.new_tensor(weights.data),
            )
        )
    return torch.stack(pooled).mean(dim=0)


def _bilinear_weights(
    cells: Floats, rows: int, columns: int, footprints: Footprints
) -> sparse.csr_array:
    last = np.array([rows - 1, columns - 1])
    cells = cells.clip(0, last)
    corners = np.array(list(product((0, 1), repeat=2)))[:, None]
    weights = np.where(corners, cells % 1, 1 - cells % 1).prod(axis=2)
    weights /= np.bincount(footprints.owners)[footprints.owners]
    targets = np.minimum(cells.astype(np.int64) + corners, last) @ [columns, 1]
    places = np.tile(footprints.owners, 4), targets.ravel()
    return sparse.coo_array((weights.ravel(), places), (footprints.count, rows * columns)).tocsr()
