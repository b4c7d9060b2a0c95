import base64
import json
import re
import shutil
import zipfile
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import shapely
from bs4 import BeautifulSoup
from commands import rows_of
from made_answers import CLASSES, GROUPS, answer_fields, answering
from pydantic import ValidationError
from shapely.geometry import shape

from napari_hact.analysis.maps import MAP_NAMES
from napari_hact.analysis.stages import Stages
from napari_hact.entities.concepts import CONCEPTS
from napari_hact.exchange.outlines import read_outlines
from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import (
    WorkingCopies,
    WorkingCopy,
    is_slide_of,
    read_review,
    write_review,
)
from napari_hact.images.picture import Picture
from napari_hact.models.model import load_model
from napari_hact.review.classifying import results
from napari_hact.review.colouring import class_key
from napari_hact.review.marks import Correction, strokes_of
from napari_hact.review.packing import from_jpeg, pack
from napari_hact.review.review import Review, Roi, Slide
from napari_hact.review.wording import second_opinion_in_words
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import silent
from napari_hact.spec.answer import Answer, ModelNote

STORED = Path(__file__).parent / "stored"
FACTS = {"message": "", "n_nuclei": 1, "tissue_mm2": 1}
HOLED = shapely.box(100, 60, 800, 700) - shapely.box(300, 300, 400, 400)


@pytest.fixture(scope="module")
def picture(skin):
    return Picture(skin.repeat(2, 0).repeat(2, 1), (0.25, 0.25))


@pytest.fixture(scope="module")
def model(trusting_models):
    return load_model(trusting_models / "breast-hact", "cpu")


def classified(region, picture, *models):
    *_, (result, _) = results(region, picture.extent(None, region.outline), models, Stages, silent)
    return region.model_copy(update={"result": result})


@pytest.fixture(scope="module")
def review(picture, model, trusting_models):
    """One region with both opinions, one that is stale, and one that was never classified."""
    review = Review(slide=Slide.of(picture, "<i>.svs"), pixel_size=(0.25, 0.25), patient="P-77")
    review = review.with_outlines([("=A1", strokes_of(HOLED)), ("", strokes_of(HOLED)), ("", ())])
    second = load_model(trusting_models / "breast-ms-rgcn", "cpu")
    first = classified(review.regions[0], picture, model, second)
    first = first.model_copy(update={"diagnosis": "<script>x</script>", "comment": "@é\nnext"})
    return review.with_roi(first).with_roi(review.regions[1].revised(result=first.result))


def test_a_saved_review_comes_back_whole(review, tmp_path):
    write_review(review, tmp_path / "a.hact")
    assert read_review(tmp_path / "a.hact") == review


