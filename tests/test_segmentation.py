import numpy as np
import pytest
from skimage.draw import disk
from skimage.measure import label

from napari_hact.entities.nuclei import edges, split_nuclei
from napari_hact.entities.segmentation import Segmentation
from napari_hact.entities.superpixels import merge_by_colour
from napari_hact.images.region import Region
from napari_hact.spec.preprocessing import NucleiSettings
from napari_hact.training.evaluation.scores import instance_scores
from napari_hact.training.fit.nuclei import hover_targets


def from_maps(maps):
    return split_nuclei(maps[0] > 0, edges(maps[1], maps[2]), NucleiSettings().max_edge)


def test_the_scores_of_a_worked_example():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0]])
    found = np.array([[7, 7, 7, 0, 0, 0, 0, 0, 3]])
    assert instance_scores(truth, found) == pytest.approx((3 / 7, 0.75 / 2))
    assert instance_scores(truth, truth) == (1, 1)
    assert instance_scores(truth, 0 * truth) == (0, 0)


@pytest.mark.parametrize("second", [(20, 33), (33, 20), (29, 29), (29, 11)])
def test_touching_nuclei_are_split_in_any_direction(second):
    truth = np.zeros((50, 50), np.int32)
    truth[disk((20, 20), 8)], truth[disk(second, 8)] = 1, 2
    assert label(truth > 0).max() == 1
    found = from_maps(np.moveaxis(hover_targets(truth), 2, 0).copy())
    assert found.max() == 2
    assert min(instance_scores(truth, found)) > 0.9


def test_tiled_and_untiled_nuclei_agree(skin_analysis, model):
    image = skin_analysis.normalised.pixels
    whole, tiled = (from_maps(model.nuclei.maps(image, tile_size=n)[:3]) for n in (2048, 128))
    assert whole.max() > 100
    assert min(instance_scores(whole, tiled)) > 0.98


def test_labels_survive_enlargement(skin_analysis):
    nuclei = skin_analysis.nuclei
    large = nuclei.labels_on((2 * 401, 2 * 473))
    assert len(np.unique(large)) == len(nuclei) + 1
    assert min(instance_scores(nuclei.labels.repeat(2, 0).repeat(2, 1), large)) > 0.88


def test_regions_cover_the_tissue_in_connected_pieces(skin_analysis):
    regions = skin_analysis.regions
    assert regions.labels.min() == 1
    assert 8 < len(regions) == label(regions.labels, connectivity=2).max() < 95


@pytest.mark.parametrize(
    ("threshold", "max_pixels", "expected"),
    [(0.05, 999, [1, 1, 1, 2, 3]), (0, 999, [1, 2, 3, 4, 5]), (0.05, 8, [1, 1, 2, 3, 4])],
)
def test_only_similar_neighbours_merge(threshold, max_pixels, expected):
    pink, purple = (230, 150, 200), (90, 40, 140)
    image = np.array([[pink, pink, pink, purple, pink]] * 4, np.uint8)
    labels = np.tile(np.arange(1, 6, dtype=np.int32), (4, 1))
    assert merge_by_colour(labels, image, threshold, max_pixels)[0].tolist() == expected


def test_a_users_labels_may_have_any_numbers():
    labels = np.array([[0, 2**40], [70_000, 70_000]])
    adopted = Segmentation.from_labels(labels, Region(np.zeros((2, 2, 3), np.uint8), (4, 8)))
    assert adopted.labels.tolist() == [[0, 2], [1, 1]]
    assert adopted.centroids_um.tolist() == [[3, 4], [1, 6]]
    assert adopted.areas_um2.tolist() == [16, 8]
