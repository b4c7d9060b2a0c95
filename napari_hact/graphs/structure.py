"""The nodes and edges of both kinds of graph: HACT-Net's hierarchy and MS-RGCN's grid of tiles."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import (
    Floats,
    Indices,
    Labels,
    Mask,
    SizeUm,
    pixel_size,
    resize,
    resize_nearest,
    shape_at,
    values_at,
)
from napari_hact.images.labels import (
    labelled_pixels,
    overlaps,
    renumbered,
    touching,
    unique_pairs,
)
from napari_hact.spec.encoders import N_SCALES
from napari_hact.spec.preprocessing import CellGraphSettings

N_SHAPE_FEATURES = 4
_SAMPLE_SPACING_UM = 8.0
N_SCALE_RELATIONS = N_SCALES * (N_SCALES - 1)
_MIN_TISSUE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Graph:
    positions_um: Floats
    edges: Indices
    """Two rows of node numbers. Each undirected edge stands once."""

    def __len__(self) -> int:
        return len(self.positions_um)

    @property
    def both_ways(self) -> Indices:
        return np.hstack([self.edges, self.edges[::-1]])


@dataclass(frozen=True, eq=False)
class Footprints:
    """The points over which each node's features are averaged."""

    points_um: Floats
    owners: Indices
    count: int

    @classmethod
    def at(cls, points_um: Floats) -> "Footprints":
        return cls(points_um, np.arange(len(points_um)), len(points_um))


@dataclass(frozen=True, eq=False)
class LinkedGraphs:
    cells: Graph
    tissue: Graph
    assignment: Indices
    """Each nucleus's superpixel, or -1 if it lies in none."""


@dataclass(frozen=True, eq=False)
class Hierarchy(LinkedGraphs):
    cell_messages: Indices
    """The sender and the receiver of each."""
    cell_shapes: Floats
    superpixel_areas_um2: Floats
    superpixel_footprints: Footprints


def build_hierarchy(
    nuclei: Segmentation, superpixels: Segmentation, settings: CellGraphSettings
) -> Hierarchy:
    centroids = nuclei.centroids_um
    chosen = nearest_nuclei(centroids, k=settings.k, max_length_um=settings.max_length_um)
    cells = Graph(centroids, unique_pairs(*chosen))
    if settings.assigned_by == "overlap":
        assignment = assign(nuclei, superpixels)
    else:
        assignment = (
            values_at(superpixels.labels, superpixels.size_um, centroids).astype(np.int64) - 1
        )
    footprints = _footprints(superpixels)
    return Hierarchy(
        cells=cells,
        tissue=Graph(_inner_centres(superpixels, footprints), touching(superpixels.labels)),
        assignment=assignment,
        cell_messages=chosen if settings.directed else cells.both_ways,
        cell_shapes=_shape_features(nuclei),
        superpixel_areas_um2=superpixels.areas_um2,
        superpixel_footprints=footprints,
    )


def nearest_nuclei(centroids_um: Floats, *, k: int, max_length_um: float) -> Indices:
    """Point from each nucleus to its k nearest neighbours closer than `max_length_um`."""
    distances, neighbours = KDTree(centroids_um).query(
        centroids_um, k + 1, distance_upper_bound=max_length_um
    )
    close = (distances < max_length_um) & (neighbours != np.arange(len(neighbours))[:, None])
    return np.stack([np.nonzero(close)[0], neighbours[close]])


def assign(nuclei: Segmentation, superpixels: Segmentation) -> Indices:
    """Give each nucleus to the superpixel that holds most of it."""
    owners, pixels = labelled_pixels(nuclei.labels)
    # As `resize_nearest` would, but only under the nuclei.
    places = (2 * pixels + 1) * superpixels.labels.shape // np.multiply(2, nuclei.labels.shape)
    shared = overlaps(owners.astype(np.int32) + 1, superpixels.labels[*places.T]).tocoo()
    assignment = np.full(len(nuclei), -1)
    # Of the values written to one place, the last stays.
    order = np.argsort(shared.data, kind="stable")
    assignment[shared.row[order]] = shared.col[order]
    return assignment


