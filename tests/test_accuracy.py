"""The bundled weights, on patients that they left out. The manual has the scores."""

import csv
from collections import defaultdict
from zlib import crc32

import cv2
import numpy as np
import pytest
import shapely

import napari_hact
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.images.grids import values_at
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import DEFAULT_MODEL, SECOND_OPINION
from napari_hact.spec.preprocessing import NUCLEUS_TYPES
from napari_hact.training.evaluation.scores import matched_points

pytestmark = pytest.mark.slow
LEFT_OUT = {
    "bach-more": {"21", "22", "24", "26", "28", "34"},
    "breakhis": {"29960", "23060", "19854", "22704", "10926", "12312", "2523", "12204", "15687"},
}
CARCINOMA = {"InSitu", "Invasive"}


@pytest.fixture(scope="module")
def answers():
    """Both models' answers, which share the stages."""
    models = [napari_hact.load_model(name, "cpu") for name in (DEFAULT_MODEL, SECOND_OPINION)]

    def answer(region):
        stages = Stages(region)
        return [analyse(stages, model, explainer=None) for model in models]

    return answer


@pytest.mark.parametrize(("dataset", "every"), [("bach-more", 2), ("breakhis", 4)])
def test_carcinoma_is_told_from_the_rest_in_new_patients(dataset, every, data, answers):
    with (data / dataset / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["patient"] in LEFT_OUT[dataset]][::every]
    labels = [CARCINOMA if row["label"] == "Malignant" else {row["label"]} for row in rows]
    regions = (read_picture(data / dataset / r["image"]).region(float(r["mpp"])) for r in rows)
    assert len(rows) >= 11
    for own in zip(*map(answers, regions), strict=True):
        cases = list(zip(own, labels, strict=True))
        assert (
            np.mean([(a.prediction in CARCINOMA) == (label <= CARCINOMA) for a, label in cases])
            >= 0.75
        )
        assert np.mean([bool(label & {*a.among}) for a, label in cases]) >= 0.9
        assert np.mean([len(a.among) <= 2 for a in own]) >= 0.4
        assert all(a.prediction in label for a, label in cases if a.status == "ok")


def test_a_small_invasive_focus_decides(data, answers):
    host, donor = (
        np.array(read_picture(data / "bach-more" / name).pixels)
        for name in ("Benign/b066.jpg", "Invasive/iv061.jpg")
    )
    assert all(each.prediction not in CARCINOMA for each in answers(Picture(host).region(0.5)))
    host[700:1190, 100:590] = donor[400:890, 600:1090]
    for each in answers(Picture(host).region(0.5)):
        assert each.prediction == "Invasive"
        peak = np.add(np.unravel_index(each.lesion.argmax(), each.lesion.shape), 0.5)
        row, column = peak * host.shape[:2] / each.lesion.shape
        assert (700 < row < 1190, 100 < column < 590) == (True, True)


def test_blur_over_much_of_a_region_rules_nothing_out(data, answers):
    pixels = np.array(
        read_picture(data / "bach-more/Invasive/iv061.jpg").pixels[200:1000, 400:1200]
    )
    assert {each.status for each in answers(Picture(pixels).region(0.5))} == {"ok"}
    pixels[:560] = cv2.GaussianBlur(pixels, (0, 0), 4)[:560]
    for each in answers(Picture(pixels).region(0.5)):
        assert (len(each.among), "out of focus" in each.message) == (4, True)


def test_a_prostate_core_is_not_taken_for_breast(data, answers):
    core = read_picture(next(data.glob("prostate/ZT80_*.jpg")))
    for each in answers(core.region(0.23, shapely.box(978, 978, 2935, 2935))):
        assert (each.status, len(each.among)) == ("unfamiliar", 4)


def test_a_ductal_carcinoma_in_situ_from_a_third_laboratory(data, answers):
    for each in answers(read_picture(data / "bracs/BRACS_283_DCIS_4.png").region(0.4)):
        assert each.prediction == "InSitu"
        assert each.status != "unfamiliar"


def test_nuclei_get_their_types_in_new_patients(data, model):
    points = defaultdict(list)
    with (data / "nuclei/brca-m2c/points.csv").open() as file:
        for row in csv.DictReader(file):
            points[row["image"]].append(((int(row["y"]) / 2, int(row["x"]) / 2), row["type"]))
    # The recipes leave these patients out.
    names = [name for name in points if crc32(name[:12].encode()) % 4 == 0][::2]
    counts, classes = np.zeros((len(NUCLEUS_TYPES), 2)), defaultdict(list)
    for name in names:
        found = napari_hact.classify(data / "nuclei/brca-m2c/images" / name, 0.5, model=model)
        places, types = map(np.array, zip(*points[name], strict=True))
        numbers = values_at(found.regions.labels, found.regions.size_um, places)
        for index, kind in enumerate(NUCLEUS_TYPES):
            both = (
                places[types == kind],
                found.nuclei.centroids_um[found.nuclei.types.names == kind],
            )
            counts[index] += 2 * matched_points(*both), sum(map(len, both))
            classes[kind] += found.tissue_classes.names[numbers[types == kind] - 1].tolist()
    assert len(names) >= 8
    assert np.mean(counts[:, 0] / counts[:, 1]) > 0.62
    assert np.mean(np.array(classes["epithelial"]) == "epithelium") > 0.8
    assert np.mean(np.array(classes["stromal"]) != "epithelium") > 0.75
