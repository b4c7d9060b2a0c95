"""What each node is made of: its types of nuclei, and its tissue class."""

from typing import TypeGuard

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from napari_hact.backbone.encoder import Encoder, TunedEncoder
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.graphs.pooling import Pyramid, pool
from napari_hact.graphs.structure import Footprints, TileGrid
from napari_hact.images.grids import Floats, Indices
from napari_hact.spec.encoders import TISSUE
from napari_hact.spec.preprocessing import NUCLEUS_TYPES, TISSUE_CLASSES, SuperpixelSettings

N_COMPOSITION = len(NUCLEUS_TYPES) + len(TISSUE_CLASSES)


def type_vectors(nuclei: Segmentation) -> Floats:
    """A row for each nucleus, which sums to one over `NUCLEUS_TYPES`. It is even if unknown."""
    count = len(NUCLEUS_TYPES)
    if nuclei.types is None:
        return np.full((len(nuclei), count), 1 / count)
    is_own = nuclei.types.broad[:, None] == np.array(NUCLEUS_TYPES)
    own = is_own * nuclei.types.confidence[:, None]
    return own + ~is_own * (1 - own.sum(axis=1, keepdims=True)) / (~is_own).sum(axis=1)[:, None]


def tile_owners(nuclei: Segmentation, grid: TileGrid) -> Indices:
    """The tile that holds each nucleus, or -1."""
    reach = 0.6 * grid.tile_um  # Tiles stretch a little to fill a region.
    distances, nearest = KDTree(grid.graph.positions_um).query(nuclei.centroids_um, p=np.inf)
    return np.where(distances < reach, nearest, -1)


def nuclear_shares(nuclei: Segmentation, owners: Indices, areas_um2: Floats) -> Floats:
    """For each node, the share of its area that each type of nucleus covers."""
    held = owners >= 0
    weighted = (type_vectors(nuclei) * nuclei.areas_um2[:, None])[held]
    sums = np.column_stack([np.bincount(owners[held], each, len(areas_um2)) for each in weighted.T])
    return (sums / areas_um2[:, None]).clip(max=1)


def composition(
    nuclei: Segmentation,
    owners: Indices,
    areas_um2: Floats,
    logits: Tensor | None,
    clear_shares: Floats,
    settings: SuperpixelSettings,
) -> Tensor:
    """For each node, its `nuclear_shares` and each class's probability.

    Without the encoder's `tissue_logits`, the probabilities are zero.
    """
    shares = torch.tensor(nuclear_shares(nuclei, owners, areas_um2), dtype=torch.float32)
    if logits is None:
        return functional.pad(shares, (0, len(TISSUE_CLASSES)))
    votes = shares * torch.tensor(settings.type_weights)
    # The encoder sees too much around a lumen or a fat cell to say where it ends.
    clear = settings.clear_weight * (shares.new_tensor(clear_shares)[:, None] - 0.5)
    logits = logits + torch.hstack([votes, clear])
    return torch.hstack([shares, logits.softmax(dim=1)])


def has_tissue_head(encoder: Encoder | None) -> TypeGuard[TunedEncoder]:
    heads = encoder.heads if isinstance(encoder, TunedEncoder) else ()
    return any(
        each.name == TISSUE and {*TISSUE_CLASSES, "fat"} <= {*each.classes} for each in heads
    )


def tissue_logits(encoder: TunedEncoder, pyramid: Pyramid, footprints: Footprints) -> Tensor:
    """For each of `TISSUE_CLASSES`, from the finest scale."""
    (head,) = (each for each in encoder.heads if each.name == TISSUE)
    logits = encoder.logits(pool(pyramid[0], -1, footprints))[TISSUE].cpu()
    # On breast it takes lumens for fat and fat for glass, so the two are one class.
    own = logits[:, [head.classes.index(name) for name in (*TISSUE_CLASSES, "fat")]]
    return torch.hstack([own[:, :-2], own[:, -2:].logsumexp(dim=1, keepdim=True)])


def likeliest_classes(composition: Tensor) -> Types:
    confidence, index = composition[:, len(NUCLEUS_TYPES) :].max(dim=1)
    return Types(np.array([*TISSUE_CLASSES])[index.numpy()], confidence.double().numpy().round(3))


def nuclear_share(composition: Tensor) -> Tensor:
    return composition[:, : len(NUCLEUS_TYPES)].sum(dim=1)
