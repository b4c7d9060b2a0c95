import numpy as np
import pytest
import tifffile
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_press_callbacks, mouse_release_callbacks
from PIL import Image
from qtpy.QtWidgets import QAbstractButton, QComboBox, QMessageBox
from showing import BREAST_TOGGLES, show

import napari_hact
from napari_hact.images.grids import values_at
from napari_hact.spec.answer import ModelNote
from napari_hact.viewer.layers import drawing

pytestmark = pytest.mark.slow
OVERLAYS = {toggle.name for toggle in BREAST_TOGGLES} | {
    "Cell graph nodes",
    "Tissue graph nodes",
    "Nucleus types",
    "Tissue classes",
}


def names(viewer):
    return {layer.name for layer in viewer.layers}


def corners(layer):
    height, width = layer.data.shape[:2]
    return [layer.data_to_world((y, x)) for y in (-0.5, height - 0.5) for x in (-0.5, width - 0.5)]


@pytest.mark.parametrize("trusting", [None])
def test_from_opening_a_bach_image_to_a_class(viewer, dock, data, classify, click):
    (image,) = viewer.open(data / "bach/InSitu/is024.jpg", plugin="napari")
    assert classify() is None
    assert "pixel size" in dock.activity.error.text()
    click(dock.picker.presets["20x"])
    analysis = classify()
    alone = napari_hact.classify(data / "bach/InSitu/is024.jpg", 0.5)
    assert (analysis.status, analysis.among) == (alone.status, alone.among)
    assert "InSitu" in analysis.says.classes
    assert dock.answer.headline.text() == analysis.says.title
    assert dock.answer.percent.isVisible() == (alone.status == "ok")
    assert "no confirmation" in dock.answer.second_opinion.text()
    assert names(viewer) == {image.name, "Evidence"}
    show(dock)
    assert names(viewer) == OVERLAYS | {image.name}
    assert viewer.layers["Nuclei"].data.max() == analysis.n_nuclei > 600
    assert len(viewer.layers["Assignment"].data) > 0.99 * analysis.n_nuclei
    np.testing.assert_allclose(corners(viewer.layers["Tissue regions"]), corners(image))


@pytest.mark.parametrize("trusting", [None])
def test_the_sample_says_that_it_is_skin_and_gives_no_confident_class(viewer, dock, classify):
    viewer.open_sample("napari-hact", "skin")
    assert (dock.picker.mpp.text(), dock.picker.origin.text()) == ("0.499", "µm, from file")
    assert "skin" in dock.picker.note.text()
    classify()
    assert dock.answer.headline.text() in ("Cannot tell", "Unfamiliar tissue")
    assert not dock.answer.percent.isVisible()
    show(dock)
    lacking = {"Evidence", "Nuclear evidence", "Lesion map"}
    assert names(viewer) == OVERLAYS - lacking | {dock.picker.image.name}


@pytest.mark.parametrize(
    "place",
    [
        {"scale": (0.25, 0.25), "translate": (1000, -300), "units": "µm"},
        {"scale": (3, 2), "translate": (7, 9), "rotate": 30},
        {"scale": (-1, 1), "affine": [[1, 0.2, 5], [0, 1, 8], [0, 0, 1]]},
    ],
)
def test_overlays_sit_exactly_on_the_image(place, viewer, dock, skin, classify):
    image = viewer.add_image(skin.repeat(2, 0).repeat(2, 1), **place)
    dock.picker.set_mpp(0.25)
    classify()
    show(dock, drawing.NUCLEI, drawing.CELL_GRAPH)
    image.translate += 40
    show(dock)
    for name in ("Normalised", "Nuclei", "Tissue regions", "Evidence", "Attention", "Lesion map"):
        np.testing.assert_allclose(corners(viewer.layers[name]), corners(image), atol=1e-3)
    assert {layer.units for layer in viewer.layers} == {image.units}
    nodes, nuclei = viewer.layers["Cell graph nodes"], viewer.layers["Nuclei"]
    for index in (0, len(nodes.data) - 1):
        centre = nuclei.data_to_world(np.argwhere(nuclei.data == index + 1).mean(axis=0))
        np.testing.assert_allclose(nodes.data_to_world(nodes.data[index]), centre, atol=1e-2)


