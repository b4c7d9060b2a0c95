import numpy as np
import pytest
import torch
from skimage.draw import ellipse
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops_table
from torch_geometric.data import HeteroData

import napari_hact
from napari_hact.entities.concepts import CONCEPTS, concepts, texture_measures
from napari_hact.entities.segmentation import Segmentation
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.models.explainers import explain
from napari_hact.models.network import Output
from napari_hact.review.wording import decisive_nuclei_in_words


def measured(labels, image=None):
    nuclei = Segmentation(labels.astype(np.int32), tuple(np.multiply(labels.shape, 0.5)))
    image = np.zeros((*labels.shape, 3), np.uint8) if image is None else image
    return concepts(nuclei, texture_measures(nuclei, image))


def test_shapes_agree_with_scikit_image_on_real_nuclei(skin_analysis):
    names = {
        "area": "area_um2",
        "area_convex": "convex_area_um2",
        "area_filled": "filled_area_um2",
        "axis_major_length": "major_axis_um",
        "axis_minor_length": "minor_axis_um",
        "equivalent_diameter_area": "equivalent_diameter_um",
        "perimeter_crofton": "perimeter_um",
    } | {name: name for name in ("eccentricity", "euler_number", "extent", "solidity")}
    theirs = regionprops_table(skin_analysis.nuclei.labels, properties=names, spacing=(0.5, 0.5))
    assert tuple(skin_analysis.concepts) == CONCEPTS
    assert len(CONCEPTS) == 24
    for name, ours in names.items():
        errors = np.abs(skin_analysis.concepts[ours] - theirs[name])
        assert np.median(errors - 0.06 * np.abs(theirs[name])) <= 0, name


def test_a_tilted_ellipse_with_a_hole():
    labels = np.zeros((200, 200), int)
    labels[ellipse(100, 100, 60, 30, rotation=np.radians(30))] = 1
    labels[98:102, 98:102] = 0
    found = {name: values[0] for name, values in measured(labels).items()}
    assert (found["euler_number"], found["filled_area_um2"] - found["area_um2"]) == (0, 4)
    expected = {
        "major_axis_um": 60,
        "ellipticity": 0.5,
        "orientation_deg": 30,
        "shape_factor": 0.84,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.02)


def test_texture_agrees_with_scikit_image():
    grey = np.random.default_rng(0).integers(90, 99, (9, 12), np.uint8)
    found = measured(np.pad(np.ones(grey.shape), 3), np.pad(grey, 3)[..., None].repeat(3, 2))
    matrix = graycomatrix(grey, [1], [0])
    for name in ("contrast", "dissimilarity", "homogeneity", "energy", "ASM"):
        assert found[name.lower()] == pytest.approx(graycoprops(matrix, name)[0])
    assert found["dispersion"] == pytest.approx([matrix.std()])


@pytest.mark.parametrize("count", [0, 1, 2, 10, 11, 12])
def test_few_and_tiny_nuclei(count):
    labels = np.zeros((3, 60), int)
    labels[1, : 4 * count : 4] = np.arange(1, count + 1)
    found = measured(labels)
    spacing = found.pop("mean_spacing_um"), found.pop("std_spacing_um")
    assert all(len(each) == count and np.isfinite(each).all() for each in found.values())
    assert count < 2 or spacing[0][0] == pytest.approx(min(count, 11))


def test_decisive_nuclei_are_put_in_words():
    evidence = np.arange(100) / 100
    alike = dict.fromkeys(CONCEPTS, np.tile([1.0, 2, 3, 4, 5], 20))
    odd = {"area_um2": np.where(evidence < 0.9, 30, 60), "mean_spacing_um": 30 - 20 * evidence}
    assert decisive_nuclei_in_words(alike | odd, evidence) == (
        "The 10 most decisive nuclei are larger (60 against 30 µm²) and more crowded "
        "(11 against 21 µm)."
    )
    assert decisive_nuclei_in_words(alike, evidence).endswith("are much like the rest.")
    assert decisive_nuclei_in_words(alike, 0 * evidence) == ""


@pytest.mark.parametrize("explainer", EXPLAINER_NAMES)
def test_each_explainer_finds_the_nodes_that_decide(explainer):
    def network(graph):
        cells, tissue = graph["cell"].x * 1, graph["tissue"].x * 1
        score = (cells[:, 0].sum() + tissue[:, 0].sum()).reshape(1, 1)
        return Output(torch.hstack([0 * score, score - 3]), [cells], [tissue])

    graph = HeteroData()
    for kind, decisive in (("cell", 7), ("tissue", 2)):
        graph[kind].x = torch.tensor([[0.0, 1]] * 9)
        graph[kind].x[decisive, 0] = 2
    evidence = explain(network, graph, explainer)[1]
    assert (evidence.nuclei.argmax(), evidence.regions.argmax()) == (7, 2)
    assert np.sort(evidence.nuclei)[-2] < 0.5 < evidence.nuclei.max()
    assert graph["cell"].x[:, 1].tolist() == [1] * 9


def test_an_unknown_explainer_is_named(skin):
    with pytest.raises(napari_hact.HactError, match=r"gradcam\+\+"):
        napari_hact.classify(skin, 0.5, explainer="lime")
