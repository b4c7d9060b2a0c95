"""Layers come when they are shown and go with their image, and experts' controls are folded."""

import numpy as np
import pytest
from showing import BREAST_TOGGLES, offered, show, visible

from napari_hact.entities.concepts import CONCEPTS
from napari_hact.viewer.layers import drawing

pytestmark = pytest.mark.slow


def names(viewer):
    return [layer.name for layer in viewer.layers]


def test_a_layer_comes_when_shown_and_goes_with_its_image(
    viewer, dock, image, skin, classify, settle
):
    classify()
    assert names(viewer) == ["skin", "Evidence"]
    assert offered(dock) == set(BREAST_TOGGLES)
    show(dock, drawing.CELL_GRAPH, drawing.NUCLEI)
    stack = ["Evidence", "Nucleus types", "Nuclei", "Cell graph", "Cell graph nodes"]
    assert names(viewer) == ["skin", *stack]
    dock.toggles.boxes[drawing.CELL_GRAPH].click()
    assert visible(viewer) == {"skin", *stack[:3]}

    other = viewer.add_image(skin[::-1], name="other", scale=(0.5, 0.5), units="µm")
    settle(dock)
    assert names(viewer) == ["skin", "other"]
    assert not offered(dock)
    viewer.layers.remove(other)
    settle(dock)
    assert names(viewer) == ["skin", *stack[:3]]
    viewer.layers.remove(image)
    settle(dock)
    assert names(viewer) == []


def test_a_deleted_layer_comes_back_with_its_corrections(viewer, dock, image, classify, settle):
    classify()
    dock.corrections.begin("nuclei", "paint")
    viewer.layers["Nuclei"].paint((5, 5), 9999)
    settle(dock)
    assert dock.session.results.maps.nuclei.labels[5, 5] != 9999
    viewer.layers.remove("Nucleus types")
    viewer.layers.remove("Nuclei")
    box = dock.toggles.boxes[drawing.NUCLEI]
    assert (box.isEnabled(), box.isChecked()) == (True, False)
    box.click()
    assert viewer.layers["Nuclei"].data[5, 5] == 9999


def test_pyramids_are_reused_for_a_region_of_another_size(
    viewer, dock, image, draw, classify, settle, monkeypatch
):
    monkeypatch.setattr(drawing, "_MAX_FLAT_PIXELS", 30_000)
    monkeypatch.setattr(drawing, "_SMALLEST_LEVEL", 100)
    for corners in ([(0, 0), (400, 470)], [(0, 200), (190, 400)], [(0, 200), (160, 360)]):
        draw(corners)
    classify()
    show(dock, drawing.NUCLEI)
    layers = []
    for row in (0, 1, 0, 2):
        dock.regions.list.setCurrentRow(row)
        settle(dock)
        viewer.screenshot(flash=False)
        layers.append(layer := viewer.layers["Nuclei"])
        finest = layer.data[0] if row < 2 else layer.data
        np.testing.assert_array_equal(finest, dock.session.results.maps.nuclei.labels)
    assert layers[0] is layers[1] is layers[2] is not layers[3]


def test_technical_measures_and_the_explainer_are_folded(viewer, dock, image, classify, settle):
    classify()
    panel, explainer = dock.concepts, dock.classifier.explainer
    dock.pages.turn_to(panel.parentWidget())
    assert (panel.measures.isVisible(), panel.measures.findData("euler_number")) == (True, -1)
    assert (panel.all_measures.isVisible(), explainer.isVisible()) == (False, False)
    panel.expert.button.click()
    assert (panel.all_measures.count(), explainer.isVisible()) == (1 + len(CONCEPTS), True)
    panel.all_measures.setCurrentText("Angular second moment (ASM)")
    settle(dock)
    assert visible(viewer) == {"skin", "Nucleus measure"}
    hottest = dock.session.results.maps.concepts["asm"].argmax() + 1
    shades = viewer.layers["Nucleus measure"].data
    assert set(shades[dock.session.results.maps.nuclei.labels == hottest]) == {255}
    panel.measures.setCurrentText("Nothing")
    settle(dock)
    assert (panel.all_measures.currentIndex(), visible(viewer)) == (0, {"skin", "Evidence"})
