"""The features of a graph's nodes: pooled from dense maps, or made as in the papers."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from scipy import ndimage
from scipy.special import entr
from torch import Tensor

from napari_hact.backbone.encoder import DESCRIBING, Encoder
from napari_hact.entities.concepts import concepts, texture_measures
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.pooling import Pyramid, pool
from napari_hact.graphs.structure import N_SHAPE_FEATURES, Footprints, Hierarchy, TileGrid
from napari_hact.images.grids import RGB, Floats, Labels, SizeUm, pixel_size, resize
from napari_hact.images.labels import group_means
from napari_hact.images.region import Region
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.spec.architectures import NodeFeatures
from napari_hact.spec.encoders import N_SCALES
from napari_hact.spec.preprocessing import FeatureSettings

N_POSITION = 2
NUCLEUS_CROP_UM = 18.0
SUPERPIXEL_CROP_UM = 36.0

_LEAST_COVER = 0.25
_CROPS_AT_ONCE = 16
N_HAND_CRAFTED = 15

_RIM_UM = 2.0
_GREY_BINS = 32


def node_widths(kind: NodeFeatures, encoder_widths: Sequence[int]) -> tuple[int, int]:
    """Of the nuclei and of the superpixels."""
    if kind == "dense":
        return encoder_widths[0] + N_SHAPE_FEATURES, N_SCALES * encoder_widths[-1]
    own = {"crops": encoder_widths[-1], "hand-crafted": N_HAND_CRAFTED, "position": 0}[kind]
    return own + N_POSITION, own + N_POSITION


def dense_node_features(hierarchy: Hierarchy, pyramid: Pyramid) -> list[Tensor]:
    """Nuclei get the finest map and their shape. Superpixels get the deepest map of every scale."""
    cells = pool(pyramid[0], 0, Footprints.at(hierarchy.cells.positions_um))
    return [
        torch.hstack([cells, cells.new_tensor(hierarchy.cell_shapes)]),
        torch.hstack([pool(views, -1, hierarchy.superpixel_footprints) for views in pyramid]),
    ]


def dense_tile_features(grid: TileGrid, pyramid: Pyramid) -> Tensor:
    """By tile, scale and channel."""
    return torch.stack([pool(v, -1, grid.footprints(n)) for n, v in enumerate(pyramid)], dim=1)


def paper_node_features(
    kind: NodeFeatures,
    nuclei: Segmentation,
    superpixels: Segmentation,
    image: Region,
    encoder: Encoder,
    progress: Progress = silent,
) -> list[Tensor]:
    """The HACT paper's kinds of feature, each followed by the node's position."""
    levels = nuclei, superpixels
    if kind == "crops":
        centres = Footprints.at(nuclei.centroids_um), superpixel_crop_centres(superpixels)
        share = len(nuclei) / (len(nuclei) + len(centres[1].owners))
        steps = part(progress, 0, share), part(progress, share, 1)
        widths_um = NUCLEUS_CROP_UM, SUPERPIXEL_CROP_UM
        own = [
            embed_crops(image.pixels, image.size_um, each, side_um, encoder.at_scale(0), step)
            for each, side_um, step in zip(centres, widths_um, steps, strict=True)
        ]
    elif kind == "hand-crafted":
        own = [torch.tensor(hand_crafted(each, image.pixels)).float() for each in levels]
    else:
        own = [torch.empty(len(each), 0) for each in levels]
    places = (np.flip(each.centroids_um / image.size_um, axis=1).copy() for each in levels)
    return [torch.hstack([x, x.new_tensor(xy)]) for x, xy in zip(own, places, strict=True)]


def paper_tile_features(
    grid: TileGrid,
    image: Region,
    encoder: Encoder,
    settings: FeatureSettings,
    progress: Progress = silent,
) -> Tensor:
    """As in the MS-RGCN paper, the encoder runs on a crop of each tile at each scale."""
    features = [
        embed_crops(
            image.at(scale.mpp),
            image.size_um,
            Footprints.at(grid.graph.positions_um),
            grid.tile_um * 2**n,
            encoder.at_scale(n),
            part(progress, n / N_SCALES, (n + 1) / N_SCALES),
        )
        for n, scale in enumerate(settings.scales)
    ]
    return torch.stack(features, dim=1)


def embed_crops(
    image: RGB,
    size_um: SizeUm,
    centres: Footprints,
    side_um: float,
    encoder: Encoder,
    progress: Progress,
) -> Tensor:
    """For each node, the mean over the squares on its points. Outside the image is white."""
    step = pixel_size(size_um, image.shape)
    side = max(1, round(side_um / step.mean()))
    padded = np.pad(image, ((side, side), (side, side), (0, 0)), constant_values=255)
    corners = np.rint(centres.points_um / step - 0.5).astype(int) - side // 2 + side
    size, vectors = (encoder.window, encoder.window), []
    # Without a node, a crop of the padding still gives the width.
    for start in range(0, max(1, len(corners)), _CROPS_AT_ONCE):
        progress(DESCRIBING, start / max(1, len(corners)))
        some = corners[start : start + _CROPS_AT_ONCE].tolist() or [[0, 0]]
        crops = [cv2.resize(padded[y : y + side, x : x + side], size) for y, x in some]
        vectors.append(encoder.embed(torch.from_numpy(np.stack(crops))))
    each = torch.cat(vectors)[: len(corners)]
    owners = torch.from_numpy(centres.owners).to(each.device)
    sums = each.new_zeros(centres.count, each.shape[1]).index_add(0, owners, each)
    return sums / owners.bincount(minlength=centres.count)[:, None]


def superpixel_crop_centres(superpixels: Segmentation) -> Footprints:
    """A grid through each centroid, less the other crops that the superpixel hardly covers."""
    step, points, owners = superpixels.pixel_size, [], []
    for index, box in enumerate(ndimage.find_objects(superpixels.labels)):
        centroid, inside = superpixels.centroids_um[index], superpixels.labels[box] == index + 1
        corner = np.array([span.start for span in box]) * step
        first = np.ceil((corner - centroid) / SUPERPIXEL_CROP_UM).astype(int)
        last = np.floor((corner + inside.shape * step - centroid) / SUPERPIXEL_CROP_UM).astype(int)
        for place in np.ndindex(*(last - first + 1)):
            centre = centroid + (offset := first + place) * SUPERPIXEL_CROP_UM
            if not offset.any() or _cover(inside, (centre - corner) / step, step) > _LEAST_COVER:
                points.append(centre)
                owners.append(index)
    return Footprints(np.array(points), np.array(owners), len(superpixels))


def _cover(inside: np.typing.NDArray[np.bool_], centre: Floats, step: Floats) -> float:
    half = SUPERPIXEL_CROP_UM / 2 / step
    (top, left), (bottom, right) = np.rint([centre - half, centre + half]).clip(min=0).astype(int)
    return float(inside[top:bottom, left:right].sum() / (2 * half).prod())


def hand_crafted(objects: Segmentation, image: RGB) -> Floats:
    """Fixed scalings bring each near the range of ±2, so none needs the training set."""
    if not len(objects):
        return np.empty((0, N_HAND_CRAFTED))
    measures = concepts(objects, texture_measures(objects, image))
    contrast, spread, skewness, entropy = _intensity(objects, image)
    sizes = {"area_um2": 25, "major_axis_um": 7, "minor_axis_um": 5, "perimeter_um": 20}
    return np.column_stack(
        [
            *(contrast / 30, spread / 15 - 1.5, skewness.clip(-4, 4), 2 * (entropy - 2)),
            measures["dissimilarity"] / 6 - 2,
            10 * measures["homogeneity"] - 1,
            np.log(measures["energy"].clip(min=1e-3) / 0.1),
            np.log(measures["asm"].clip(min=1e-6) / 0.01) / 2,
            *(np.log(measures[name] / typical) for name, typical in sizes.items()),
            5 * (measures["eccentricity"] - 0.7),
            5 * (measures["solidity"] - 0.9),
            measures["orientation_deg"] / 90,
        ]
    )


def _intensity(objects: Segmentation, image: RGB) -> tuple[Floats, Floats, Floats, Floats]:
    """How much darker than its rim each object is, and the moments and entropy of its greys."""
    labels, count = objects.labels, len(objects)
    grey = resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (labels.shape[0], labels.shape[1]))
    owners, inner = labels[labels > 0].astype(np.int64) - 1, grey[labels > 0].astype(np.int64)
    mean = group_means(owners, inner[:, None], count)[:, 0]
    offsets = inner - mean[owners]
    second, third = group_means(owners, np.column_stack([offsets**2, offsets**3]), count).T
    bins = np.bincount(owners * _GREY_BINS + inner * _GREY_BINS // 256, None, count * _GREY_BINS)
    shares = bins.reshape(count, -1) / np.bincount(owners)[:, None]
    rim_owners, rim_greys = _rims(labels, grey, max(1, round(_RIM_UM / objects.pixel_size.mean())))
    contrast = group_means(rim_owners, (rim_greys - mean[rim_owners])[:, None], count)[:, 0]
    return contrast, np.sqrt(second), third / (second + 1) ** 1.5, entr(shares).sum(axis=1)


def _rims(labels: Labels, grey: RGB, reach: int) -> tuple[Labels, RGB]:
    """The pixels that lie `reach` beside an object without being in it, and that object."""
    ahead, behind = slice(reach, None), slice(None, -reach)
    owners, greys = [], []
    for each, shades in ((labels, grey), (labels.T, grey.T)):
        for own, other in ((ahead, behind), (behind, ahead)):
            beside = (each[own] > 0) & (each[own] != each[other])
            owners.append(each[own][beside] - 1)
            greys.append(shades[other][beside])
    return np.concatenate(owners), np.concatenate(greys)
