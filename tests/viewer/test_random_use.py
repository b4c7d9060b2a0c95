"""Long sequences of what a user can do, none of which may raise."""

import random

import numpy as np
import pytest
from made_answers import KINDS, answering
from qtpy.QtWidgets import QMessageBox
from showing import BREAST_TOGGLES, offered, show

from napari_hact.viewer.layers import drawing
from napari_hact.viewer.pipeline.jobs import Stage

pytestmark = pytest.mark.slow
SEED, STEPS = 0, 150


def test_graph_layers_follow_a_region_with_fewer_nuclei(
    viewer, dock, image, draw, classify, settle, qtbot
):
    draw([(0, 0), (400, 470)])
    draw([(0, 200), (170, 370)])
    classify()
    rois, box = dock.session.state.rois, dock.toggles.boxes[drawing.CELL_GRAPH]
    for row in (0, 1, 0, 1):
        dock.regions.list.setCurrentRow(row)
        settle(dock)
        for toggle in (drawing.CELL_GRAPH, drawing.TISSUE_GRAPH, drawing.ASSIGNMENT) * 2:
            dock.toggles.boxes[toggle].click()
            qtbot.wait(1)
        count = rois[row].result.opinions[0].n_nuclei
        assert (len(viewer.layers["Cell graph nodes"].data), box.isEnabled()) == (count, True)


def test_a_random_sequence_of_actions(
    viewer, open_dock, dock, image, skin, draw, classify, settle, qtbot, monkeypatch, caplog
):
    monkeypatch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.Yes)
    rng, session, state = random.Random(SEED), dock.session, dock.session.state
    pipeline = open_dock("Pipeline")
    viewer.add_image(skin[:220, :200:-1], name="other", scale=(0.5, 0.5), units="µm")
    classify()
    dock.picker.images.setCurrentIndex(0)
    draw([(0, 150), (300, 450)])
    draw([(0, 200), (170, 370)])
    classify()

    def pick(box):
        if box.isEnabled() and box.count():
            box.setCurrentIndex(index := rng.randrange(box.count()))
            box.activated.emit(index)

    def ours():
        return [each for each in viewer.layers if each.name not in ("skin", "other")]

    def toggle():
        rng.choice(list(dock.toggles.boxes.values())).click()

    def blink():
        for _ in range(2):
            dock.toggles.boxes[drawing.CELL_GRAPH].click()

    def choose_region():
        dock.regions.list.setCurrentRow(rng.randrange(max(len(state.rois), 1)))

    def outline():
        dock.outline.draw("add_rectangle")
        corner, kind = rng.choices(range(100), k=2), rng.choice(["rectangle", "line"])
        far = np.add(corner, rng.choice([20, 160]))
        viewer.layers["Regions"].add(np.array([corner, far]), shape_type=kind)

    def paint():
        kind, name = rng.choice([("nuclei", "Nuclei"), ("regions", "Tissue regions")])
        if dock.corrections.menus[kind].isEnabled():
            dock.corrections.begin(kind, "paint")
            viewer.layers[name].paint((30, 30), viewer.layers[name].selected_label)

    def use_the_layer_list():
        for layer in rng.sample(ours(), min(len(ours()), 1)):
            viewer.layers.selection.active, layer.visible = layer, not layer.visible

    def delete_a_layer():
        for layer in rng.sample(ours(), min(len(ours()), 1)):
            viewer.layers.remove(layer)

    def select_points():
        if "Cell graph nodes" in viewer.layers:
            viewer.layers.selection.active = nodes = viewer.layers["Cell graph nodes"]
            nodes.selected_data = set(range(len(nodes.data))[-3:])

    def get_another_answer():
        if state.current and state.current.result and state.current.result.opinions[0].prediction:
            kinds = rng.choices([each for each in KINDS if each != "refused"], k=2)
            state.edit_roi(state.current.id, result=answering(state.current.result, *kinds))

    def point():
        place = rng.uniform(0, 200), rng.uniform(0, 230)
        session.pointer.description(place)
        session.pointer.follow_tile(place)
        session.pointer.click(place)

    def retype():
        rng.choice(list(dock.corrections.types.values())).click()
        for _ in range(10):
            point()

    def measure():
        dock.ruler.ruler.click()
        if session.ruler.is_in_hand:
            viewer.layers["Ruler"].add(np.array([(9, 9), (90, 70)]), shape_type="line")

    actions = {
        toggle: 6,
        blink: 3,
        choose_region: 6,
        point: 3,
        use_the_layer_list: 2,
        get_another_answer: 2,
        select_points: 1,
        delete_a_layer: 1,
        outline: 1,
        paint: 1,
        retype: 2,
        measure: 1,
        dock.ruler.clear.click: 0.5,
        dock.corrections.reset.click: 0.5,
        dock.regions.remove.click: 0.5,
        dock.regions.undo.click: 1,
        dock.classifier.button.click: 0.7,
        dock.activity.cancel.click: 0.3,
        dock.scan.whole.click: 0.3,
        dock.evidence.thumbnails[0].click: 1,
        lambda: pick(dock.evidence.classes): 2,
        lambda: pick(dock.concepts.measures): 1,
        lambda: pick(dock.picker.images): 1,
        lambda: pick(dock.diagnosis.label): 1,
        lambda: pick(dock.case.label): 1,
        dock.blinded.click: 0.7,
        dock.commit.button.click: 0.5,
        lambda: dock.pages.tabs.setCurrentIndex(rng.randrange(dock.pages.tabs.count())): 1,
        lambda: dock.toggles.opacity.setValue(rng.randrange(150)): 1,
        lambda: pipeline.run(rng.choice(list(Stage))): 0.7,
    }
    for action in rng.choices(list(actions), list(actions.values()), k=STEPS):
        action()
        # The next action may come before this one has been drawn.
        if rng.random() < 0.7:
            settle(dock, pipeline, dock.scan)

    dock.picker.images.setCurrentIndex(0)
    state.set_blinded(False)
    dock.outline.choose_whole()
    settle(dock, pipeline, dock.scan)
    count = classify().n_nuclei
    show(dock, drawing.CELL_GRAPH)
    assert len(viewer.layers["Cell graph nodes"].data) == count
    assert offered(dock) == set(BREAST_TOGGLES)
    assert "A job failed" not in caplog.text