@pytest.mark.parametrize(
    ("kind", "vertices", "area_px"),
    [
        ("rectangle", [(99.5, 49.5), (299.5, 349.5)], 60_000),
        ("polygon", [(99.5, 49.5), (399.5, 49.5), (99.5, 449.5)], 60_000),
        ("ellipse", [(249.5, 199.5), (150, 150)], 70_686),
    ],
)
def test_a_drawn_region_is_what_is_classified(
    kind, vertices, area_px, viewer, dock, image, classify, draw
):
    draw(vertices, kind)
    assert dock.classifier.button.text() == "Classify region 1"
    assert classify().tissue_mm2 == pytest.approx(area_px * 0.25e-6, rel=0.05)
    show(dock, drawing.NUCLEI)
    assert corners(viewer.layers["Nuclei"])[0] == pytest.approx(image.data_to_world((99.5, 49.5)))
    dock.outline.choose_whole()
    assert dock.classifier.button.text() == "Classify image"


def test_an_outline_does_not_carry_over_to_the_next_image(
    viewer, dock, image, skin, classify, draw
):
    draw([(0, 0), (200, 200)])
    viewer.add_image(skin[::-1], name="next", scale=(0.5, 0.5), units="µm")
    assert dock.classifier.button.text() == "Classify image"
    assert classify().tissue_mm2 == pytest.approx(0.0474, rel=0.02)


def test_layers_show_nothing_of_the_last_image(viewer, dock, image, skin, classify, settle):
    classify()
    show(dock, drawing.NORMALISED, drawing.NUCLEI, drawing.CELL_GRAPH)
    nuclei = viewer.layers["Nuclei"]
    nuclei.paint((5, 5), 9999)
    settle(dock)
    other = viewer.add_image(skin[:300, ::-1], scale=(0.6, 0.6), translate=(900, 0), units="µm")
    settle(dock)
    assert not names(viewer) & OVERLAYS
    assert not dock.toggles.boxes[drawing.EVIDENCE].isEnabled()
    count = classify().n_nuclei
    (nuclei := viewer.layers["Nuclei"]).undo()
    assert nuclei.data.max() == len(viewer.layers["Cell graph nodes"].data) == count
    assert viewer.layers.index(other) < viewer.layers.index("Normalised")
    for name in ("Nuclei", "Evidence"):
        np.testing.assert_allclose(corners(viewer.layers[name]), corners(other), atol=1e-3)


def test_a_large_regions_layers_are_pyramids_until_they_are_corrected(
    viewer, dock, image, classify, settle, monkeypatch
):
    monkeypatch.setattr("napari_hact.viewer.layers.drawing._MAX_FLAT_PIXELS", 1000)
    monkeypatch.setattr("napari_hact.viewer.layers.drawing._SMALLEST_LEVEL", 100)
    count = classify().n_nuclei
    show(dock, drawing.NUCLEI)
    assert viewer.layers["Nuclei"].multiscale
    dock.corrections.begin("nuclei", "fill", erases=True)
    nuclei = viewer.layers["Nuclei"]
    nuclei.fill(np.argwhere(nuclei.data == 5)[3], 0)
    assert classify().n_nuclei == count - 1


def test_toggles_and_a_second_click(viewer, dock, image, classify):
    classify()
    for toggle in BREAST_TOGGLES:
        before = toggle is drawing.EVIDENCE
        dock.toggles.boxes[toggle].click()
        assert viewer.layers[toggle.name].visible is not before
    viewer.layers["Nuclei"].visible = False
    assert not dock.toggles.boxes[drawing.NUCLEI].isChecked()
    old = viewer.layers["Cell graph"].data
    viewer.layers.remove("Assignment")
    classify()
    assert names(viewer) == OVERLAYS | {"skin"}
    assert viewer.layers["Cell graph"].data is not old
    assert viewer.layers["Cell graph"].visible