def _shape_features(nuclei: Segmentation) -> Floats:
    """Size, elongation, irregularity and crowding, each scaled to lie roughly within ±2."""
    yy, xx, xy = nuclei.second_moments_um2.T
    ellipse_area = 4 * np.pi * np.sqrt(yy * xx - xy**2)
    crowd = KDTree(nuclei.centroids_um).query_ball_point(
        nuclei.centroids_um, 20, return_length=True
    )
    return np.column_stack(
        [
            2 * np.log(nuclei.areas_um2 / 25),
            4 * np.hypot(yy - xx, 2 * xy) / (yy + xx) - 1.5,
            10 * np.log(ellipse_area / nuclei.areas_um2).clip(max=0.3),
            1.5 * np.log(crowd / 7),
        ]
    )


def _footprints(superpixels: Segmentation) -> Footprints:
    shape = shape_at(superpixels.size_um, _SAMPLE_SPACING_UM)
    owners, pixels = labelled_pixels(resize_nearest(superpixels.labels, shape))
    points = (pixels + 0.5) * pixel_size(superpixels.size_um, shape)
    missed = np.setdiff1d(np.arange(len(superpixels)), owners)
    return Footprints(
        np.vstack([points, superpixels.centroids_um[missed]]),
        np.append(owners, missed),
        len(superpixels),
    )


def _inner_centres(superpixels: Segmentation, footprints: Footprints) -> Floats:
    """Put each node on its own superpixel, which the centroid of a ring or a crescent is not."""
    offsets = footprints.points_um - superpixels.centroids_um[footprints.owners]
    order = np.argsort(np.hypot(*offsets.T), kind="stable")
    nearest = np.unique(footprints.owners[order], return_index=True)[1]
    return footprints.points_um[order[nearest]]


@dataclass(frozen=True, eq=False)
class TileGrid:
    """Each tile is seen at three magnifications."""

    labels: Labels
    """One pixel for each tile, spanning the region: its number from 1, or 0 if it is blank."""
    graph: Graph
    tile_um: float

    def footprints(self, scale: int) -> Footprints:
        """Windows on each tile's centre, one, two and four tiles wide."""
        offsets = np.array(list(product((-1, 0, 1), repeat=2))) * self.tile_um * 2**scale / 3
        points = self.graph.positions_um[:, None] + offsets
        count = len(self.graph)
        return Footprints(points.reshape(-1, 2), np.repeat(np.arange(count), len(offsets)), count)

    def neighbour_edges(self) -> tuple[Indices, Indices]:
        """Directed edges and their relation, which is the scale. Node `3 * tile + scale`."""
        edges = self.graph.both_ways
        scales = np.arange(N_SCALES)
        return np.hstack([N_SCALES * edges + s for s in scales]), scales.repeat(edges.shape[1])

    def scale_edges(self) -> tuple[Indices, Indices]:
        """Directed edges within each tile, with a relation for each ordered pair of scales."""
        firsts = N_SCALES * np.arange(len(self.graph))
        edges = [np.add.outer(pair, firsts) for pair in permutations(range(N_SCALES), 2)]
        return np.hstack(edges), np.arange(N_SCALE_RELATIONS).repeat(len(firsts))


def build_tile_grid(tissue: Mask | Floats, size_um: SizeUm, tile_um: float) -> TileGrid:
    """Tiles stretch a little to fill the region, so a mirrored region has the mirrored grid."""
    shape = shape_at(size_um, tile_um)
    share = resize(tissue.astype(np.float32), shape)
    kept = share >= min(_MIN_TISSUE_SHARE, share.max())
    labels = renumbered(kept * np.arange(1, kept.size + 1).reshape(shape))
    places = labelled_pixels(labels)[1]
    pairs = touching(labels)
    side_by_side = np.abs(places[pairs[0]] - places[pairs[1]]).sum(axis=1) == 1
    graph = Graph((places + 0.5) * np.divide(size_um, shape), pairs[:, side_by_side])
    return TileGrid(labels, graph, tile_um)
