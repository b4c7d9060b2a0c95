"""Each expected value was worked out from the made maps' geometry."""

from dataclasses import replace
from math import hypot

import numpy as np
import pytest
import shapely
from made_answers import answer_fields
from made_maps import blank, boxes, typed

from napari_hact.analysis.maps import Maps
from napari_hact.analysis.measurements import MEASURES, measure, size_histogram
from napari_hact.analysis.result import Analysis
from napari_hact.graphs.structure import build_hierarchy
from napari_hact.spec.answer import Answer
from napari_hact.spec.preprocessing import CellGraphSettings

# Pixels are 1 µm high and 2 µm wide.
SHAPE, SIZE = (100, 200), (100, 400)
# Strips of 0.016, 0.004, 0.012 and 0.004 mm². The last 0.004 mm² lie in no superpixel.
STRIPS = (0, 0, 100, 80), (0, 80, 100, 20), (0, 100, 100, 60), (0, 160, 100, 20)
CLASSES = "epithelium", "lymphocytes", "stroma", "empty"
# Of 10, 20 and so on to 110 µm².
EPITHELIAL = [(8 * n, 0, 5, n, "epithelial") for n in range(1, 12)]
OF_NUCLEI = list(MEASURES)[: list(MEASURES).index("tumour_share")]
OTHERS = [
    *((50, left, 2, 2, "lymphocyte") for left in (40, 85, 90, 120, 170, 190)),
    *((70, left, 2, 8, "stromal") for left in (110, 130, 145)),
]


def made(nuclei=(*EPITHELIAL, *OTHERS), classes=CLASSES, strips=STRIPS):
    types = typed(*(each[4] for each in nuclei))
    found = boxes(SHAPE, SIZE, *(each[:4] for each in nuclei), types=types)
    superpixels = boxes(SHAPE, SIZE, *strips)
    return Maps(
        blank(SIZE),
        nuclei=found,
        superpixels=superpixels,
        tissue_classes=typed(*classes),
        hierarchy=build_hierarchy(found, superpixels, CellGraphSettings()),
        lesion=np.array([[0.9, 0.5, 0.49, 0]]),
    )


def measured(maps):
    return measure(maps, 0.025, with_lesion=True)


def test_every_measurement():
    expected = {
        "area_mm2": 0.04,
        "longest_diameter_mm": hypot(0.1, 0.4),
        **{"epithelium_share": 4 / 9, "lymphocytes_share": 1 / 9},
        **{"stroma_share": 3 / 9, "empty_share": 1 / 9},
        **{"n_epithelial": 11, "n_lymphocyte": 6, "n_stromal": 3},
        **{"epithelial_per_mm2": 440, "lymphocyte_per_mm2": 240, "stromal_per_mm2": 120},
        "epithelial_cell_share": 11 / 20,
        # Not the one in the epithelium, the one in the lumen or the one in no superpixel.
        "lymphocytes_per_mm2_stroma": 3 / 0.016,
        "epithelial_area_q1_um2": 35,
        "epithelial_area_median_um2": 60,
        "epithelial_area_q3_um2": 85,
        "lesion_mm2": 0.02,
        "lesion_extent_mm": hypot(0.1, 0.2),
    }
    assert measured(made()) == pytest.approx(expected, rel=1e-5)
    assert list(measured(made())) == OF_NUCLEI


@pytest.mark.parametrize(
    ("outline", "area", "diameter"),
    [
        (shapely.box(0, 0, 400, 300) - shapely.box(100, 100, 200, 200), 0.11, 0.5),
        (shapely.box(0, 0, 100, 100) | shapely.box(700, 500, 800, 600), 0.02, 1.0),
        (shapely.Polygon([(0, 0), (600, 0), (300, 100)]), 0.03, 0.6),
        (shapely.Point(300, 300).buffer(250, quad_segs=64), np.pi / 16, 0.5),
    ],
    ids=["a hole", "two parts", "a triangle", "a disc"],
)
def test_the_size_is_the_outlines(outline, area, diameter):
    expected = {"area_mm2": area, "longest_diameter_mm": diameter}
    assert measured(Maps(blank((600, 800), outline))) == pytest.approx(expected, rel=1e-3)


def test_no_nuclei_count_as_zero_but_have_no_share_or_size():
    found = measured(made(nuclei=()))
    assert found["n_epithelial"] == found["stromal_per_mm2"] == 0
    assert found["lymphocytes_per_mm2_stroma"] == 0
    assert [name for name in OF_NUCLEI if name not in found] == [
        "epithelial_cell_share",
        *(f"epithelial_area_{each}_um2" for each in ("q1", "median", "q3")),
    ]


