"""Types, tissue classes, the lesion map and measurements, in a review and its exports."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import shapely
from bs4 import BeautifulSoup
from commands import rows_of
from made_answers import answering
from PIL import ImageColor
from pydantic import ValidationError

import napari_hact
from napari_hact.analysis import result as analysis_result
from napari_hact.analysis.measurements import MEASURES
from napari_hact.analysis.stages import Stages
from napari_hact.exchange.figures import with_types
from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import read_review
from napari_hact.images.picture import Picture
from napari_hact.review.classifying import results
from napari_hact.review.colouring import TISSUE_COLOURS, type_colours
from napari_hact.review.marks import Correction, Retyping, strokes_of
from napari_hact.review.packing import pack, unpack
from napari_hact.review.result import Result
from napari_hact.review.review import Review, Roi, Slide
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import silent

STORED = Path(__file__).parent / "stored" / "review-3.hact"


@pytest.fixture(scope="module")
def picture(skin):
    return Picture(skin.repeat(2, 0).repeat(2, 1), (0.25, 0.25))


@pytest.fixture(scope="module")
def classified(picture, model):
    def classify(roi, *models, picture=picture):
        extent = picture.extent(None, roi.outline)
        *_, (result, _) = results(roi, extent, models or [model], Stages, silent)
        review = Review(slide=Slide.of(picture, "a.svs"), pixel_size=(0.25, 0.25))
        return review.with_roi(roi.model_copy(update={"result": result}))

    return classify


@pytest.fixture(scope="module")
def review(classified):
    return classified(Roi(number=1, strokes=strokes_of(shapely.box(400, 60, 900, 460))))


@pytest.fixture
def stored():
    """Its answer is carcinoma, whatever the bundled models say."""
    return read_review(STORED)


def table(write, review, folder):
    write(review, folder / "a.csv")
    return rows_of(folder / "a.csv")


def features(review, folder):
    write_review_geojson(review, folder / "a.json")
    return [each["properties"] for each in json.loads((folder / "a.json").read_bytes())["features"]]


def report(review, folder):
    write_report(review, folder / "a.html")
    return BeautifulSoup((folder / "a.html").read_text("utf-8"), "html.parser").section


def with_result(review, result):
    return review.with_roi(review.regions[0].model_copy(update={"result": result}))


def with_arrays(review, **changes):
    """Each function changes the first opinion's array of that name. None removes it."""
    result = review.regions[0].result
    first, *others = result.opinions
    arrays = unpack(first.findings)
    arrays |= {name: change(arrays[name]) for name, change in changes.items()}
    findings = pack({name: each for name, each in arrays.items() if each is not None})
    opinions = first.model_copy(update={"findings": findings}), *others
    return with_result(review, result.model_copy(update={"opinions": opinions}))


def test_a_retyping_reaches_the_counts_and_exports_once_classified(review, classified, tmp_path):
    (before,), nuclei = (table(write, review, tmp_path) for write in (write_regions, write_nuclei))
    others = (row for row in nuclei if row["type"] != "lymphocyte")
    chosen = max(others, key=lambda row: float(row["area_um2"]) * float(row["solidity"]))
    mark = Retyping(x=chosen["x"], y=chosen["y"], type="lymphocyte")
    roi, index = review.regions[0].revised(retypings=(mark,)), nuclei.index(chosen)
    assert table(write_regions, review.with_roi(roi), tmp_path)[0]["n_lymphocyte"] == ""
    assert table(write_nuclei, review.with_roi(roi), tmp_path) == []

    review = classified(roi)
    (after,) = table(write_regions, review, tmp_path)
    changes = [int(after[f"n_{n}"]) - int(before[f"n_{n}"]) for n in (mark.type, chosen["type"])]
    assert changes == [1, -1]
    now = table(write_nuclei, review, tmp_path)[index]
    assert (now["type"], now["type_confidence"]) == ("lymphocyte", "1.0")
    assert features(review, tmp_path)[1 + index]["classification"]["name"] == "lymphocyte"
    assert review.regions[0].result.own_labels == ()