def test_a_later_format_asks_for_an_update(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.hact", "w") as archive:
        archive.writestr("review.json", '{"format_version": 99}')
    with pytest.raises(InputError, match="Update napari-hact"):
        read_review(tmp_path / "a.hact")


def test_a_review_knows_its_slide_by_its_look(review, picture):
    assert is_slide_of(review, Picture(picture.pixels // 4 * 4))
    assert not is_slide_of(review, Picture(picture.pixels[::-1]))


def test_an_unreadable_working_copy_is_set_aside_and_not_overwritten(review, home):
    copies = WorkingCopies()
    copies.keep("abc", WorkingCopy(review, "/slides/a.svs"))
    copies.write()
    assert WorkingCopies().find("abc") == WorkingCopy(review, "/slides/a.svs")
    (home / "reviews/abc.hact").write_bytes(b"torn")
    with pytest.raises(InputError, match="could not be restored"):
        copies.find("abc")
    assert [path.read_bytes() for path in (home / "reviews").glob("abc-*")] == [b"torn"]


def test_two_windows_on_one_slide_do_not_overwrite_each_other(review, home):
    windows = WorkingCopies(), WorkingCopies()
    for window, patient in zip((windows[0], *windows), "abc", strict=True):
        window.keep("abc", WorkingCopy(review.model_copy(update={"patient": patient})))
        window.write()
    assert {read_review(path).patient for path in (home / "reviews").iterdir()} == {"b", "c"}


def test_corrections_hold_when_the_outline_grows(review, picture, model):
    region = review.regions[0]
    labels = np.zeros_like(region.result.maps().nuclei.labels)
    labels[20:30, 40:50] = labels[200:210, 300:310] = 1
    painted = Correction(place=region.result.place, labels=pack({"labels": labels}))
    region = region.revised(corrections={"nuclei": painted})
    assert classified(region, picture, model).result.opinions[0].n_nuclei == 2
    nuclei = classified(region.revised(strokes=()), picture, model).result.maps().nuclei
    points = shapely.points(nuclei.centroids_um[:, ::-1] / 0.25)
    within = shapely.get_coordinates(points[shapely.within(points, HOLED.buffer(-3))])
    np.testing.assert_allclose(within, [(190, 110), (710, 470)], atol=0.1)
    assert len(nuclei) > 20


def test_corrected_tissue_regions_are_what_is_classified(review, picture, model):
    region = review.regions[0]
    labels, before = region.result.maps().superpixels.labels, region.result.opinions[0]
    painted = Correction(place=region.result.place, labels=pack({"labels": labels * (labels > 3)}))
    result = classified(region.revised(corrections={"regions": painted}), picture, model).result
    assert result.own_labels == ("regions",)
    np.testing.assert_array_equal(result.maps().superpixels.labels > 0, labels > 3)
    assert result.opinions[0].probabilities != before.probabilities


def test_regions_without_nuclei_or_tissue_are_exported(review, picture, model, tmp_path):
    region = review.regions[0]
    none = Correction(place=region.result.place, labels=pack({"labels": np.zeros((9, 9), int)}))
    bare = classified(region.revised(corrections={"nuclei": none}), picture, model)
    tiny = classified(
        review.regions[1].revised(strokes=strokes_of(shapely.box(0, 0, 9, 9))), picture, model
    )
    review = review.with_roi(bare).with_roi(tiny)
    for write in (write_review_geojson, write_report, write_nuclei, write_regions):
        write(review, tmp_path / "a")
    rows = rows_of(tmp_path / "a")
    assert (rows[0]["n_nuclei"], rows[1]["status"]) == ("0", "refused")


def test_geojson_has_qupaths_fields_in_slide_pixels(review, picture, tmp_path):
    write_review_geojson(review, path := tmp_path / "a.geojson")
    first, *nuclei, stale, whole = json.loads(path.read_text("utf-8"))["features"]
    opinion = review.regions[0].result.opinions[0]
    assert first["properties"]["classification"]["name"] == "<script>x</script>"
    assert first["properties"]["measurements"]["p Benign"] == round(
        opinion.probabilities["Benign"], 6
    )
    assert stale["properties"] == {
        "objectType": "annotation",
        "name": "2",
        "metadata": {"Case diagnosis": "<script>x</script>", "Status": "stale"},
        "measurements": {},
    }
    assert shape(whole["geometry"]).bounds == (0, 0, 946, 802)
    assert read_outlines(path)[0].geometry.equals(HOLED)
    assert {each["properties"]["objectType"] for each in nuclei} == {"detection"}
    outlines = [shape(each["geometry"]) for each in nuclei]
    assert len(outlines) == opinion.n_nuclei
    assert shapely.is_valid(outlines).all()
    areas = [each["properties"]["measurements"]["area_um2"] for each in nuclei]
    assert shapely.area(outlines).sum() / 16 == pytest.approx(sum(areas), rel=0.1)

    write_nuclei(review, tmp_path / "nuclei.csv")
    assert rows_of(tmp_path / "nuclei.csv")[0].keys() > set(CONCEPTS)
    centres = np.array([(row["x"], row["y"]) for row in rows_of(tmp_path / "nuclei.csv")], float)
    np.testing.assert_allclose(shapely.get_coordinates(shapely.centroid(outlines)), centres, atol=1)
    red = picture.pixels[..., 0]
    assert red[*centres.astype(int).T[::-1]].mean() < red.mean() - 40


def test_the_table_keeps_text_as_text_and_gives_no_stale_class(review, tmp_path):
    write_regions(review, tmp_path / "a.csv")
    first, stale, whole = rows_of(tmp_path / "a.csv")
    assert (first["region"], first["comment"]) == ("1 =A1", "'@é\nnext")
    assert first["second_model"] == "breast-ms-rgcn"
    assert (stale["status"], stale["prediction"], stale["p_Benign"]) == ("stale", "", "")
    assert (whole["region"], whole["status"]) == ("3 Whole image", "not classified")


def test_the_report_is_one_inert_page(review, tmp_path):
    write_report(review, tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text("utf-8")
    page = BeautifulSoup(text, "html.parser")
    assert not page.find_all(["script", "i", "link", "a"])
    for words in ("<script>x</script>", "research use only", "MS-RGCN", "atypia", "left out"):
        assert words in page.get_text()
    assert "P-77" not in page.get_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', text)
    images = [
        from_jpeg(np.frombuffer(base64.b64decode(s.split(",")[1]), np.uint8)) for s in sources
    ]
    assert images[0].shape == (802, 946, 3)
    assert len(images) > 4


def with_answers(review, *kinds):
    region = review.regions[0]
    changes = {"result": answering(region.result, *kinds), "diagnosis": ""}
    return review.model_copy(update={"regions": (region.model_copy(update=changes),)})


@pytest.mark.parametrize(
    ("kind", "groups", "line", "label"),
    [
        ("sure", GROUPS, "Invasive carcinoma 93%", "Invasive"),
        ("leaning", GROUPS, "Leans to Invasive carcinoma", "Invasive (uncertain)"),
        ("carcinoma", GROUPS, "Carcinoma: in situ or invasive", "Carcinoma"),
        ("carcinoma", {}, "In situ carcinoma or Invasive carcinoma", "InSitu or Invasive"),
        ("across groups", GROUPS, "Cannot tell", "Cannot tell"),
        ("close", {}, "Cannot tell", "Cannot tell"),
        ("unfamiliar", GROUPS, "Unfamiliar tissue", "Unfamiliar"),
        ("refused", GROUPS, "Not classified", "Not classified"),
    ],
)
def test_a_headline_says_what_can_be_stood_behind(kind, groups, line, label, model):
    note = ModelNote.of(model.card).model_copy(update={"groups": groups})
    answer = Answer(**answer_fields(kind), **FACTS)
    assert (answer.summary(note), answer.headline(note).label) == (line, label)
    assert len(set(class_key(note).values())) == len(class_key(note))


def test_both_of_two_classes_say_nothing(model):
    note = ModelNote.of(model.card).model_copy(update={"classes": {"A": "A", "B": "B"}})
    answer = Answer(
        status="uncertain", probabilities={"A": 0.6, "B": 0.4}, among=["A", "B"], **FACTS
    )
    assert answer.summary(note.model_copy(update={"groups": {}})) == "Cannot tell"


@pytest.mark.parametrize("among", [(), ("Other",), ("Normal",), CLASSES])
def test_an_ok_answer_is_among_its_own_class_alone(among):
    with pytest.raises(ValidationError):
        Answer(**answer_fields("sure") | {"among": among}, **FACTS)


@pytest.mark.parametrize(
    ("kind", "among"),
    [("sure", ("Invasive",)), ("leaning", CLASSES), ("unfamiliar", CLASSES), ("refused", ())],
)
def test_an_old_answer_rules_nothing_out_unless_it_is_ok(kind, among):
    old = {name: value for name, value in answer_fields(kind).items() if name != "among"}
    assert Answer(**old, **FACTS).among == among


def test_a_working_copy_in_format_1_goes_on_in_format_4(home):
    (home / "reviews").mkdir(parents=True)
    path = shutil.copyfile(STORED / "review-1.hact", home / "reviews/abc.hact")
    copy = (copies := WorkingCopies()).find("abc")
    assert copy.review.regions[0].result.opinions[0].among == CLASSES
    assert copy.review.scan.windows[0].among == CLASSES
    copies.keep("abc", copy)
    copies.write()
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("review.json"))["format_version"] == 4
    assert WorkingCopies().find("abc") == copy


@pytest.mark.parametrize(
    ("kinds", "encoder", "words"),
    [
        (("sure", "sure"), "other", "Agrees and says Invasive carcinoma 93%"),
        (("sure", "sure"), None, "Does not disagree. This is no confirmation: they share"),
        (("sure", "sure"), "", "Does not disagree. This is no confirmation: they may share"),
        (("carcinoma", "sure"), None, "Invasive carcinoma. This is no confirmation"),
        (("sure", "no carcinoma"), None, "Disagrees and says No carcinoma seen"),
        (("sure", "across groups"), None, "Disagrees. Not ruled out: Benign, In situ carcinoma."),
        (("sure", "close"), "other", "Cannot tell"),
        (("no carcinoma", "unfamiliar"), None, "Unfamiliar tissue"),
    ],
)
def test_only_another_encoder_can_agree(kinds, encoder, words, review):
    first, second = answering(review.regions[0].result, *kinds).opinions
    if encoder is not None:
        note = second.model.model_copy(update={"encoder": encoder})
        second = second.model_copy(update={"model": note})
    assert second_opinion_in_words(first, second).startswith(words)


@pytest.mark.parametrize(
    ("kind", "label", "heatmaps"),
    [
        ("sure", "Invasive", 1),
        ("carcinoma", "Carcinoma", 2),
        ("close", "Cannot tell", 0),
        ("unfamiliar", "Unfamiliar", 0),
    ],
)
def test_exports_name_no_more_than_the_headline(kind, label, heatmaps, review, tmp_path):
    review, path = with_answers(review, kind, kind), tmp_path / "a"
    opinion, is_known = review.regions[0].result.opinions[0], kind != "unfamiliar"
    write_review_geojson(review, path)
    region, nucleus, *_ = (each["properties"] for each in json.loads(path.read_bytes())["features"])
    assert region["classification"]["name"] == label
    assert region["metadata"].get("Prediction") == (label if is_known else None)
    assert any("p " in name for name in region["measurements"]) == is_known
    assert any("Evidence" in name for name in nucleus["measurements"]) == is_known

    write_regions(review, path)
    (row,) = rows_of(path)
    assert (row["prediction"], row["headline"]) == ("Invasive", opinion.wording)
    assert row["among"] == row["second_among"] == "|".join(answer_fields(kind)["among"])

    write_report(review, path)
    section = BeautifulSoup(path.read_text("utf-8"), "html.parser").section
    # Shares of the tissue say nothing of a class, and are given whatever the answer.
    section.select_one(".measurements").extract()
    text, bold = section.get_text(), [each.get_text() for each in section.select("td b")]
    assert opinion.wording in text
    assert (text.count("evidence for"), len(bold)) == (heatmaps, 2 * heatmaps)
    assert ("%" in text, "carcinoma" in text) == (is_known, is_known)


def test_a_diagnosis_that_is_a_classs_title_is_exported_as_that_class(review, tmp_path):
    typed = review.regions[2].model_copy(update={"diagnosis": "invasive  carcinoma"})
    review, path = with_answers(review, "sure").with_roi(typed), tmp_path / "a"
    write_review_geojson(review, path)
    first, *_, last = json.loads(path.read_bytes())["features"]
    assert first["properties"]["classification"] == last["properties"]["classification"]
    write_regions(review, path)
    assert rows_of(path)[1]["diagnosis"] == "Invasive"


def test_a_review_in_format_2():
    review = read_review(STORED / "review-2.hact")
    (region,) = review.regions
    first, second = region.result.opinions
    assert (first.among, first.wording) == (CLASSES[2:], "Carcinoma: in situ or invasive")
    assert (second.among, second.wording) == (("Invasive",), "Invasive carcinoma 93%")
    assert (first.model.groups, len(first.model.encoder)) == (GROUPS, 64)
    maps = region.result.maps()
    assert len(maps.evidence["InSitu"].nuclei) == len(maps.nuclei) == first.n_nuclei > 0
    said = [each.summary(review.scan.model) for each in review.scan.windows]
    assert said == ["No carcinoma seen", "Cannot tell", "Not classified"]


def test_every_map_is_stored_as_it_was_drawn(picture, model, trusting_models):
    models = model, load_model(trusting_models / "breast-ms-rgcn", "cpu")
    extent = picture.extent(None, HOLED)
    *_, (result, live) = results(Roi(number=1), extent, models, Stages, silent)
    stored = result.maps()
    assert {*live.made} == {*stored.made} == {*MAP_NAMES} - {"patterns"}
    for name in (
        *("nuclei.labels", "texture", "superpixels.labels", "attention", "tiles.labels"),
        *("nuclei.types.names", "nuclei.types.confidence", "lesion"),
        *("tissue_classes.names", "tissue_classes.confidence"),
        *("hierarchy.assignment", "hierarchy.cells.edges", "hierarchy.tissue.positions_um"),
    ):
        np.testing.assert_array_equal(attrgetter(name)(stored), attrgetter(name)(live))
    np.testing.assert_array_equal(stored.evidence["InSitu"].nuclei, live.evidence["InSitu"].nuclei)
    np.testing.assert_equal(stored.concepts, live.concepts)
    assert np.abs(stored.normalised.pixels - live.normalised.pixels.astype(int)).mean() < 6