def test_clicking_a_superpixel_highlights_its_nuclei(viewer, dock, image, classify, settle):
    classify()
    maps = dock.session.results.maps
    index = np.bincount(maps.hierarchy.assignment).argmax()
    place_um = maps.hierarchy.tissue.positions_um[index]
    assert values_at(maps.superpixels.labels, maps.superpixels.size_um, place_um[None]) == index + 1

    def click_there():
        for kind, send in (
            ("mouse_press", mouse_press_callbacks),
            ("mouse_release", mouse_release_callbacks),
        ):
            event = read_only_mouse_event(
                type=kind, position=tuple(place_um - 0.25), pos=(5, 5), button=1
            )
            send(viewer, event)
        settle(dock)

    click_there()
    lit = np.unique(maps.nuclei.labels[viewer.layers["Selected region"].data == 2])
    np.testing.assert_array_equal(lit - 1, np.flatnonzero(maps.hierarchy.assignment == index))
    click_there()
    assert "Selected region" not in names(viewer)


def test_evidence_for_another_class_and_flying_to_it(viewer, dock, image, classify, settle, click):
    classify()
    maps = dock.session.results.maps
    before, panel = viewer.layers["Evidence"].data, dock.evidence
    shares = [np.mean(each.regions > 0) for each in maps.evidence.values()]
    shares[panel.classes.currentIndex()] = 0
    panel.classes.setCurrentIndex(other := int(np.argmax(shares)))
    panel.classes.activated.emit(other)
    settle(dock)
    assert (viewer.layers["Evidence"].data != before).any()
    click(panel.thumbnails[0])
    top = maps.evidence[panel.classes.currentData()].regions.argmax()
    assert viewer.scene.camera.center[-2:] == pytest.approx(
        maps.hierarchy.tissue.positions_um[top] - 0.25
    )


@pytest.mark.parametrize("interruption", ["cancel", "delete the image", "change the pixel size"])
def test_an_interrupted_run_shows_nothing(interruption, viewer, dock, image, click, qtbot, settle):
    with qtbot.waitSignal(
        dock.runner.progressed, timeout=60_000, check_params_cb=lambda _, done: done > 0
    ):
        click(dock.classifier.button)
    {
        "cancel": lambda: click(dock.activity.cancel),
        "delete the image": lambda: viewer.layers.remove(image),
        "change the pixel size": lambda: click(dock.picker.presets["40x"]),
    }[interruption]()
    assert not dock.runner.busy
    dock.runner.start(lambda _: [], print)  # It waits for the worker to be free.
    settle(dock)
    assert dock.answer.opinion is None
    assert names(viewer) <= {"skin"}


def test_clicking_twice_and_closing_the_dock_mid_run(
    viewer, dock, image, click, classify, open_dock, settle, qtbot
):
    click(dock.classifier.button)
    assert classify().prediction
    click(dock.classifier.button)
    viewer.window.remove_dock_widget(dock)
    dock.deleteLater()
    reopened = open_dock("Review")
    click(reopened.classifier.button)
    settle(reopened)
    assert names(viewer) == {"skin", "Evidence"}


def test_replacing_the_image_at_once_does_not_crash_the_canvas(viewer, dock, skin, classify, qtbot):
    for _ in range(2):
        viewer.layers.clear()
        viewer.add_image(skin, name="skin", scale=(0.5, 0.5), units="µm")
        qtbot.wait(100)
        classify()
        show(dock)
    assert names(viewer) == OVERLAYS | {"skin"}


def test_nuclei_have_their_measures_and_can_be_coloured_by_them(
    viewer, dock, image, classify, settle
):
    count = classify().n_nuclei
    show(dock, drawing.NUCLEI)
    nuclei = viewer.layers["Nuclei"]
    assert nuclei.features.shape == (count, 1 + 24 + 2)
    assert nuclei.features["area_um2"][4] == pytest.approx((nuclei.data == 5).sum() / 4)
    dock.concepts.measures.setCurrentText("Area (µm²)")
    settle(dock)
    shades = viewer.layers["Nucleus measure"].data
    largest, smallest = (1 + pick(nuclei.features["area_um2"]) for pick in (np.argmax, np.argmin))
    assert [set(shades[nuclei.data == n]) for n in (0, smallest, largest)] == [{0}, {1}, {255}]