@pytest.mark.parametrize(("count", "median"), [(9, None), (10, 55)])
def test_a_spread_needs_ten_nuclei(count, median):
    assert measured(made(EPITHELIAL[:count])).get("epithelial_area_median_um2") == median


@pytest.mark.parametrize(("width", "density"), [(0, None), (9, None), (20, 2 / 0.004)])
def test_a_density_needs_enough_stroma(width, density):
    strips = [STRIPS[0], (0, 80, 100, width)][: 1 + bool(width)]
    found = measured(made(classes=["epithelium", "stroma"][: len(strips)], strips=strips))
    assert found.get("lymphocytes_per_mm2_stroma") == pytest.approx(density)
    assert found["stroma_share"] == pytest.approx(width / (80 + width), rel=1e-5)


@pytest.mark.parametrize("types", [None, typed(*["type 1"] * 20)], ids=["none", "numbered"])
def test_nuclei_of_unknown_types_are_not_counted(types):
    maps = made()
    found = measured(replace(maps, nuclei=replace(maps.nuclei, types=types)))
    assert not [name for name in found if name.startswith("n_") or "per_mm2" in name]


def test_hover_nets_types_count_as_the_broad_ones():
    names = "neoplastic", "non-neoplastic epithelial", "inflammatory", "connective", "dead"
    found = measured(made([(8 * n, 0, 2, 2, name) for n, name in enumerate(names)]))
    assert [found[f"n_{name}"] for name in ("epithelial", "lymphocyte", "stromal")] == [2, 1, 1]
    assert found["epithelial_cell_share"] == 2 / 5


def test_without_tissue_classes_only_the_nuclei_are_measured():
    missing = OF_NUCLEI - measured(replace(made(), tissue_classes=None)).keys()
    assert missing == {*(f"{name}_share" for name in CLASSES), "lymphocytes_per_mm2_stroma"}


@pytest.mark.parametrize(
    ("rows", "outline", "area_um2", "extent_um"),
    [
        (["....", "....", "...."], None, 0, 0),
        (["xx..", "....", "...x"], None, 3 * 2400, hypot(120, 40)),
        (["x...", ".x..", "...."], None, 2 * 2400, hypot(120, 80)),
        (["xx..", "x.x.", "xxx."], None, 7 * 2400, hypot(180, 120)),
        (["xxxx", "....", "...."], shapely.box(0, 0, 90, 120), 90 * 40, hypot(90, 40)),
        (["x..x", "...x", "...x"], shapely.box(0, 0, 90, 120), 2400, hypot(60, 40)),
        (
            ["xx..", "x.x.", "xxx."],
            shapely.box(0, 0, 240, 120) - shapely.box(10, 10, 30, 30),
            7 * 2400 - 400,
            hypot(180, 120),
        ),
    ],
    ids=["none", "two pieces", "a corner joins", "a ring", "cut", "one outside", "a hole"],
)
def test_a_lesion_on_cells_of_60_by_40_um(rows, outline, area_um2, extent_um):
    lesion = np.array([[0.8 if cell == "x" else 0.2 for cell in row] for row in rows])
    found = measured(Maps(blank((120, 240), outline), lesion=lesion))
    assert 1e6 * found["lesion_mm2"] == pytest.approx(area_um2, rel=1e-5)
    assert 1e3 * found["lesion_extent_mm"] == pytest.approx(extent_um, rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "has_lesion"),
    [("sure", True), ("across groups", True), ("no carcinoma", False), ("unfamiliar", False)],
)
def test_a_lesion_is_measured_only_if_carcinoma_is_left_open(kind, has_lesion, model):
    answer = Answer(message="", tissue_mm2=0.025, **answer_fields(kind))
    found = Analysis(answer, model.card, made()).measurements
    assert ("lesion_mm2" in found, found["epithelial_per_mm2"]) == (has_lesion, 440)


def test_a_refused_region_has_no_measurements(model):
    answer = Answer(message="", **answer_fields("refused"))
    assert Analysis(answer, model.card, Maps(blank(SIZE))).measurements == {}


def test_the_histogram_is_of_epithelial_nuclei_and_loses_no_large_one():
    nuclei = made([*EPITHELIAL, *OTHERS, (0, 30, 20, 20, "epithelial")]).nuclei
    assert size_histogram(nuclei).tolist() == [0, *[1] * 10, 2]
    assert not size_histogram(replace(nuclei, types=None)).any()


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("stroma_share", 0.316, "32%"),
        ("n_stromal", 3.0, "3"),
        ("epithelial_per_mm2", 2403.1, "2,403 per mm²"),
        ("area_mm2", 0.0474, "0.047 mm²"),
        ("lesion_extent_mm", 0.0, "0 mm"),
    ],
)
def test_a_value_in_words(name, value, text):
    assert MEASURES[name].text(value) == text
