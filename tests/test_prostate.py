"""The prostate model, on the biopsy whose slide it left out, and what is measured on its map."""

import cv2
import numpy as np
import pytest
import shapely

import napari_hact
from napari_hact.analysis.maps import NO_MAPS, likeliest_patterns
from napari_hact.analysis.measurements import measure
from napari_hact.analysis.streaming import analyse_streamed
from napari_hact.graphs.structure import build_tile_grid
from napari_hact.images.grids import resize_nearest
from napari_hact.images.reading import read_picture
from napari_hact.review.diagnoses import label_of
from napari_hact.review.stored_maps import pack_maps, unpack_maps
from napari_hact.runtime.progress import silent
from napari_hact.spec.answer import ModelNote

MPP = 0.486
SLIDE = "prostate/panda/006f6aa35a78965c92fffd1fbd53a058"


@pytest.fixture(scope="module")
def prostate():
    return napari_hact.load_model("prostate-ms-rgcn", "cpu")


@pytest.fixture(scope="module")
def biopsy(data, prostate):
    return napari_hact.classify(data / f"{SLIDE}.tiff", MPP, model=prostate)


def with_patterns(patterns):
    """From a grid of 40 µm tiles, where -1 is glass."""
    tiles = build_tile_grid(patterns >= 0, tuple(40.0 * np.array(patterns.shape)), 40)
    return NO_MAPS.extended(tiles=tiles).with_patterns(np.eye(4)[patterns[patterns >= 0]])


@pytest.mark.slow
def test_the_biopsys_cancer_is_found_and_mapped(biopsy, data):
    assert biopsy.answer.headline(ModelNote.of(biopsy.card)).title.startswith("Cancer")
    assert "GG3" in biopsy.among
    assert biopsy.nuclei.types is None
    glands = read_picture(data / f"{SLIDE}_mask.tiff").pixels[::4, ::4, 0] >= 3
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (51, 51))
    tumour = cv2.morphologyEx(glands.view(np.uint8), cv2.MORPH_CLOSE, disc).view(bool)
    mapped = resize_nearest(biopsy.lesion, tumour.shape) >= 0.5
    assert 2 * (mapped & tumour).sum() / (mapped.sum() + tumour.sum()) > 0.75
    assert (
        2.6
        < biopsy.measurements["tumour_length_mm"]
        < biopsy.measurements["tissue_length_mm"]
        < 3.8
    )


@pytest.mark.slow
def test_a_streamed_biopsy_gets_the_same_map_and_measures(biopsy, data, prostate):
    streamed = analyse_streamed(read_picture(data / f"{SLIDE}.tiff").extent(MPP), prostate, silent)
    assert streamed.among == biopsy.among
    assert np.mean((streamed.lesion > 0.5) == (biopsy.lesion > 0.5)) > 0.9
    for name in ("tumour_share", "tumour_length_mm", "tissue_length_mm"):
        assert streamed.measurements[name] == pytest.approx(biopsy.measurements[name], rel=0.15)


@pytest.mark.slow
def test_each_model_names_the_other_for_its_organ(data, model, prostate):
    piece = shapely.box(500, 5000, 1700, 6200)
    wrong = napari_hact.classify(data / f"{SLIDE}.tiff", MPP, model=model, outline=piece)
    assert (wrong.status, wrong.looks_like) == ("unfamiliar", "prostate")
    assert "prostate-ms-rgcn" in wrong.message
    breast = napari_hact.classify(data / "bach-more/Invasive/iv058.jpg", 0.5, model=prostate)
    assert (breast.status, breast.looks_like, breast.patterns) == ("unfamiliar", "breast", None)
    assert "tumour_share" not in breast.measurements


@pytest.mark.slow
def test_a_region_of_150_um_gets_probabilities(data, prostate):
    piece = shapely.box(1000, 5800, 1308, 6108)
    small = napari_hact.classify(data / f"{SLIDE}.tiff", MPP, model=prostate, outline=piece)
    assert small.answer.is_meaningful
    assert sum(small.probabilities.values()) == pytest.approx(1)


def test_a_pattern_must_outweigh_all_the_higher_ones():
    given = np.array(
        [(0.5, 0.5, 0, 0), (0.4, 0.35, 0.25, 0), (0.1, 0.4, 0.3, 0.2), (0, 0, 0.4, 0.6)]
    )
    assert likeliest_patterns(given).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("is_upright", [False, True])
def test_tumour_is_measured_along_each_core_without_its_gaps(is_upright):
    patterns = np.full((20, 100), -1)
    patterns[:5], patterns[10:15, :50], patterns[18, 80] = 0, 0, 0
    patterns[:5, 10:30], patterns[:5, 60:65], patterns[10:15, :25] = 1, 2, 3
    found = measure(with_patterns(patterns.T if is_upright else patterns), 1, with_lesion=True)
    assert found == pytest.approx(
        {
            "tumour_share": 250 / 751,
            "pattern_3_share": 0.4,
            "pattern_4_share": 0.1,
            "pattern_5_share": 0.5,
            "tumour_length_mm": 2.0,
            "tissue_length_mm": 6.0,
        },
        abs=1e-4,
    )


def test_benign_tissue_has_no_shares_of_patterns():
    found = measure(with_patterns(np.zeros((5, 25), int)), 1, with_lesion=True)
    assert found == {"tumour_share": 0, "tumour_length_mm": 0, "tissue_length_mm": 1}


def test_a_review_keeps_the_pattern_map_and_refuses_a_wrong_one():
    maps = with_patterns(np.arange(12).reshape(3, 4) % 4)
    made = maps.made | {"attention": np.full(12, 1 / 12)}
    np.testing.assert_array_equal(unpack_maps(pack_maps(made), NO_MAPS)["patterns"], maps.patterns)
    with pytest.raises(ValueError, match="wrong form"):
        unpack_maps(pack_maps(made | {"patterns": maps.patterns[1:]}), NO_MAPS)


@pytest.mark.parametrize(
    ("typed", "label"),
    [("3+4", "GG2"), ("Gleason 4 + 3 = 7", "GG3"), ("grade group 5", "GG5"), ("3+4=8", None)],
)
def test_a_typed_gleason_score_counts_as_its_grade_group(typed, label, prostate):
    assert label_of(typed, ModelNote.of(prostate.card), {}) == label