def test_another_explainer_gives_other_evidence(viewer, dock, skin, classify):
    viewer.add_image(skin[:200, :240], scale=(0.5, 0.5), units="µm")
    first, before = classify(), viewer.layers["Evidence"].data
    dock.classifier.explainer.setCurrentText("GNNExplainer")
    assert classify().probabilities == first.probabilities
    assert "GNNExplainer" in dock.answer.facts.text()
    assert dock.evidence.classes.count() == 1
    assert (viewer.layers["Evidence"].data != before).any()


def test_glass_is_refused_without_layers(viewer, dock, classify):
    viewer.add_image(
        np.full((300, 300, 3), 240, np.uint8), name="<b>glass</b>", scale=(0.5, 0.5), units="µm"
    )
    assert classify().status == "refused"
    assert dock.answer.headline.text() == "Not classified"
    assert names(viewer) == {"<b>glass</b>"}


@pytest.mark.parametrize("form", ["cmyk file", "planar file", "float pyramid", "stack"])
def test_any_layer_gives_the_plain_answer(form, viewer, dock, skin, classify, tmp_path):
    path = tmp_path / "a.tif"
    if form == "cmyk file":
        Image.fromarray(skin).convert("CMYK").save(path)
        viewer.open(path, plugin="napari")
    elif form == "planar file":
        tifffile.imwrite(path, np.moveaxis(skin, 2, 0), photometric="rgb", planarconfig="separate")
        viewer.open(path, plugin="napari")
    elif form == "float pyramid":
        viewer.add_image([skin / 255, skin[::2, ::2] / 255], multiscale=True, rgb=True)
    else:
        viewer.add_image(np.stack([0 * skin, skin]), rgb=True)
        viewer.dims.set_point(0, 1)
    dock.picker.set_mpp(0.5)
    assert classify().probabilities == napari_hact.classify(skin, 0.5).probabilities


def test_typing_a_pixel_size(viewer, dock, skin, qtbot, classify):
    viewer.add_image(skin, scale=(0.5, 0.5))
    assert dock.picker.origin.text() == "µm: needed"
    qtbot.keyClicks(dock.picker.mpp, "40")
    assert classify() is None
    assert "between" in dock.picker.note.text()
    dock.picker.mpp.clear()
    qtbot.keyClicks(dock.picker.mpp, "0,5")
    classify()
    assert dock.session.state.current.result.pixel_size == (0.5, 0.5)


def test_opening_files_from_the_dock(viewer, dock, skin, settle, tmp_path):
    (tmp_path / "empty.png").touch()
    dock.picker.open(tmp_path / "empty.png")
    settle(dock)
    assert dock.activity.error.text() == "empty.png is empty."
    Image.fromarray(skin).save(tmp_path / "a.png", dpi=(50_800, 50_800))
    dock.picker.open(tmp_path / "a.png")
    settle(dock)
    assert (dock.picker.image.name, dock.picker.mpp.text()) == ("a", "0.5")


def test_model_info_and_a_model_from_a_folder(dock, image, qtbot, click, classify, tmp_path):
    (model := napari_hact.load_model()).copy_to(tmp_path / "mine")
    dock.model.choose_folder(str(tmp_path / "mine"))
    qtbot.waitUntil(lambda: dock.model.models.currentText().startswith("mine"), timeout=60_000)
    click(dock.model.info)
    box = dock.findChild(QMessageBox)
    assert all(fact in box.text() for fact in ("Balanced accuracy: 0.", "BACH", "Non-commercial"))
    box.close()
    assert classify().prediction
    assert dock.answer.opinion.model == ModelNote.of(model.card)


def test_every_control_has_a_tooltip(dock):
    controls = *dock.findChildren(QAbstractButton), *dock.findChildren(QComboBox)
    assert all(control.toolTip() for control in controls)
