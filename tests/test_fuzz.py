"""Whatever a file holds, a parser gives a result or a message. Outlines have their own tests."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from fuzzing import Outcomes
from hypothesis import given, settings
from hypothesis import strategies as st
from made_slides import write_aperio, write_ome

from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import read_review
from napari_hact.images.reading import read_picture
from napari_hact.review.packing import pack, unpack
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import InputError
from napari_hact.spec.answer import ModelNote
from napari_hact.spec.folder import read_card
from napari_hact.training.datasets.table import read_cases_table

STORED = Path(__file__).parent / "stored" / "review-3.hact"
ODD_VALUES = st.sampled_from([None, True, 0, -1, 10**30, 1e300, "", "../x", [], [0, 0], {}])
ODD_ARRAYS = st.sampled_from(
    [
        lambda array: array.ravel()[:1],
        lambda array: array[..., None],
        lambda array: array[:-1] if array.ndim else array,
        lambda array: np.full(array.shape, "x"),
        lambda array: np.full(array.shape, 2**31 - 1, np.int32),
        lambda array: np.full(array.shape, -5),
        lambda array: np.full(array.shape, np.nan),
        lambda array: None,
    ]
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def with_an_odd_value(document, draws):
    keys = list(document if isinstance(document, dict) else range(len(document)))
    key = draws.draw(st.sampled_from(keys))
    if document[key] and isinstance(document[key], dict | list) and draws.draw(st.integers(0, 9)):
        with_an_odd_value(document[key], draws)
    else:
        document[key] = draws.draw(ODD_VALUES)
    return document


def exported(members, folder):
    with zipfile.ZipFile(folder / "any.hact", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    review, exports = read_review(folder / "any.hact"), Outcomes()
    for write in (write_regions, write_nuclei, write_review_geojson, write_report):
        (folder / "export").unlink(missing_ok=True)
        with exports:
            write(review, folder / "export")
            assert (folder / "export").stat().st_size
    if exports.refused:
        raise InputError("One of the exports was refused.")


def stored_members():
    with zipfile.ZipFile(STORED) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_cut_review_gives_a_message_or_its_own_content(scratch):
    def outcome(content):
        (path := scratch / "any.hact").write_bytes(content)
        try:
            return read_review(path)
        except InputError as error:
            return str(error).split()[0]

    whole, review = STORED.read_bytes(), read_review(STORED)

    @given(st.integers(0, len(whole) - 1), st.sampled_from([1, 100, 10**7]))
    def fuzz(place, length):
        assert outcome(whole[:place] + whole[place + length :]) in (review, "any.hact")

    fuzz()
    assert outcome(whole) == review


def test_any_field_of_a_review(scratch):
    members, outcomes = stored_members(), Outcomes()

    @settings(max_examples=100)
    @given(st.data())
    def fuzz(draws):
        manifest = with_an_odd_value(json.loads(members["review.json"]), draws)
        with outcomes:
            exported(members | {"review.json": json.dumps(manifest)}, scratch)

    exported(members, scratch)
    fuzz()
    outcomes.assert_both(0.03)


def test_any_array_of_a_review(scratch):
    members, outcomes = stored_members(), Outcomes()

    @settings(max_examples=100)
    @given(st.data(), ODD_ARRAYS)
    def fuzz(draws, change):
        name = draws.draw(st.sampled_from([each for each in members if each.endswith(".npz")]))
        arrays = unpack(members[name])
        key = draws.draw(st.sampled_from(list(arrays)))
        arrays[key] = change(arrays[key])
        changed = pack({key: each for key, each in arrays.items() if each is not None})
        with outcomes:
            exported(members | {name: changed}, scratch)

    exported(members | {n: pack(unpack(members[n])) for n in members if ".npz" in n}, scratch)
    fuzz()
    outcomes.assert_both(0.03)


def test_a_review_cannot_hold_a_pickle():
    np.savez(content := io.BytesIO(), labels=np.array([print], object))
    with pytest.raises(InputError, match="damaged"):
        unpack(content.getvalue())


def test_any_field_of_a_card(scratch):
    text, outcomes = (BUNDLED / "breast-hact/card.json").read_bytes(), Outcomes()

    def classes(card):
        (scratch / "card.json").write_text(json.dumps(card))
        return list(ModelNote.of(read_card(scratch)).classes)

    @settings(max_examples=200)
    @given(st.data())
    def fuzz(draws):
        card = with_an_odd_value(json.loads(text), draws)
        with outcomes:
            assert len(classes(card)) > 1

    assert classes(json.loads(text)) == list(json.loads(text)["classes"])
    fuzz()
    outcomes.assert_both(0.03)


@pytest.fixture(scope="module")
def tiffs(skin, scratch):
    piece = np.ascontiguousarray(skin[:256, :256])
    options = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(scratch / "imagej.tif", piece, **options)
    made = (
        write_ome(scratch / "a.ome.tif", piece, count=2),
        write_aperio(scratch / "a.svs", piece, count=2),
    )
    return [path.read_bytes() for path in (*made, scratch / "imagej.tif")]


def test_any_byte_of_a_tiffs_tags(tiffs, skin, scratch):
    outcomes = Outcomes()

    @settings(max_examples=200)
    @given(
        st.sampled_from(tiffs),
        st.lists(st.tuples(st.integers(-700, 400), st.integers(0, 255)), min_size=1, max_size=3),
    )
    def fuzz(whole, changes):
        content = bytearray(whole)
        for place, value in changes:
            content[place] = value
        with outcomes:
            found = pixels(content)
            assert (found.dtype, found.shape[2]) == (np.uint8, 3)

    def pixels(content):
        (path := scratch / "any.tif").write_bytes(content)
        return read_picture(path).region().pixels

    for whole in tiffs:
        np.testing.assert_array_equal(pixels(whole), skin[:256, :256])
    fuzz()
    outcomes.assert_both()


def test_any_rows_of_a_table(scratch):
    (scratch / "a.png").touch()
    outcomes, odd = Outcomes(), st.sampled_from([*'",;\t\r\n\0/\\.~é', "a.png", "val", "0,5"])

    @settings(max_examples=200)
    @given(st.lists(odd | st.text(max_size=2)))
    def fuzz(pieces):
        text = "image,label,split,mpp\na.png,Normal,val,0.5\n" + "".join(pieces)
        (path := scratch / "any.csv").write_text(text, "utf-8")
        with outcomes:
            first, *others = read_cases_table(path).cases
            assert (first.name, first.label, first.pixel_size) == ("a.png", "Normal", (0.5, 0.5))
            assert all(case.path.is_file() and case.label for case in others)

    fuzz()
    outcomes.assert_both()
