"""The pathologist's diagnosis beside the model's answer: in a review, its exports and a summary."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
import shapely
from bs4 import BeautifulSoup
from commands import rows_of
from made_answers import answer_fields, answering
from scipy.stats import binomtest

from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import WorkingCopies, WorkingCopy, read_review
from napari_hact.exchange.summary import summary_page
from napari_hact.images.picture import Box
from napari_hact.review.agreement import Share, agreements
from napari_hact.review.colouring import label_colours
from napari_hact.review.marks import strokes_of
from napari_hact.review.review import Roi
from napari_hact.review.scan import Scan, Window
from napari_hact.review.wording import reasons, scope_of
from napari_hact.runtime.errors import InputError

STORED = read_review(Path(__file__).parent / "stored/review-3.hact")
RESULT = STORED.regions[0].result
MODEL = RESULT.opinions[0].model
NOW = datetime(2027, 1, 4, 9, 30, tzinfo=UTC)


def case(*regions, **fields):
    """A review with a region for each diagnosis and kind of answer."""
    rois = tuple(
        Roi(
            number=number,
            strokes=strokes_of(shapely.box(0, 0, 99, 99)),
            revision=RESULT.revision,
            diagnosis=diagnosis,
            result=kind and answering(RESULT, kind, kind),
        )
        for number, (diagnosis, kind) in enumerate(regions, start=1)
    )
    return STORED.model_copy(update={"regions": rois, "scan": None} | fields)


def read_blinded(*regions, **fields):
    return case(*regions, exposure="withheld", **fields).committed(NOW).as_read(is_blinded=True)


def text_of(page):
    return " ".join(BeautifulSoup(page, "html.parser").body.get_text().split())


@pytest.mark.parametrize(
    ("diagnosis", "kind", "verdict"),
    [
        ("Invasive", "sure", "agrees"),
        ("ilc", "leaning", "agrees"),
        ("DCIS", "carcinoma", "agrees"),
        ("Carcinoma", "sure", "agrees"),
        ("DCIS", "sure", "disagrees"),
        ("Ductal carcinoma in situ", "no carcinoma", "disagrees"),
        ("Invasive", "across groups", "disagrees"),
        ("InSitu", "across groups", "undecided"),
        ("Normal", "close", "undecided"),
        ("Normal", "unfamiliar", "undecided"),
        ("Normal", "refused", "undecided"),
        ("No DCIS", "sure", None),
        ("DCIS", None, None),
        ("", "sure", None),
    ],
)
def test_the_model_disagrees_only_by_ruling_the_diagnosis_out(diagnosis, kind, verdict):
    review = case((diagnosis, kind))
    assert review.reading(review.regions[0]).verdict == verdict
    assert ("≠" in review.wording(review.regions[0])) == (verdict == "disagrees")


def test_the_users_own_terms_outrank_the_usual_ones():
    review = case(("DCIS", "sure"), ("Tubular", "sure"), terms={"DCIS": "", "Tubular": "Invasive"})
    assert [review.reading(roi).verdict for roi in review.regions] == [None, "agrees"]


def test_a_case_has_its_own_diagnosis_or_else_its_gravest_regions():
    regions = ("Normal", "unfamiliar"), ("DCIS", "no carcinoma"), ("Benign", "carcinoma")
    reading = case(*regions).case_reading
    assert (reading.title, reading.answered) == ("DCIS", "Carcinoma: in situ or invasive")
    assert case(*regions, diagnosis="Normal").case_reading.verdict == "disagrees"
    assert case(*regions[1:], ("Lymphoma", None)).case_reading.title == "DCIS; Benign; Lymphoma"


def scan_of(*kinds):
    windows = [
        Window(row=0, column=column, message="", **answer_fields(kind))
        for column, kind in enumerate(kinds)
    ]
    layout = {"box": Box(0, 0, *STORED.slide.shape[::-1]), "grid": (1, 2), "planned": 2}
    return Scan(model=MODEL, pixel_size=STORED.pixel_size, windows=windows, **layout)


def test_only_a_finished_scan_answers_for_a_case():
    assert case(scan=scan_of("no carcinoma")).case_reading.answer is None
    assert case(scan=scan_of("no carcinoma", "sure")).case_reading.answer.among == ("Invasive",)


def test_the_diagnosis_leads_the_report_and_the_exports(tmp_path):
    review, path = case(("DCIS", "no carcinoma"), ("", "close")), tmp_path / "a"
    write_report(review, path)
    page = path.read_text("utf-8")
    text, colours = text_of(page), label_colours(MODEL)
    assert text.index("DCIS") < text.index("≠ Model disagrees: No carcinoma seen")
    assert "Second opinion: Disagrees with the diagnosis: No carcinoma seen." in text
    assert (colours["InSitu"] in page, colours["NoCarcinoma"] in page) == (True, False)
    assert (text.count("cannot call atypia"), "Status" in text) == (1, False)
    write_regions(review, path)
    names = "diagnosis", "diagnosis_class", "agreement", "case_diagnosis", "blinded_diagnosis"
    assert [rows_of(path)[0][name] for name in names] == ["DCIS", "InSitu", "disagrees", "DCIS", ""]
    write_review_geojson(review, path)
    region = json.loads(path.read_bytes())["features"][0]["properties"]
    assert region["classification"]["name"] == "DCIS"
    assert region["metadata"]["Agreement"] == "disagrees"


def test_an_answers_reasons_leave_out_the_models_scope():
    scope = "This model knows breast tissue only, and cannot call atypia (ADH, FEA)."
    answer = RESULT.opinions[0].model_copy(update={"message": f"It is odd. {scope} Look."})
    assert (scope_of(MODEL), reasons(answer, MODEL)) == (scope, "It is odd. Look.")


def test_what_a_blinded_reader_exports_is_the_same_whatever_the_model_said(tmp_path):
    unanswered = case(("DCIS", None), exposure="withheld")
    answered = unanswered.with_result(unanswered.regions[0], answering(RESULT, "sure", "sure"))
    answered = answered.model_copy(update={"scan": scan_of("sure", "sure")})
    assert answered.on_show(is_blinded=True).with_answers_of(answered) == answered
    for write in (write_report, write_regions, write_nuclei, write_review_geojson):
        for name, review in (("a", unanswered), ("b", answered)):
            write(review.on_show(is_blinded=True), tmp_path / name)
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_commitment_needs_a_diagnosis_and_outlasts_a_change_of_mind(tmp_path):
    with pytest.raises(InputError, match="diagnosis first"):
        read_blinded(("", "sure"))
    review = read_blinded(("Odd", "sure"), terms={"Odd": "Benign"})
    review = review.with_roi(review.regions[0].model_copy(update={"diagnosis": "Invasive"}))
    review = review.model_copy(update={"terms": {"Odd": "Invasive"}})
    write_regions(review, path := tmp_path / "a")
    (row,) = rows_of(path)
    assert (row["agreement"], row["blinded_agreement"]) == ("agrees", "disagrees")
    assert (row["blinded_diagnosis"], row["committed"]) == ("Odd", "2027-01-04T09:30:00+00:00")
    write_report(review, path)
    assert "Read blinded, and committed on 2027-01-04 09:30. It was then “Odd”" in text_of(
        path.read_text("utf-8")
    )


def test_a_case_may_keep_a_pixel_size_of_its_own():
    def size(**fields):
        return case(**fields).with_folder_mpp(0.25).pixel_size[0]

    typed = {"pixel_size": (0.5, 0.5), "is_pixel_size_typed": True}
    assert size(pixel_size=None, is_pixel_size_typed=False) == size(**typed, folder_mpp=0.5) == 0.25
    assert size(**typed) == size(**typed, folder_mpp=1.0) == 0.5


def test_an_amendment_never_replaces_newer_work(home):
    copies, newer = WorkingCopies(), case(("DCIS", None))
    copies.keep("a", WorkingCopy(case(("Normal", None))))
    copies.write()

    def change(review):
        copies.keep("a", WorkingCopy(newer))
        return review.model_copy(update={"patient": "amended"})

    copies.amend("a", change)
    assert copies.find("a").review == newer


@pytest.mark.parametrize(("part", "whole"), [(0, 1), (5, 5), (2, 4), (81, 263)])
def test_the_intervals_are_wilsons(part, whole):
    expected = binomtest(part, whole).proportion_ci(method="wilson")
    assert Share(part, whole).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_the_confusion_matrix_and_its_shares():
    review = case(
        *[("Invasive", "sure"), ("Invasive", "leaning"), ("Invasive", "across groups")],
        *[("DCIS", "carcinoma"), ("DCIS", "no carcinoma"), ("Normal", "sure")],
        *[("Normal", "close"), ("Carcinoma", "unfamiliar"), ("Lymphoma", "sure"), ("", "sure")],
    )
    (found,) = agreements(map(review.reading, review.regions))
    assert found.columns[4:] == [
        *("No carcinoma seen", "Carcinoma: in situ or invasive"),
        *("Only rules yours out", "Cannot tell", "Not judged"),
    ]
    assert [[cell.readings for cell in row.cells] for row in found.rows] == [
        [0, 0, 0, 1, 0, 0, 0, 1, 0],
        [0, 0, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 1, 0, 0, 0],
        [0, 0, 0, 2, 0, 0, 1, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 0, 1],
    ]
    assert [row.agreed for row in found.rows] == [(0, 2), (0, 0), (1, 2), (2, 3), (0, 1)]
    assert list(found.shares.values()) == [(3, 8), (3, 6), (2, 8), (2, 8), (3, 8), (2, 8), (1, 8)]


def test_two_models_are_not_pooled():
    review = case(("Invasive", "sure"))
    reading = review.reading(review.regions[0])
    other = reading._replace(model=MODEL.model_copy(update={"card_sha256": "other"}))
    assert len(agreements([reading, other, reading])) == 2


def test_a_summary_counts_the_blinded_diagnosis_and_says_what_it_leaves_out():
    swayed = read_blinded(("", "sure"), diagnosis="Benign")
    swayed = swayed.model_copy(update={"diagnosis": "Invasive"})
    hidden = case(("Invasive", "sure"), exposure="withheld").on_show(is_blinded=True)
    reviews = [swayed, hidden, case(("Invasive", "sure")), case(("<i>", "sure")), case()]
    text = text_of(summary_page(reviews, by_region=False, blinded_only=False))
    assert "2 of 5 cases compared, 1 of them read blinded. You changed 1 after" in text
    assert "1 without a diagnosis, 1 without an answer on show, 1 with a diagnosis that" in text
    assert "Agreed with you1 of 2: 50% (9% to 91%)" in text
    text = text_of(summary_page(reviews, by_region=False, blinded_only=True))
    assert "Agreed with you0 of 1" in text
