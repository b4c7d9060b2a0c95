"""Running the encoder once over a region, and pooling node features from its maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_hact.backbone.encoder import Encoder, Spacing
from napari_hact.graphs.structure import Footprints
from napari_hact.images.grids import RGB, SizeUm
from napari_hact.images.region import Region
from napari_hact.runtime.device import device_of
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.spec.preprocessing import Scale

# Whether to transpose, then to flip the rows and the columns. Opposite views are adjacent.
ORIENTATIONS = [
    (transposed, flip_rows, flip_rows != mirrored)
    for transposed, mirrored, flip_rows in product((False, True), repeat=3)
]
type Orientation = tuple[bool, bool, bool]

_CORNERS = (0, 0), (0, 1), (1, 0), (1, 1)


@dataclass(frozen=True, eq=False)
class Views:
    """The encoder's maps of a region at one resolution, seen in several ways of one shape."""

    maps: list[Tensor]
    """For each stage: views, rows, columns, channels."""
    spacings: Sequence[Spacing]
    image_shape: tuple[int, ...]
    size_um: SizeUm
    orientations: Sequence[Orientation]

    def to_pixels(self, points_um: Tensor) -> Tensor:
        """Each point in each view."""
        fractions = points_um / points_um.new_tensor(self.size_um)
        fractions = fractions.flip(1) if self.orientations[0][0] else fractions
        flips = torch.tensor([each[1:] for each in self.orientations], device=points_um.device)
        fractions = torch.where(flips, 1 - fractions[:, None], fractions[:, None])
        return fractions * points_um.new_tensor(self.image_shape) - 0.5


type Pyramid = Sequence[Sequence[Views]]
"""The views of a region at each scale, finest first."""


def views_at(image: Region, encoder: Encoder, scale: Scale, progress: Progress) -> list[Views]:
    orientations = ORIENTATIONS[: scale.views]
    return encode(image.at(scale.mpp), image.size_um, encoder, orientations, progress=progress)


def encode(
    image: RGB,
    size_um: SizeUm,
    encoder: Encoder,
    orientations: Sequence[Orientation],
    *,
    progress: Progress = silent,
) -> list[Views]:
    pixels, views, done = torch.tensor(image, device=device_of(encoder)), [], 0
    for transposed, alike in groupby(orientations, lambda each: each[0]):
        group, turned = list(alike), pixels.swapaxes(0, 1) if transposed else pixels
        batch = torch.stack([turned.flip(np.flatnonzero(each[1:]).tolist()) for each in group])
        share = part(progress, done / len(orientations), (done + len(group)) / len(orientations))
        maps = encoder.maps(batch, share)
        views.append(Views(maps, encoder.spacings, turned.shape[:2], size_um, group))
        done += len(group)
    return views


def pool(views: Sequence[Views], stage: int, footprints: Footprints) -> Tensor:
    """Average one encoder stage over each node's footprint and over the views. Differentiable."""
    device, order = views[0].maps[stage].device, np.argsort(footprints.owners, kind="stable")
    points_um = torch.tensor(footprints.points_um[order], dtype=torch.float32, device=device)
    counts = torch.tensor(np.bincount(footprints.owners, minlength=footprints.count), device=device)
    sums = []
    for each in views:
        maps, (stride, first) = each.maps[stage], each.spacings[stage]
        cells, weights = _bilinear((each.to_pixels(points_um) - first) / stride, maps.shape)
        starts = (counts.cumsum(0) - counts) * len(maps) * len(_CORNERS)
        sums.append(
            functional.embedding_bag(
                cells, maps.flatten(0, 2), starts, mode="sum", per_sample_weights=weights
            )
        )
    n_views = sum(len(each.orientations) for each in views)
    return torch.stack(sums).sum(dim=0) / (n_views * counts.clamp(min=1)[:, None])


def _bilinear(places: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The four cells around each point in each view, as flat indices, and their weights."""
    n_views, rows, columns, _ = shape
    last = places.new_tensor([rows - 1, columns - 1])
    places, corners = places.clamp(min=0).minimum(last)[:, :, None], places.new_tensor(_CORNERS)
    weights = (1 - (corners - places.frac()).abs()).prod(dim=-1)
    row, column = (places.floor() + corners).minimum(last).long().unbind(-1)
    view = torch.arange(n_views, device=places.device)[:, None]
    return ((view * rows + row) * columns + column).flatten(), weights.flatten()
