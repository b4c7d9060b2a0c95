"""Whatever a file holds, a parser gives a result or a message. Outlines have their own tests."""

import io
import json
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from made_slides import write_aperio, write_ome

from napari_hact.analysis.opinion import ModelNote
from napari_hact.analysis.packing import pack, unpack
from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import read_review
from napari_hact.images.reading import read_picture
from napari_hact.models.folder import read_card
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import HactError, InputError
from napari_hact.training.datasets.table import read_cases_table

STORED = Path(__file__).parent / "stored" / "review-1.hact"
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


@contextmanager
def result_or_message():
    """Any error but ours fails the test, and ours must be in words."""
    with suppress(HactError):
        try:
            yield
        except HactError as error:
            assert len(str(error).split()) > 3  # noqa: PT017
            raise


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
    with result_or_message():
        review = read_review(folder / "any.hact")
        for write in (write_regions, write_nuclei, write_review_geojson, write_report):
            with result_or_message():
                write(review, folder / "export")


def stored_members():
    with zipfile.ZipFile(STORED) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@given(st.data())
def test_a_cut_review_gives_a_message_or_its_own_content(scratch, draws):
    content = bytearray(STORED.read_bytes())
    place = draws.draw(st.integers(0, len(content) - 1))
    content[place:] = content[place + draws.draw(st.sampled_from([1, 100, 10**7])) :]
    (path := scratch / "any.hact").write_bytes(content)
    try:
        outcome = read_review(path) == read_review(STORED)
    except InputError as error:
        outcome = str(error).startswith("any.hact")
    assert outcome


@settings(max_examples=100)
@given(st.data())
def test_any_field_of_a_review(scratch, draws):
    members = stored_members()
    manifest = with_an_odd_value(json.loads(members["review.json"]), draws)
    exported(members | {"review.json": json.dumps(manifest)}, scratch)


@settings(max_examples=100)
@given(st.data(), ODD_ARRAYS)
def test_any_array_of_a_review(scratch, draws, change):
    members = stored_members()
    name = draws.draw(st.sampled_from([each for each in members if each.endswith(".npz")]))
    arrays = unpack(members[name])
    key = draws.draw(st.sampled_from(list(arrays)))
    arrays[key] = change(arrays[key])
    changed = pack({key: each for key, each in arrays.items() if each is not None})
    exported(members | {name: changed}, scratch)


def test_a_review_cannot_hold_a_pickle():
    np.savez(content := io.BytesIO(), labels=np.array([print], object))
    with pytest.raises(InputError, match="damaged"):
        unpack(content.getvalue())


@settings(max_examples=200)
@given(st.data())
def test_any_field_of_a_card(scratch, draws):
    card = with_an_odd_value(json.loads((BUNDLED / "breast-hact/card.json").read_bytes()), draws)
    (scratch / "card.json").write_text(json.dumps(card))
    with result_or_message():
        assert len(ModelNote.of(read_card(scratch)).classes) > 1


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


@settings(max_examples=200)
@given(st.data())
def test_any_byte_of_a_tiffs_tags(tiffs, scratch, draws):
    content = bytearray(draws.draw(st.sampled_from(tiffs)))
    for place, value in draws.draw(
        st.lists(st.tuples(st.integers(-700, 400), st.integers(0, 255)), max_size=3)
    ):
        content[place] = value
    (path := scratch / "any.tif").write_bytes(content)
    with result_or_message():
        pixels = read_picture(path).region().pixels
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*'",;\t\r\n\0/\\.~é', "a.png", "val", "0,5"]) | st.text(max_size=2))
)
def test_any_rows_of_a_table(scratch, pieces):
    (scratch / "a.png").touch()
    (path := scratch / "any.csv").write_text("image,label,split,mpp\n" + "".join(pieces), "utf-8")
    with result_or_message():
        assert all(case.path.is_file() and case.label for case in read_cases_table(path).cases)
