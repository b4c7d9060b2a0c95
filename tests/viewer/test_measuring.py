"""The Measure tab and its ruler."""

import numpy as np
import pytest
from made_answers import answering
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_hact.viewer.state.placement import canvas_widget
from napari_hact.viewer.text import length_text

pytestmark = pytest.mark.slow


def readings(dock):
    return [label.text() for label in dock.session.ruler.shown]


def test_the_measurements_are_those_of_a_current_result(dock, image, draw, classify, settle):
    panel, state = dock.measurements, dock.session.state
    dock.pages.turn_to(panel)
    assert "Classify" in panel.note.text()
    draw([(-0.5, -0.5), (299.5, 399.5)])
    classify()
    maps, shown = dock.session.results.maps, {n: each.text() for n, each in panel.values.items()}
    assert (shown["area_mm2"], shown["longest_diameter_mm"]) == ("0.03 mm²", "0.25 mm")
    count = (maps.nuclei.types.names == "epithelial").sum()
    assert shown["n_epithelial"] == str(count) == str(sum(panel.histogram.counts))
    assert shown["epithelial_cell_share"] == f"{count / len(maps.nuclei):.0%}"
    areas = maps.superpixels.areas_um2
    share = areas[maps.tissue_classes.names == "stroma"].sum() / areas.sum()
    assert shown["stroma_share"] == f"{share:.0%}"
    assert (panel.values["area_mm2"].isVisible(), panel.note.isVisible()) == (True, False)

    state.edit_roi(state.current.id, result=answering(state.current.result, "unfamiliar"))
    settle(dock)
    assert "unfamiliar" in panel.note.text()

    dock.picker.set_mpp(0.6)
    assert "Out of date" in panel.note.text()
    assert not any(each.isVisible() for each in (*panel.values.values(), panel.histogram))


@pytest.mark.parametrize(
    ("place", "typed", "reading"),
    [
        ({"scale": (0.5, 0.5), "units": "µm"}, None, "250 µm"),
        (
            {"scale": (0.4, 0.225), "translate": (70, -9), "rotate": 30, "units": "µm"},
            None,
            "150 µm",
        ),
        ({"scale": (0.0005, 0.0005), "units": "mm"}, None, "250 µm"),
        ({"scale": (3, -2), "rotate": 10}, 0.25, "125 µm"),
    ],
)
def test_the_ruler_reads_true_lengths(place, typed, reading, viewer, dock, skin, qtbot):
    image = viewer.add_image(skin, **place)
    if typed:
        dock.picker.set_mpp(typed)
    dock.ruler.ruler.click()
    layer = viewer.layers["Ruler"]
    ends = [layer.world_to_data(image.data_to_world(each)) for each in ((20, 30), (320, 430))]
    layer.add(np.array(ends), shape_type="line")
    qtbot.waitUntil(lambda: readings(dock) == [reading])
    dock.picker.set_mpp(0.8)
    qtbot.waitUntil(lambda: readings(dock) == ["400 µm"])


def test_a_dragged_ruler_is_no_outline_and_can_be_cleared(viewer, dock, image, skin, qtbot, settle):
    dock.ruler.ruler.click()
    canvas, left = canvas_widget(viewer), Qt.MouseButton.LeftButton
    start, expected = canvas.rect().center(), [length_text(100 / viewer.scene.camera.zoom)]
    QTest.mousePress(canvas, left, pos=start)
    for step in (QPoint(30, 40), QPoint(60, 80)):
        QTest.mouseMove(canvas, start + step)
        qtbot.wait(100)
    qtbot.waitUntil(lambda: readings(dock) == expected)
    QTest.mouseRelease(canvas, left, pos=start + step)
    viewer.layers["Ruler"].add(np.array([(0, 0), (200, 200)]), shape_type="rectangle")
    dock.session.finish_edits()
    settle(dock)
    assert (dock.session.state.rois, dock.classifier.button.text()) == ((), "Classify image")
    assert dock.session.chosen_extent(image).size_um == (200.5, 236.5)
    assert (readings(dock), dock.ruler.ruler.isChecked()) == (expected, True)

    dock.ruler.clear.click()
    qtbot.waitUntil(lambda: readings(dock) == [])
    assert ("Ruler" in viewer.layers, dock.ruler.ruler.isChecked()) == (False, False)
    dock.ruler.ruler.click()
    viewer.add_image(skin[::-1], scale=(0.5, 0.5), units="µm")
    qtbot.waitUntil(lambda: "Ruler" not in viewer.layers)


def test_the_ruler_guesses_no_pixel_size(viewer, dock, skin):
    viewer.add_image(skin)
    dock.ruler.ruler.click()
    assert "pixel size" in dock.activity.error.text()
    assert ("Ruler" in viewer.layers, dock.ruler.ruler.isChecked()) == (False, False)


def test_a_length_has_the_unit_that_suits_it():
    lengths = [length_text(um) for um in (7.26, 99.97, 412.4, 999.7, 12_345.6)]
    assert lengths == ["7.3 µm", "100 µm", "412 µm", "1.00 mm", "12.35 mm"]