def test_painted_nuclei_get_types_and_can_be_retyped(review, classified):
    roi = review.regions[0]
    found = roi.result.maps().nuclei
    labels = np.where(found.labels > 3, found.labels, 0)
    labels[:12, :12], labels[2:8, 2:8] = 0, 1
    painted = Correction(place=roi.result.place, labels=pack({"labels": labels}))
    mark = Retyping(x=410, y=70, type="lymphocyte")
    review = classified(roi.revised(corrections={"nuclei": painted}, retypings=(mark,)))
    result = review.regions[0].result
    nuclei = result.maps().nuclei
    assert [each[nuclei.labels[5, 5] - 1] for each in nuclei.types] == ["lymphocyte", 1]
    kept = labels > 3
    now, then = (each.types.names[each.labels[kept] - 1] for each in (nuclei, found))
    assert (now == then).mean() > 0.95
    assert sum(n for name, n in result.measurements.items() if name[:2] == "n_") == len(nuclei)


def test_a_retyped_region_that_is_not_h_and_e_is_refused(classified):
    dark = Picture(np.zeros((400, 400, 3), np.uint8), (0.25, 0.25))
    roi = Roi(number=1, retypings=(Retyping(x=5, y=5, type="stromal"),))
    review = classified(roi, picture=dark)
    assert review.status(review.regions[0]) == "refused"
    assert review.regions[0].result.measurements == {}


def test_a_second_opinion_brings_the_tissue_classes(review, classified, model):
    first = napari_hact.load_model("breast-ms-rgcn", "cpu")
    alone, both, expected = (
        each.regions[0].result.measurements
        for each in (*(classified(review.regions[0], first, *m) for m in ([], [model])), review)
    )
    assert "stroma_share" not in alone
    assert both["stroma_share"] == expected["stroma_share"]
    assert both.items() > alone.items()


def test_a_scan_measures_nothing(skin, model, home, monkeypatch):
    monkeypatch.setattr(analysis_result, "measure", None)
    assert napari_hact.scan(skin[:200, 200:], 0.5, model=model).windows[0].prediction


def test_the_tables_have_types_classes_and_measurements(stored, tmp_path):
    result = stored.regions[0].result
    maps, (row,) = result.maps(), table(write_regions, stored, tmp_path)
    assert list(row)[-len(MEASURES) - 1 :] == ["headline", *MEASURES]
    assert {name: float(row[name]) for name in MEASURES if row[name]} == result.measurements
    nuclei = table(write_nuclei, stored, tmp_path)
    for name, count in Counter(each["type"] for each in nuclei).items():
        assert row[f"n_{name}"] == str(count)
    classes = [maps.tissue_classes.names[int(each["tissue_region"]) - 1] for each in nuclei]
    assert [each["tissue_class"] for each in nuclei] == classes

    unassigned = with_arrays(stored, assignment=lambda each: np.full_like(each, -1))
    assert {each["tissue_class"] for each in table(write_nuclei, unassigned, tmp_path)} == {""}


def test_qupath_gets_a_class_and_colour_for_each_type(stored, tmp_path):
    result, (region, *nuclei) = stored.regions[0].result, features(stored, tmp_path)
    assert region["measurements"].items() > result.measurements.items()
    types = result.maps().nuclei.types
    colours = {name: [*ImageColor.getrgb(each)] for name, each in type_colours(types).items()}
    expected = [{"name": name, "color": colours[name]} for name in types.names]
    assert [each["classification"] for each in nuclei] == expected
    assert len({*map(tuple, colours.values())}) == 3


