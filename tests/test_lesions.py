"""A scan's glance, its map within the tissue, and the lesions on that map."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from commands import rows_of
from made_answers import CLASSES
from made_scans import made_scan
from made_slides import write_ome
from pydantic import ValidationError

import napari_hact
from napari_hact.analysis.glance import can_glance
from napari_hact.batch import scanning
from napari_hact.exchange.outlines import read_outlines
from napari_hact.exchange.saved_review import read_review, write_review
from napari_hact.exchange.scan_files import write_scan
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture, shared_picture
from napari_hact.review.review import Review, Slide
from napari_hact.review.scan import Scan
from napari_hact.review.scan_colours import map_colours, map_names
from napari_hact.review.slide_map import SlideMap
from napari_hact.runtime.errors import CancelledError
from napari_hact.runtime.files import HOME_VARIABLE
from napari_hact.runtime.progress import silent
from napari_hact.runtime.workers import started
from napari_hact.spec.encoders import ResNetSettings

GLASS = Picture(np.full((250, 1000, 3), 240, np.uint8))


@pytest.fixture
def few(monkeypatch):
    """So that a slide of a few windows is glanced at."""
    monkeypatch.setattr(scanning, "_FEWEST_IN_DETAIL", 1)


@pytest.fixture(scope="module")
def slide(data, tmp_path_factory):
    """Three windows, of patients that the models have not met. The last is carcinoma."""
    patients = {"Normal": "21", "Benign": "21", "Invasive": "28"}
    rows = rows_of(data / "bach-more/labels.csv")
    names = [
        next(row["image"] for row in rows if (row["label"], row["patient"]) == each)
        for each in patients.items()
    ]
    pixels = np.hstack([read_picture(data / "bach-more" / n).pixels[:1000, :1000] for n in names])
    return write_ome(tmp_path_factory.mktemp("lesions") / "slide.ome.tif", pixels)


@pytest.fixture
def two_lesions(model):
    """One of 0.4 by 0.3 mm across two windows, and one of 0.6 by 0.1 mm, mostly glanced at."""
    lesion, tissue = np.zeros((10, 40)), np.ones((10, 40), bool)
    lesion[2:8, 6:14], lesion[4:6, 26:38], tissue[9] = 1, 1, False
    lesion[9] = 1  # On glass.
    return made_scan(model, [["close", "sure", "no carcinoma", "glanced"]], lesion, tissue)


@pytest.mark.slow
def test_only_the_suspicious_is_classified_in_detail_and_that_first(slide, few, home, model):
    def stop_in_detail(stage, _):
        if stage.startswith("Window"):
            raise CancelledError

    steps = []
    with pytest.raises(CancelledError):
        steps.extend(scanning.scan_steps(read_picture(slide).extent(), model, stop_in_detail))
    assert [each.is_glanced for each in steps[-1].windows] == [True] * 3
    assert not any(each.is_complete for each in steps)
    (rough,) = SlideMap(steps[-1]).findings()
    assert (rough.wording, rough.lesion.windows[0].column) == ("Only glanced at", 2)

    stages = []
    scan = napari_hact.scan(slide, model=model, progress=lambda stage, _: stages.append(stage))
    assert stages[1:] == ["Window 1 of 1"]
    assert scan.is_complete
    assert [each.is_glanced for each in scan.windows] == [True, True, False]
    assert [(each.status, each.among) for each in scan.windows[:2]] == [("uncertain", CLASSES)] * 2
    (lesion,) = SlideMap(scan).lesions
    assert lesion.answer.prediction == "Invasive"
    assert lesion.outline.centroid.x == pytest.approx(2500, abs=150)

    stages.clear()
    whole = napari_hact.scan(
        slide, model=model, every_window=True, progress=lambda stage, _: stages.append(stage)
    )
    assert stages[1:] == ["Window 2 of 3", "Window 3 of 3"]
    assert not any(each.is_glanced for each in whole.windows)


@pytest.mark.slow
def test_a_glance_is_the_same_on_workers(scheduler, slide, few, home, model, monkeypatch, tmp_path):
    here = napari_hact.scan(slide, model=model)
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "without the journal"))
    with started(None, scheduler[0]) as workers:
        *_, there = scanning.scan_steps(shared_picture(slide).extent(), model, silent, workers)
    assert [each.is_glanced for each in there.windows] == [True, True, False]
    assert SlideMap(there).lesion == pytest.approx(SlideMap(here).lesion, abs=0.05)


def test_another_organ_gets_every_window_in_detail_and_no_lesion(skin, few, home, model):
    pixels = np.full((1000, 2000, 3), 244, np.uint8)
    pixels[300:701, 200:673] = pixels[300:701, 1200:1673] = skin
    scan = napari_hact.scan(pixels, 0.5, model=model)
    assert [each.is_glanced for each in scan.windows] == [False] * 2
    assert SlideMap(scan).lesion is None


@pytest.mark.slow
def test_a_model_without_the_head_maps_each_window_in_detail(slide, few, home, model, monkeypatch):
    card = model.card
    resnet = card.preprocessing.model_copy(update={"encoder": ResNetSettings()})
    others = {"preprocessing": resnet}, {"classes": {"Benign": "Benign", "Cancer": "Cancer"}}
    assert not any(can_glance(card.model_copy(update=each)) for each in others)
    monkeypatch.setattr(scanning, "can_glance", lambda _: False)
    scan = napari_hact.scan(slide, model=model, outline=shapely.box(1000, 0, 3000, 1000))
    assert [each.is_glanced for each in scan.windows] == [False] * 2
    alone = napari_hact.classify(slide, model=model, outline=shapely.box(2000, 0, 3000, 1000))
    assert scan.lesion_of(scan.windows[1]) == pytest.approx(alone.lesion, abs=0.01)
    assert SlideMap(scan).lesions[0].outline.centroid.x == pytest.approx(2500, abs=150)


@pytest.mark.parametrize("is_glanced_at", [False, True])
def test_dust_is_not_listed_but_a_smudge_is(is_glanced_at, home, model, request):
    if is_glanced_at:
        request.getfixturevalue("few")
    pixels = np.full((1000, 2000, 3), 244, np.uint8)
    cv2.circle(pixels, (500, 500), 50, (150, 150, 150), -1)
    pixels[300:700, 1300:1700] = np.random.default_rng(0).integers(60, 200, (400, 400, 1))
    scan = napari_hact.scan(pixels, 0.5, model=model)
    assert [each.is_bare for each in scan.windows] == [True, False]
    (smudge,) = scan.unjudged_windows()
    assert scan.tissue_of(smudge).mean() == pytest.approx(0.16, abs=0.1)


def test_fat_that_was_refused_is_not_taken_for_dust(home, model):
    pixels = np.full((1000, 1000, 3), 244, np.uint8)
    pixels[200:600:100, 200:600] = pixels[200:600, 200:600:100] = 0, 120, 0
    assert napari_hact.scan(pixels, 0.5, model=model).windows[0].is_unjudged


def test_lesions_are_joined_across_windows_and_stay_off_the_glass(two_lesions):
    slide = SlideMap(two_lesions)
    grave, long = slide.lesions
    assert grave.outline.bounds == pytest.approx((150, 50, 350, 200), abs=1)
    assert (grave.extent_mm, grave.area_mm2) == pytest.approx((0.5, 0.12), rel=0.08)
    assert long.extent_mm == pytest.approx(0.61, rel=0.05)
    assert [(each.caption, each.wording) for each in slide.findings()] == [
        ("Lesion 1, 0.5 mm", "Invasive carcinoma 93%"),
        ("Lesion 2, 0.6 mm", "In part: No carcinoma seen"),
    ]
    for name in map_names(slide):
        opacity = map_colours(slide, name)[..., 3]
        assert (opacity[18:].max(), opacity[10, 22] > 200) == (0, True)


def test_a_grave_window_without_a_lesion_is_listed_before_a_mild_lesion(model):
    lesion = np.zeros((10, 30))
    lesion[4:6, 4:6] = 1
    scan = made_scan(model, [["no carcinoma", "unfamiliar", "sure"]], lesion)
    assert SlideMap(scan).findings()[1].outline.area * 2**2 / 1e6 == pytest.approx(0.1, rel=0.15)
    assert [(each.caption, each.wording) for each in SlideMap(scan).findings()] == [
        ("Place 1", "Invasive carcinoma 93%"),
        ("Lesion 1, 0.1 mm", "No carcinoma seen"),
        ("Not judged 1", "Unfamiliar tissue"),
    ]


@pytest.mark.parametrize(
    ("kinds", "said"),
    [
        (["no carcinoma", "glanced"], "Only glanced at"),
        (["no carcinoma", "no carcinoma"], "No carcinoma seen"),
        (["glanced", "sure"], "Invasive carcinoma 93%"),
    ],
)
def test_a_slide_is_not_cleared_at_a_glance(kinds, said, model):
    scan = made_scan(model, [kinds], np.zeros((10, 20)))
    assert scan.wording(scan.overall()) == said


def test_the_files_say_which_windows_were_only_glanced_at(two_lesions, tmp_path):
    write_scan(two_lesions, GLASS, tmp_path)
    *others, row = rows_of(tmp_path / "windows.csv")
    assert {each["look"] for each in others} == {"detail"}
    said = [row[name] for name in ("look", "status", "among", "prediction", "p_Normal", "rank")]
    assert said == ["glance", "uncertain", "|".join(CLASSES), "", "", ""]
    tile = json.loads((tmp_path / "windows.geojson").read_bytes())["features"][-1]["properties"]
    assert tile["classification"]["name"] == "Only glanced at"
    assert "p Normal" not in tile["measurements"]
    assert "1 only glanced at" in two_lesions.summary()
    assert [(each["x"], each["n_in_detail"]) for each in rows_of(tmp_path / "lesions.csv")] == [
        ("150", "2"),
        ("650", "1"),
    ]
    outlines = [each.geometry for each in read_outlines(tmp_path / "lesions.geojson")]
    assert [each.area for each in outlines] == pytest.approx([30_000, 15_000], rel=0.1)


def test_a_review_keeps_the_map(two_lesions, tmp_path):
    review = Review(slide=Slide.of(GLASS, "a.tif"), pixel_size=(2, 2), scan=two_lesions)
    write_review(review, tmp_path / "a.hact")
    assert read_review(tmp_path / "a.hact").scan == two_lesions


@pytest.mark.parametrize(
    ("of_the_scan", "of_the_glance"),
    [
        ({"cells": (9, 10)}, {}),
        ({"cells": (0, 0)}, {}),
        ({"pixel_size": (1e300, 1e300)}, {}),
        ({"box": (0, 0, 2, 2)}, {}),
        ({"cells": (3000, 3000), "windows": []}, {}),
        ({}, {"lesion": "zz" * 100}),
        ({}, {"tissue": "ff"}),
        ({}, {"among": CLASSES[:2]}),
        ({}, {"status": "ok", "among": ("Benign",)}),
    ],
)
def test_a_damaged_map_or_a_glance_that_claims_more_is_refused(
    of_the_scan, of_the_glance, two_lesions
):
    fields = two_lesions.model_dump()
    fields["windows"][-1].update(of_the_glance)
    with pytest.raises(ValidationError):
        Scan.model_validate(fields | of_the_scan)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_scan_draws_as_whole_windows(version):
    scan = read_review(Path(__file__).parent / f"stored/review-{version}.hact").scan
    slide = SlideMap(scan)
    assert (map_names(slide), slide.lesions) == (["Suspicion", "Class"], [])
    assert [each.answer for each in slide.findings()] == [window for _, window in scan.listing()]
    assert map_colours(slide, "Class")[..., 3].any()
