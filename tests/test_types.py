"""Nucleus types and tissue classes, on cases small enough to work out by hand."""

import numpy as np
import pytest
import torch
from made_maps import blank, boxes, typed

import napari_hact
from napari_hact.entities.clear import find_clear
from napari_hact.graphs.composition import (
    composition,
    likeliest_classes,
    nuclear_shares,
    tile_owners,
    type_vectors,
)
from napari_hact.graphs.structure import build_tile_grid
from napari_hact.images.region import Region
from napari_hact.review.marks import Retyping, with_retypings
from napari_hact.spec.preprocessing import NUCLEUS_TYPES, TISSUE_CLASSES, SuperpixelSettings
from napari_hact.training.evaluation.scores import matched_points
from napari_hact.training.fit.nuclei import tile_from_points


def three(types=None):
    """Of 20, 40 and 8 µm², around (y, x) = (1, 5), (12, 25) and (21, 62) µm."""
    return boxes((30, 40), (30, 80), (0, 0, 2, 5), (10, 10, 4, 5), (20, 30, 2, 2), types=types)


@pytest.fixture
def nuclei():
    return three(typed(*NUCLEUS_TYPES, confidence=[0.8, 0.5, 1]))


def test_the_other_types_share_what_the_confidence_leaves(nuclei):
    expected = [[0.8, 0.1, 0.1], [0.25, 0.5, 0.25], [0, 0, 1]]
    np.testing.assert_allclose(type_vectors(nuclei), expected)


def test_an_unknown_type_is_even():
    np.testing.assert_allclose(type_vectors(three()), np.full((3, 3), 1 / 3))
    foreign = three(typed("neoplastic", "dead", "inflammatory", confidence=[0.6, 0.9, 1]))
    np.testing.assert_allclose(type_vectors(foreign), [[0.6, 0.2, 0.2], [1 / 3] * 3, [0, 1, 0]])


def test_nuclear_shares_are_of_each_nodes_area(nuclei):
    shares = nuclear_shares(nuclei, np.array([1, 1, -1]), np.array([50.0, 200, 10]))
    np.testing.assert_allclose(shares, [[0, 0, 0], [26 / 200, 22 / 200, 12 / 200], [0, 0, 0]])
    assert nuclear_shares(nuclei, np.array([-1, -1, 0]), np.array([4.0])).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("types", [None, typed()])
def test_no_nuclei_have_no_share(types):
    none = boxes((3, 3), (3, 3), types=types)
    assert type_vectors(none).shape == (0, 3)
    assert nuclear_shares(none, np.zeros(0, int), np.ones(2)).tolist() == [[0, 0, 0]] * 2


def test_a_nucleus_on_a_blank_tile_has_no_owner(nuclei):
    grid = build_tile_grid(np.array([[True, True, False]]), nuclei.size_um, 27)
    assert tile_owners(nuclei, grid).tolist() == [0, 0, -1]


def test_nuclei_and_clear_pixels_vote_beside_the_encoder():
    nuclei = three(typed(*NUCLEUS_TYPES, confidence=[1, 1, 1]))
    settings = SuperpixelSettings(type_weights=(10, 20, 30), clear_weight=8)
    known = nuclei, np.array([0, 1, 1]), np.array([100.0, 400, 100, 100])
    logits, clear = torch.tensor([[0.0, 0, 1, 0]] * 4), np.array([0, 0.5, 1, 0])
    found = composition(*known, logits, clear, settings)
    votes = torch.tensor([[2, 0, 1, -4], [0, 2, 1.6, 0], [0, 0, 1, 4], [0, 0, 1, -4]])
    torch.testing.assert_close(found[:, 3:], votes.softmax(dim=1))
    classes = likeliest_classes(found)
    assert classes.names.tolist() == ["epithelium", "lymphocytes", "empty", "stroma"]
    assert classes.confidence[2] == round(np.e**4 / (2 + np.e + np.e**4), 3)

    without_a_head = composition(*known, None, clear, settings)
    assert without_a_head[:, :3].equal(found[:, :3])
    assert without_a_head[:, 3:].equal(torch.zeros(4, 4))


def test_painted_nuclei_take_the_nearest_type_at_any_resolution(nuclei):
    painted = boxes((15, 40), (30, 80), (13, 37, 2, 2), (0, 0, 1, 1), (2, 0, 1, 1))
    types = painted.typed_like(nuclei).types
    assert types.names.tolist() == ["stromal", "epithelial", "epithelial"]
    assert types.confidence.tolist() == [1, 0.8, 0.8]
    none = boxes((3, 3), (30, 80), types=typed())
    assert painted.typed_like(three()).types is painted.typed_like(none).types is None
    assert len(none.typed_like(nuclei).types.names) == 0


