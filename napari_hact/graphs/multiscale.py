"""MS-RGCN's graph: a grid of tiles, each seen at three magnifications."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from napari_hact.graphs.structure import Footprints, Graph
from napari_hact.images.grids import Floats, Indices, Labels, Mask, SizeUm, resize, shape_at
from napari_hact.images.labels import labelled_pixels, renumbered, touching
from napari_hact.spec.encoders import N_SCALES

N_SCALE_RELATIONS = N_SCALES * (N_SCALES - 1)
_MIN_TISSUE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class TileGrid:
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
