import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from napari_hact.backbone.encoder import ResNetEncoder
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.pooling import ORIENTATIONS, encode, pool
from napari_hact.graphs.structure import (
    Footprints,
    build_hierarchy,
    build_tile_grid,
    nearest_nuclei,
)
from napari_hact.images.grids import values_at
from napari_hact.spec.preprocessing import CellGraphSettings


@given(st.integers(0, 40), st.integers(1, 6), st.integers(0, 99))
def test_cell_edges_match_brute_force(count, k, seed):
    points = np.random.default_rng(seed).uniform(0, 40, (count, 2))
    distances = cdist(points, points)
    expected = {
        (i, j)
        for i in range(count)
        for j in np.argsort(distances[i])[1 : k + 1]
        if distances[i, j] < 12.5
    }
    assert sorted(map(tuple, nearest_nuclei(points, k=k, max_length_um=12.5).T)) == sorted(expected)


def test_coincident_nuclei_are_joined_to_each_other():
    assert nearest_nuclei(np.ones((2, 2)), k=5, max_length_um=1).tolist() == [[0, 1], [1, 0]]


def test_a_nucleus_goes_to_the_region_that_holds_most_of_it():
    nuclei = Segmentation(np.array([[1, 1, 1, 0, 2, 0, 3]], np.int32), (1, 7))
    regions = Segmentation(np.array([[2, 1, 2, 1, 1, 0, 0]], np.int32), (1, 7))
    hierarchy = build_hierarchy(nuclei, regions, CellGraphSettings())
    assert hierarchy.assignment.tolist() == [1, 0, -1]
    assert np.isfinite(hierarchy.cell_shapes).all()


def test_the_authors_edges_are_directed_and_their_nuclei_go_by_centroid():
    nuclei = Segmentation(np.array([[1, 1, 1, 0, 2, 0, 3]], np.int32), (1, 7))
    regions = Segmentation(np.array([[2, 1, 2, 1, 1, 0, 0]], np.int32), (1, 7))
    authors = CellGraphSettings(k=1, directed=True, assigned_by="centroid")
    hierarchy = build_hierarchy(nuclei, regions, authors)
    assert hierarchy.assignment.tolist() == [0, 0, -1]
    assert hierarchy.cell_messages.T.tolist() == [[0, 1], [1, 2], [2, 1]]
    assert build_hierarchy(nuclei, regions, CellGraphSettings(k=1)).cell_messages.shape == (2, 4)


def test_a_ring_has_its_node_on_the_ring():
    labels = np.ones((96, 96), np.int32)
    labels[24:72, 24:72] = 2
    regions = Segmentation(labels, (96, 96))
    tissue = build_hierarchy(
        Segmentation(0 * labels, (96, 96)), regions, CellGraphSettings()
    ).tissue
    assert values_at(labels, (96, 96), tissue.positions_um).tolist() == [1, 2]


class Subsampler(torch.nn.PReLU):
    """An encoder whose features are the pixels under its cells."""

    spacings = ResNetEncoder.spacings

    def maps(self, images, progress):
        return [images[:, ::8, ::8].float()]


@pytest.mark.parametrize("orientations", [ORIENTATIONS, *zip(ORIENTATIONS)])
def test_pooling_reads_the_same_place_in_every_orientation(orientations):
    image = np.dstack(np.mgrid[:120, :200]).astype(np.uint8)
    views = encode(image, (240, 400), Subsampler(), orientations)
    places = Footprints(np.array([(41.0, 301), (101, 51), (121, 71)]), np.array([0, 1, 1]), 2)
    np.testing.assert_allclose(pool(views, 0, places), [(20, 150), (55, 30)], atol=1e-3)


def test_the_eight_orientations_differ():
    assert len(set(ORIENTATIONS)) == 8


def test_the_multiscale_graph_skips_blank_tiles_and_types_its_edges():
    tissue = np.ones((20, 30), bool)
    tissue[:10, 20:] = False
    grid = build_tile_grid(tissue, (200, 300), tile_um=100)
    assert grid.labels.tolist() == [[1, 2, 0], [3, 4, 5]]
    assert grid.graph.edges.T.tolist() == [[0, 1], [0, 2], [1, 3], [2, 3], [3, 4]]
    edges, relation = grid.neighbour_edges()
    assert edges.shape == (2, 5 * 2 * 3)
    assert (edges % 3 == relation).all()
    edges, relation = grid.scale_edges()
    assert (edges[0] // 3 == edges[1] // 3).all()
    assert len({(*pair, kind) for pair, kind in zip(edges.T % 3, relation, strict=True)}) == 6
