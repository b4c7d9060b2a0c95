from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_hact.entities.tissue import tissue_mask
from napari_hact.images.grids import resize
from napari_hact.training.datasets.cases import Case
from napari_hact.training.fingerprints import fingerprint, matches
from napari_hact.training.splits import (
    LEFT_OUT,
    TEST,
    TRAIN,
    UNASSIGNED,
    VALIDATION,
    folds,
    related_groups,
    split,
)


def signs_of(image):
    return fingerprint(image, tissue_mask(np.ascontiguousarray(image)))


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
    others = np.array([signs_of(each) for each in (*tiles["Sparse"], skin)])
    assert matches(signs_of(change(skin))[None], others).tolist() == [[0], [8]]


def test_patients_slides_and_repeats_join_cases(tiles):
    details = [("007", ""), ("7", "s"), ("", "S"), ("", ""), ("", ""), ("8", "")]
    cases = [Case("", Path(), "", patient, slide) for patient, slide in details]
    signs = np.array([signs_of(tiles["Crowded"][n]) for n in (0, 1, 2, 3, 3, 4)])
    assert related_groups(cases, signs).tolist() == [0, 0, 0, 1, 1, 2]


def test_cores_of_one_size_and_place_are_not_repeats(tiles):
    disc = np.hypot(*(np.mgrid[:176, :176] - 84))[..., None] < 70
    signs = np.array([signs_of(np.where(disc, each, np.uint8(245))) for each in tiles["Crowded"]])
    assert matches(signs, signs).tolist() == [list(range(8))] * 2
