"""Keys, tools and messages do what a user expects, and no longer than they should."""

import json

import numpy as np
import pytest
from PIL import Image
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QShortcut
from showing import BREAST_TOGGLES

from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.pipeline.jobs import Stage
from napari_hact.viewer.state.placement import canvas_widget
from napari_hact.viewer.widgets.controls import menu_actions

pytestmark = pytest.mark.slow


@pytest.fixture
def press(viewer, dock, qtbot):
    """As the keyboard does, through napari's window with the canvas in focus."""
    pressed = set()

    def run(key):
        (window := dock.window()).activateWindow()
        canvas_widget(viewer).setFocus()
        qtbot.waitUntil(window.isActiveWindow)
        QTest.keySequence(window.windowHandle(), QKeySequence(key))
        pressed.add(key)

    run.pressed = pressed
    return run


def test_every_shortcut_works_when_it_is_pressed(
    viewer, dock, skin, press, settle, answers, qtbot, tmp_path
):
    (folder := tmp_path / "cases").mkdir()
    for name, pixels in (("a", skin[:200, 200:]), ("b", skin[200:, 200:])):
        Image.fromarray(pixels).save(folder / f"{name}.png", dpi=(50_800, 50_800))
    state = dock.session.state

    def wait_for(name):
        qtbot.waitUntil(lambda: bool(state.image and state.image.name == name), timeout=60_000)
        settle(dock)

    dock.open(folder)
    wait_for("a")
    for key in ("Ctrl+Return", "Ctrl+Enter"):
        press(key)
        assert dock.runner.busy
        settle(dock)
    for toggle in BREAST_TOGGLES:
        before = toggle is drawing.EVIDENCE
        press(toggle.key)
        assert viewer.layers[toggle.name].visible is not before
    press(drawing.PATTERNS.key)
    assert not dock.toggles.boxes[drawing.PATTERNS].isChecked()
    answers.append(tmp_path / "a.hact")
    for diagnosis in "xyz":  # Qt gives a contested key to each claimant in turn.
        dock.diagnosis.label.setEditText(diagnosis)
        press("Alt+S")
        assert dock.files.save.text() == "Saved"
    for key, name in (("Alt+N", "b"), ("Alt+B", "a"), ("Alt+D", "b")):
        press(key)
        wait_for(name)
    assert dock.worklist.counts.text() == "1 of 2 done"
    press("Alt+T")
    assert dock.worklist.summary.isVisible()
    dock.worklist.summary.close()
    assert press.pressed == {each.key().toString() for each in dock.findChildren(QShortcut)}


def test_napari_has_its_key_back_when_the_dock_is_hidden(dock, press):
    (screenshot,) = menu_actions(dock.window(), QKeySequence("Alt+S"))
    taken = []
    screenshot.triggered.disconnect()
    screenshot.triggered.connect(taken.append)
    press("Alt+S")
    assert not taken
    dock.parentWidget().hide()
    press("Alt+S")
    assert len(taken) == 1


def test_a_typed_title_is_its_class(dock, image, draw, qtbot, tmp_path):
    qtbot.waitUntil(lambda: dock.model.note is not None, timeout=60_000)
    for number, typed in enumerate(("Invasive", "invasive Carcinoma", "Invasive carcinoma, G2")):
        draw([(0, 0), (100, 100 + number)])
        qtbot.keyClicks(dock.diagnosis.label.lineEdit(), typed)
        assert dock.diagnosis.label.currentText() == typed
    write_review_geojson(dock.session.state.review, path := tmp_path / "a.geojson")
    features = json.loads(path.read_bytes())["features"]
    names = [each["properties"]["classification"]["name"] for each in features]
    assert names == ["Invasive", "Invasive", "Invasive carcinoma, G2"]


def test_what_was_kept_is_said_of_that_region_only(dock, image, draw, settle):
    draw([(0, 0), (200, 200)])
    draw([(200, 200), (400, 400)])
    dock.diagnosis.label.setEditText("Normal")
    dock.labelling.add.click()
    settle(dock, dock.labelling)
    dock.diagnosis.comment.setPlainText("Still this region.")
    assert dock.labelling.message.text().startswith("Kept as Normal")
    dock.regions.list.setCurrentRow(0)
    assert dock.labelling.message.text() == ""


def test_the_brush_is_put_down_by_classifying_and_by_another_region(
    viewer, dock, image, draw, classify, settle
):
    draw([(0, 200), (170, 370)])
    draw([(200, 200), (400, 400)])
    classify()
    for ending in (dock.classifier.button.click, lambda: dock.regions.list.setCurrentRow(0)):
        dock.corrections.begin("nuclei", "paint")
        assert viewer.layers["Nuclei"].mode == "paint"
        ending()
        assert viewer.layers["Nuclei"].mode == "pan_zoom"
        settle(dock)


def test_the_evidence_comes_back_after_the_pipeline(
    viewer, dock, image, classify, open_dock, settle, qtbot, click
):
    classify()
    heat, box = viewer.layers["Evidence"].data.copy(), dock.toggles.boxes[drawing.EVIDENCE]
    pipeline = open_dock("Pipeline")
    qtbot.waitUntil(lambda: dock.visibleRegion().isEmpty())
    for way_back in (dock.parentWidget().raise_, lambda: click(dock.evidence.back)):
        pipeline.run(Stage.NUCLEI)
        settle(pipeline)
        assert (viewer.layers["Evidence"].visible, dock.evidence.back.isHidden()) == (False, False)
        way_back()
        qtbot.waitUntil(lambda: box.isEnabled() and dock.session.settled)
        assert (viewer.layers["Evidence"].visible, dock.evidence.back.isHidden()) == (True, True)
        np.testing.assert_array_equal(viewer.layers["Evidence"].data, heat)


def test_the_last_outline_can_be_removed_and_another_drawn(viewer, dock, image, draw, settle):
    draw([(0, 0), (200, 200)])
    dock.regions.remove.click()
    settle(dock)
    assert viewer.layers["Regions"].nshapes == 0
    assert dock.session.state.rois == ()
    assert (draw([(0, 0), (90, 90)]),) == dock.session.state.rois


@pytest.mark.parametrize("kind", ["line", "path"])
def test_a_line_is_not_removed_without_a_word(kind, viewer, dock, image, draw):
    roi = draw([(0, 0), (200, 200)])
    assert draw([(10, 10), (300, 300)], kind) == roi
    assert viewer.layers["Regions"].nshapes == 1
    assert "A line encloses no tissue" in dock.activity.error.text()
