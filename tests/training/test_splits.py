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
from napari_hact.runtime.weights import write_tensors
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.near_duplicates import duplicates, near_duplicates, signature_of
from napari_hact.training.splits.assignment import (
    LEFT_OUT,
    TEST,
    TRAIN,
    UNASSIGNED,
    VALIDATION,
    assign_folds,
    assign_splits,
    related_groups,
)
from napari_hact.training.splits.provenance import NO_PROVENANCE, Provenance, load_provenance


def signed(image, mpp=0.5):
    image = np.ascontiguousarray(image)
    return signature_of(Picture(image).region(mpp), tissue_mask(image))


def drawn(labels, groups, given=None, earlier=None, seed=0):
    free = np.full(len(labels), UNASSIGNED)
    given, earlier = (free if each is None else np.array(each) for each in (given, earlier))
    return assign_splits(
        np.array(labels), np.array(groups), given, earlier, seed=seed, min_groups=3
    )


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(3, 12))
def test_every_split_has_every_class_and_no_group_is_in_two(seed, n_classes, per_class):
    sizes = np.random.default_rng(seed).integers(1, 6, n_classes * per_class)
    groups = np.arange(len(sizes)).repeat(sizes)
    labels = groups % n_classes
    splits = drawn(labels, groups, seed=seed)
    assert len(set(zip(groups, splits, strict=True))) == len(sizes)
    assert len(set(zip(labels, splits, strict=True))) == 3 * n_classes
    assert (splits == drawn(labels, groups, seed=seed)).all()


def test_the_shares_and_the_seed():
    labels, groups = np.tile([0, 1], 50), np.arange(100)
    assert np.bincount(drawn(labels, groups)).tolist() == [68, 16, 16]
    assert (drawn(labels, groups) != drawn(labels, groups, seed=1)).any()


def test_a_patient_in_two_given_splits_leaves_the_training_split():
    given = [TRAIN, TRAIN, VALIDATION, TEST, TRAIN, UNASSIGNED]
    splits = drawn([0] * 6, [0, 1, 2, 3, 3, 3], given)
    assert splits.tolist() == [TRAIN, TRAIN, VALIDATION, TEST, LEFT_OUT, TEST]


def test_cases_keep_the_split_that_the_starting_model_had_them_in():
    labels, groups = np.tile([0, 1], 23), np.arange(46)
    first = drawn(labels[:40], groups[:40])
    second = drawn(labels, groups, earlier=[*first, *[UNASSIGNED] * 6], seed=5)
    assert second.tolist() == [*first, *[TRAIN] * 6]


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_folds_keep_groups_whole_and_classes_even(seed, count):
    groups = np.arange(30).repeat(np.random.default_rng(seed).integers(1, 4, 30))
    folds = assign_folds(groups % 3, groups, count, seed)
    assert len(set(zip(groups, folds, strict=True))) == 30
    assert len(set(zip(groups % 3, folds, strict=True))) == 3 * count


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
    others = [signed(each) for each in (*tiles["Sparse"], skin)]
    assert duplicates([signed(change(skin))], others).tolist() == [[0], [8]]


@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 3), st.floats(0.3, 0.8))
def test_a_crop_is_recognised_and_other_tissue_is_not(top, left, turns, mpp):
    pixels = read_picture(SAMPLE).pixels
    halves = [signed(pixels[:, :400]), signed(pixels[:, 400:])]
    crop = np.rot90(pixels[150 + top :, 400 + left // 3 :][:360, :360][::-1], turns)
    crop = resize(np.ascontiguousarray(crop), (side := round(360 * 0.5 / mpp), side))
    assert near_duplicates([signed(crop, 360 * 0.5 / side)], halves).tolist() == [[0], [1]]


def test_a_stored_provenance_knows_a_crop_and_keeps_the_whole(skin, tmp_path):
    whole, crop, other_crop = map(signed, (skin, skin[:, :220], skin[:, 250:]))
    provenance = NO_PROVENANCE.extended(Provenance([whole], np.array([TRAIN])))
    for _ in range(2):
        provenance = provenance.extended(Provenance([crop], np.array([TRAIN])))
    write_tensors(provenance.tensors(), tmp_path / "provenance")
    stored, blank = load_provenance(tmp_path / "provenance"), signed(np.full_like(skin, 240))
    assert len(stored.splits) == 2
    assert stored.splits_of([other_crop, blank]).tolist() == [TRAIN, UNASSIGNED]


def test_patients_slides_and_duplicates_join_cases(tiles):
    details = [("007", ""), ("7", "s"), ("", "S"), ("", ""), ("", ""), ("8", "")]
    cases = [Case("", Path(), "", patient, slide) for patient, slide in details]
    signatures = [signed(tiles["Crowded"][n]) for n in (0, 1, 2, 3, 3, 4)]
    assert related_groups(cases, signatures).tolist() == [0, 0, 0, 1, 1, 2]


def test_cores_of_one_size_and_place_are_not_duplicates(tiles):
    disc = np.hypot(*(np.mgrid[:176, :176] - 84))[..., None] < 70
    signatures = [signed(np.where(disc, each, np.uint8(245))) for each in tiles["Crowded"]]
    assert near_duplicates(signatures, signatures).tolist() == [list(range(8))] * 2
