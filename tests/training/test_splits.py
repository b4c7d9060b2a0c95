from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_hact.entities.tissue import tissue_mask
from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.near_duplicates import fingerprint, matches, repeats
from napari_hact.training.splits.assignment import (
    LEFT_OUT,
    TEST,
    TRAIN,
    UNASSIGNED,
    VALIDATION,
    folds,
    related_groups,
    split,
)
from napari_hact.training.splits.provenance import NO_MEMORY, Memory, load_memory, save_memory


def signs_of(image, mpp=0.5):
    image = np.ascontiguousarray(image)
    return fingerprint(Picture(image).region(mpp), tissue_mask(image))


def drawn(labels, groups, given=None, earlier=None, seed=0):
    free = np.full(len(labels), UNASSIGNED)
    given, earlier = (free if each is None else np.array(each) for each in (given, earlier))
    return split(np.array(labels), np.array(groups), given, earlier, seed=seed, min_groups=3)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(3, 12))
def test_every_side_has_every_class_and_no_group_is_on_two(seed, n_classes, per_class):
    sizes = np.random.default_rng(seed).integers(1, 6, n_classes * per_class)
    groups = np.arange(len(sizes)).repeat(sizes)
    labels = groups % n_classes
    sides = drawn(labels, groups, seed=seed)
    assert len(set(zip(groups, sides, strict=True))) == len(sizes)
    assert len(set(zip(labels, sides, strict=True))) == 3 * n_classes
    assert (sides == drawn(labels, groups, seed=seed)).all()


def test_the_shares_and_the_seed():
    labels, groups = np.tile([0, 1], 50), np.arange(100)
    assert np.bincount(drawn(labels, groups)).tolist() == [68, 16, 16]
    assert (drawn(labels, groups) != drawn(labels, groups, seed=1)).any()


def test_a_patient_on_both_sides_of_a_given_split_leaves_the_training_side():
    given = [TRAIN, TRAIN, VALIDATION, TEST, TRAIN, UNASSIGNED]
    sides = drawn([0] * 6, [0, 1, 2, 3, 3, 3], given)
    assert sides.tolist() == [TRAIN, TRAIN, VALIDATION, TEST, LEFT_OUT, TEST]


def test_cases_keep_the_side_that_the_starting_model_had_them_on():
    labels, groups = np.tile([0, 1], 23), np.arange(46)
    first = drawn(labels[:40], groups[:40])
    second = drawn(labels, groups, earlier=[*first, *[UNASSIGNED] * 6], seed=5)
    assert second.tolist() == [*first, *[TRAIN] * 6]


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_folds_keep_groups_whole_and_classes_even(seed, count):
    groups = np.arange(30).repeat(np.random.default_rng(seed).integers(1, 4, 30))
    dealt = folds(groups % 3, groups, count, seed)
    assert len(set(zip(groups, dealt, strict=True))) == 30
    assert len(set(zip(groups % 3, dealt, strict=True))) == 3 * count


@pytest.mark.parametrize(
    "change",
    [
        np.rot90,
        np.flipud,
        lambda image: resize(image, (300, 354)),
        lambda image: imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(image, 60)),
    ],
)
def test_an_image_is_recognised_after_a_change(change, skin, tiles):
    others = [signs_of(each) for each in (*tiles["Sparse"], skin)]
    assert repeats([signs_of(change(skin))], others).tolist() == [[0], [8]]


@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 3), st.floats(0.3, 0.8))
def test_a_crop_is_recognised_and_other_tissue_is_not(top, left, turns, mpp):
    pixels = read_picture(SAMPLE).pixels
    halves = [signs_of(pixels[:, :400]), signs_of(pixels[:, 400:])]
    crop = np.rot90(pixels[150 + top :, 400 + left // 3 :][:360, :360][::-1], turns)
    crop = resize(np.ascontiguousarray(crop), (side := round(360 * 0.5 / mpp), side))
    assert matches([signs_of(crop, 360 * 0.5 / side)], halves).tolist() == [[0], [1]]


def test_a_stored_memory_knows_a_crop_and_keeps_the_whole(skin, tmp_path):
    whole, crop, other_crop = map(signs_of, (skin, skin[:, :220], skin[:, 250:]))
    memory = NO_MEMORY.extended(Memory([whole], np.array([TRAIN])))
    for _ in range(2):
        memory = memory.extended(Memory([crop], np.array([TRAIN])))
    save_memory(memory, tmp_path / "memory")
    stored, blank = load_memory(tmp_path / "memory"), signs_of(np.full_like(skin, 240))
    assert len(stored.sides) == 2
    assert stored.sides_of([other_crop, blank]).tolist() == [TRAIN, UNASSIGNED]


def test_patients_slides_and_repeats_join_cases(tiles):
    details = [("007", ""), ("7", "s"), ("", "S"), ("", ""), ("", ""), ("8", "")]
    cases = [Case("", Path(), "", patient, slide) for patient, slide in details]
    signs = [signs_of(tiles["Crowded"][n]) for n in (0, 1, 2, 3, 3, 4)]
    assert related_groups(cases, signs).tolist() == [0, 0, 0, 1, 1, 2]


def test_cores_of_one_size_and_place_are_not_repeats(tiles):
    disc = np.hypot(*(np.mgrid[:176, :176] - 84))[..., None] < 70
    signs = [signs_of(np.where(disc, each, np.uint8(245))) for each in tiles["Crowded"]]
    assert matches(signs, signs).tolist() == [list(range(8))] * 2