def test_the_last_retyping_on_a_nucleus_wins_and_others_are_ignored(nuclei):
    points = {
        (12, 25): "stromal",
        (13, 29): "epithelial",
        (5, 50): "lymphocyte",
        (-1, 5): "lymphocyte",
        (1, 500): "lymphocyte",
    }
    types = nuclei.retyped(np.array([*points]), [*points.values()]).types
    assert types.names.tolist() == ["epithelial", "epithelial", "stromal"]
    assert types.confidence.tolist() == [0.8, 1, 1]
    assert (nuclei.types.names[1], nuclei.types.confidence[1]) == ("lymphocyte", 0.5)


def test_a_longer_name_is_not_cut_and_untyped_nuclei_stay_so():
    point = np.array([[1, 5]])
    assert three(typed(*["dead"] * 3)).retyped(point, ["lymphocyte"]).types.names[0] == "lymphocyte"
    assert three().retyped(point, ["lymphocyte"]).types is None


def test_a_retyping_is_in_the_slides_pixels(nuclei):
    region = Region(blank((30, 80)).pixels, (30, 80), origin=(1000, 200), source_shape=(120, 160))
    mark = Retyping(x=200 + 62 / 0.5, y=1000 + 21 / 0.25, type="lymphocyte")
    assert with_retypings(nuclei, region, [mark]).types.names[2] == "lymphocyte"


def test_clear_is_bright_and_even_or_outside_the_tissue():
    green = np.full((40, 80), 140, np.uint8)
    green[10:20, 10:20] = 245  # A lumen.
    green[10:20, 30:40] = np.resize([215, 245], 10)  # Pale collagen.
    region, tissue = Region(np.dstack([green] * 3), (80, 160)), np.ones((20, 40), bool)
    tissue[:, 30:] = False
    expected = np.zeros((40, 80), bool)
    expected[10:20, 10:20] = expected[:, 60:] = True
    np.testing.assert_array_equal(find_clear(region, tissue), expected)
    assert find_clear(region, np.zeros_like(tissue)).all()


def test_points_take_the_outlines_that_were_found():
    shared, beside, stray = (2, 2, 4, 12), (20, 2, 2, 2), (30, 30, 3, 3)
    found = boxes((40, 40), (40, 40), shared, beside, stray).labels
    points, types = np.array([(3, 3), (3, 12), (20, 5), (10, 30)]), np.array([0, 1, 2, 1])
    tile = tile_from_points(np.zeros((40, 40, 3), np.uint8), 1.0, points, types, found)
    assert (tile.labels[2:6, 2:8] == 1).all()
    assert (tile.labels[2:6, 8:14] == 2).all()
    assert (tile.labels[20:22, 2:4] == 3).all()
    # A disc of 2.3 µm holds 21 pixels.
    assert np.bincount(tile.labels.ravel())[[1, 2, 4]].tolist() == [24, 24, 21]
    assert tile.types[*points.T].tolist() == [1, 2, 3, 2]
    assert (tile.types[3, 7], tile.labels[31, 31]) == (0, 0)
    # On the missed point, around it, beyond that, on the stray nucleus, and beside a found one.
    places = np.array([(10, 30), (10, 34), (10, 35), (31, 31), (7, 3)])
    assert tile.certainty[*places.T].tolist() == [1, 0, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("truth", "found", "count"),
    [
        ([0, 10], [3, 13.1], 1),
        ([0, 1, 2], [1], 1),
        ([0], [-1, 1], 1),
        ([0, 4], [1.5, -2.5], 2),  # Pairing the closest first would give one.
        ([0], [], 0),
        ([], [0], 0),
    ],
)
def test_each_point_is_matched_once_within_3_um(truth, found, count):
    on_a_line = (np.outer(each, [0, 1]) for each in (truth, found))
    assert matched_points(*on_a_line) == count


def test_the_bundled_model_types_every_nucleus_and_superpixel(skin_analysis):
    types, classes = skin_analysis.nuclei.types, skin_analysis.tissue_classes
    assert (len(types.names), len(classes.names)) == (
        skin_analysis.n_nuclei,
        len(skin_analysis.regions),
    )
    assert {*types.names} <= {*NUCLEUS_TYPES}
    assert {*classes.names} <= {*TISSUE_CLASSES}
    assert 0.333 <= types.confidence.min() <= types.confidence.max() <= 1


def test_only_the_models_own_organ_gets_a_lesion_map(skin, skin_analysis, trusting_models):
    assert (skin_analysis.lesion, skin_analysis.measurements.get("lesion_mm2")) == (None, None)
    lesion = napari_hact.classify(skin, 0.5, model=trusting_models / "breast-hact").lesion
    assert lesion.shape == (4, 5)
    assert 0 <= lesion.min() <= lesion.max() <= 1