def test_the_report_has_a_legend_the_measurements_and_a_histogram(stored, tmp_path):
    section, measured = report(stored, tmp_path), stored.regions[0].result.measurements
    assert [each.get_text() for each in section.select(".types .key")] == [
        *("Epithelial", "Lymphocyte", "Stromal"),
        *("Epithelium", "Lymphocytes", "Stroma", "Fat or empty"),
    ]
    lines = [(each.dt.get_text(), each.dd.get_text()) for each in section.select("dl div")]
    assert len(lines) == len(measured)
    assert {("Area", "0.015 mm²"), ("Suspected lesion, area", "0.005 mm²")} < {*lines}
    bars = [int(each.get_text()) for each in section.select(".histogram rect")]
    assert (len(bars), sum(bars)) == (12, measured["n_epithelial"])
    assert len(section.select(".lesion image")) == 1


def test_the_report_has_no_lesion_map_if_the_answer_rules_it_out(stored, tmp_path):
    result = stored.regions[0].result
    measured = {name: x for name, x in result.measurements.items() if "lesion" not in name}
    mild = answering(result, "no carcinoma").model_copy(update={"measurements": measured})
    section = report(with_result(stored, mild), tmp_path)
    assert section.select(".types")
    assert "lesion" not in section.get_text().lower()
    section = report(with_result(stored, answering(result, "unfamiliar")), tmp_path)
    assert not section.select(".lesion")
    assert "may be wrong" in section.get_text()


@pytest.mark.parametrize("name", ["empty", "stroma"])
def test_the_report_leaves_evidence_off_empty_superpixels(name, stored, tmp_path):
    review = with_arrays(
        stored, classes=lambda each: np.full(len(each), name), tissue_evidence=np.ones_like
    )
    section = report(review, tmp_path)
    plain, evidence = (each["href"] for each in section.select("image")[:2])
    assert "evidence for" in section.select("figcaption")[1].get_text()
    assert (plain == evidence) == (not section.select(".places")) == (name == "empty")


def test_a_types_name_stays_text_in_the_report(stored, tmp_path):
    review = with_arrays(stored, types=lambda each: np.full(len(each), '"><script>x</script>'))
    section = report(review, tmp_path)
    assert not section.find_all("script")
    assert '"><script>x</script>' in section.get_text()


def test_the_figures_colours_lie_where_the_maps_say(stored):
    maps = stored.regions[0].result.maps()
    nuclei, white = maps.nuclei, np.full((*maps.nuclei.labels.shape, 3), 255, np.uint8)
    drawn, classes = with_types(white, maps), maps.tissue_classes.names
    for name, colour in type_colours(nuclei.types).items():
        own = np.append(False, nuclei.types.names == name)[nuclei.labels]
        assert (drawn[own] == ImageColor.getrgb(colour)).all()
    bare = (nuclei.labels == 0) & (maps.superpixels.labels_on(white.shape[:2]) == 1)
    wash = 0.75 * 255 + 0.25 * np.array(ImageColor.getrgb(TISSUE_COLOURS[classes[0]]))
    assert np.abs(drawn[bare] - wash).max() <= 1


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lesion", np.ravel),
        ("lesion", lambda each: each[:0]),
        ("lesion", lambda each: each + 1),
        ("lesion", lambda each: each * np.nan),
        ("lesion", lambda each: each.astype(str)),
        ("classes", lambda each: each[1:]),
        ("classes", lambda each: np.full(len(each), "necrosis")),
        ("classes", lambda each: np.zeros(len(each))),
        ("class_confidence", lambda each: None),
        ("class_confidence", lambda each: each[1:]),
        ("regions", lambda each: None),
        ("normalised", lambda each: None),
    ],
)
def test_damaged_arrays_get_the_usual_error(name, change, stored):
    with pytest.raises(InputError, match="A stored result is damaged"):
        with_arrays(stored, **{name: change}).regions[0].result.maps()


@pytest.mark.parametrize("measurements", [{"grade": 3}, {"area_mm2": -1}, {"n_stromal": np.inf}])
def test_a_result_holds_only_possible_measurements(measurements, stored):
    with pytest.raises(ValidationError):
        Result(**dict(stored.regions[0].result) | {"measurements": measurements})
