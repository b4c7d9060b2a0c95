import socket

import cv2
import numpy as np
import pytest
import shapely

import napari_hact
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.picture import Picture
from napari_hact.runtime.bundled import BUNDLED_MODELS, SAMPLE
from napari_hact.runtime.errors import CancelledError

CLASSES = ["Normal", "Benign", "InSitu", "Invasive"]


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_the_sample_gets_a_class_offline_that_is_not_trusted(name, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    analysis = napari_hact.classify(SAMPLE, model=name)
    assert list(analysis.probabilities) == (classes := list(analysis.card.classes))
    assert sum(analysis.probabilities.values()) == pytest.approx(1)
    assert classes == CLASSES or name == "prostate-ms-rgcn"
    assert 900 < analysis.n_nuclei < 1600
    assert analysis.status in ("uncertain", "unfamiliar")
    assert analysis.among == tuple(classes)
    assert name.partition("-")[0] in analysis.message


def test_the_same_region_gives_the_same_answer(skin, skin_analysis, model):
    assert napari_hact.classify(skin, 0.5, model=model).probabilities == skin_analysis.probabilities


def test_the_same_tissue_at_another_pixel_size(skin, skin_analysis, model):
    doubled = napari_hact.classify(skin.repeat(2, 0).repeat(2, 1), 0.25, model=model)
    assert doubled.probabilities == pytest.approx(skin_analysis.probabilities)


def test_only_what_is_inside_the_outline_counts(skin, model):
    disc = shapely.Point(230, 200).buffer(150)
    rows, columns = np.mgrid[:401, :473]
    outside = np.hypot(columns - 230, rows - 200) > 170
    other = np.where(outside[..., None], skin[::-1, ::-1] // 2, skin)
    first, second = (napari_hact.classify(x, 0.5, model=model, outline=disc) for x in (skin, other))
    assert first.probabilities == pytest.approx(second.probabilities, abs=1e-6)
    assert np.hypot(*(first.nuclei.centroids_um - 75).T).max() < 76


@pytest.mark.parametrize("n_nuclei", [0, 1, 5])
@pytest.mark.parametrize("single_superpixel", [False, True])
def test_few_nuclei_and_a_single_region(n_nuclei, single_superpixel, skin, model):
    stages = Stages(Picture(skin).region(0.5))
    labels = np.zeros(skin.shape[:2], int)
    labels[100, 100 : 100 + 10 * n_nuclei : 10] = np.arange(1, n_nuclei + 1)
    stages = stages.giving(nuclei=Segmentation.from_labels(labels, stages.region))
    if single_superpixel:
        whole = Segmentation.from_labels(np.ones_like(labels), stages.region)
        stages = stages.giving(superpixels=whole)
    analysis = analyse(stages, model)
    assert analysis.n_nuclei == n_nuclei
    assert all(x.isfinite().all() and x.any(dim=1).all() for x in analysis.graph.x_dict.values())
    assert sum(analysis.probabilities.values()) == pytest.approx(1)
    evidence = analysis.evidence[analysis.prediction]
    assert (len(evidence.nuclei), len(evidence.regions)) == (n_nuclei, len(analysis.regions))
    assert np.isfinite([*evidence.nuclei, *evidence.regions]).all()


def test_empty_superpixels_are_named_as_the_cause(skin, model):
    stages = Stages(Picture(skin).region(0.5))
    empty = Segmentation.from_labels(np.zeros((4, 4), int), stages.region)
    with pytest.raises(napari_hact.HactError, match="no superpixel"):
        analyse(stages.giving(superpixels=empty), model)


def test_a_long_thin_strip(skin, model):
    analysis = napari_hact.classify(np.tile(skin[100:124], (1, 4, 1)), 0.5, model=model)
    assert analysis.prediction in CLASSES


def test_a_second_model_and_a_changed_setting_redo_only_what_they_must(skin, model):
    stages, second = (
        Stages(Picture(skin).region(0.5)),
        napari_hact.load_model("breast-ms-rgcn", "cpu"),
    )
    settings = model.card.preprocessing
    first, pyramid = analyse(stages, model), stages.using(model).pyramid()
    opinion = analyse(stages, second)
    assert opinion.nuclei is first.nuclei
    assert stages.using(second).pyramid() is pyramid
    assert (opinion.regions, opinion.hierarchy, first.tiles) == (None, None, None)
    assert opinion.attention.sum() == pytest.approx(1)
    unmerged = settings.model_copy(update={"regions": type(settings.regions)(merge_below=0)})
    assert len(stages.using(model, unmerged).superpixels()) > len(first.regions)
    assert stages.using(model, unmerged).nuclei() is first.nuclei


def test_progress_rises_and_can_cancel(skin, model):
    fractions = []
    napari_hact.classify(skin, 0.5, model=model, progress=lambda _, done: fractions.append(done))
    assert len(fractions) > 5
    assert fractions == sorted(fractions)

    def cancel(stage, done):
        raise CancelledError

    with pytest.raises(CancelledError):
        napari_hact.classify(skin, 0.5, model=model, progress=cancel)


def test_blur_is_unfamiliar(skin, model):
    analysis = napari_hact.classify(cv2.GaussianBlur(skin, (0, 0), 6), 0.5, model=model)
    assert analysis.status == "unfamiliar"
    assert "out of focus" in analysis.message


@pytest.mark.parametrize("mpp", [0.125, 2.0])
def test_a_pixel_size_that_is_wrong_by_four_is_noticed(mpp, data, model):
    region = shapely.box(400, 300, 1400, 1100) if mpp < 1 else shapely.box(600, 500, 900, 800)
    path = data / "bach/Invasive/iv037.jpg"
    analysis = napari_hact.classify(path, mpp, model=model, outline=region)
    assert analysis.status == "unfamiliar" or "Little of the training data" in analysis.message
    assert analysis.among == tuple(CLASSES)
