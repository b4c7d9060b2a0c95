import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QScrollArea

from napari_hact.viewer.layers.drawing import NUCLEI
from napari_hact.viewer.pipeline.jobs import Stage

pytestmark = pytest.mark.slow


@pytest.fixture
def dock(open_dock, viewer, skin):
    viewer.add_image(skin, name="skin", scale=(0.5, 0.5), translate=(100, 200), units="µm")
    return open_dock("Pipeline")


@pytest.fixture
def run(dock, settle):
    def press(stage):
        dock.buttons[stage].native.click()
        settle(dock)
        assert dock.activity.error.text() == ""

    return press


def test_each_stage_shows_its_own_layers(viewer, dock, run):
    for stage, shown in [
        (Stage.STAIN, {"Normalised"}),
        (Stage.NUCLEI, {"Nuclei", "Nucleus types"}),
        (Stage.SUPERPIXELS, {"Tissue regions"}),
        (Stage.GRAPHS, {"Cell graph", "Cell graph nodes", "Tissue graph", "Tissue graph nodes"}),
    ]:
        run(stage)
        assert {layer.name for layer in viewer.layers if layer.visible} == shown | {"skin"}


def test_it_starts_from_the_default_models_settings(viewer, dock, run, model, skin_analysis):
    card, expected = model.card.preprocessing.model_dump(), skin_analysis.maps
    assert all(each.items() <= card[group].items() for group, each in dock.settings().items())
    run(Stage.GRAPHS)
    maps = dock.session.overlays.subject.maps
    dock.session.overlays.set_shown(NUCLEI, True)
    np.testing.assert_array_equal(viewer.layers["Nuclei"].data, expected.nuclei.labels)
    np.testing.assert_array_equal(maps.nuclei.types.names, expected.nuclei.types.names)
    np.testing.assert_array_equal(maps.tissue_classes.names, expected.tissue_classes.names)
    assert f"{(maps.nuclei.types.names == 'stromal').sum()} stromal" in dock.summary.text()
    assert "Stromal" in dock.key.types.text()


def test_the_scroll_bar_hides_nothing_at_the_least_width(dock, qtbot):
    dock.setMaximumHeight(300)
    qtbot.wait(100)
    dock.window().resizeDocks([dock.parentWidget()], [1], Qt.Orientation.Horizontal)
    qtbot.wait(100)
    area = dock.findChild(QScrollArea)
    assert area.verticalScrollBar().isVisible()
    assert area.width() == area.minimumWidth()
    assert area.widget().width() <= area.viewport().width()


def test_settings_are_in_micrometres(viewer, dock, run):
    dock.numbers["cells", "max_length_um"].value = 8
    run(Stage.GRAPHS)
    edges = viewer.layers["Cell graph"]
    assert 7.5 < np.linalg.norm(edges.data[:, 1] * edges.scale, axis=1).max() < 8


def test_a_reference_image_changes_the_colours(viewer, dock, run, skin, tmp_path):
    run(Stage.STAIN)
    standard = viewer.layers["Normalised"].data.mean()
    Image.fromarray(127 + skin // 2).save(tmp_path / "pale.png")
    dock.method.value, dock.reference.value = "vahadane", tmp_path / "pale.png"
    run(Stage.STAIN)
    assert viewer.layers["Normalised"].data.mean() > standard + 20


def test_a_layer_that_the_user_painted_on_is_kept(viewer, run):
    run(Stage.NUCLEI)
    viewer.layers["Nuclei"].paint((5, 5), 9999)
    run(Stage.NUCLEI)
    assert viewer.layers["Nuclei (edited)"].data[5, 5] == 9999 != viewer.layers["Nuclei"].data[5, 5]


def test_labels_layers_stand_in_wherever_they_lie(viewer, dock, run, open_dock, settle):
    marks = np.zeros((60, 60), np.uint16)
    marks[10:13, 20:23], marks[40:43, 50:53] = 500, 7
    dock.own_nuclei.value = viewer.add_labels(
        marks, scale=(2, 2), translate=(110.25, 220.25), units="µm"
    )
    dock.own_superpixels.value = viewer.add_labels(
        np.ones((401, 473), np.uint8), scale=(0.5, 0.5), translate=(100, 200), units="µm"
    )
    run(Stage.GRAPHS)
    nodes = viewer.layers["Cell graph nodes"]
    places = [nodes.data_to_world(point) for point in nodes.data]
    np.testing.assert_allclose(places, [(192.25, 322.25), (132.25, 262.25)], atol=0.01)
    assert "2 nuclei · 1 superpixel" in dock.summary.text()

    review = open_dock("Review")
    review.classifier.classify()
    settle(review)
    assert review.answer.opinion.n_nuclei == 2
    assert "your own nuclei" in review.answer.facts.text()


def test_the_full_hover_net_shows_types(viewer, dock, run, hover_net):
    dock.hover_net.value = hover_net
    run(Stage.NUCLEI)
    assert viewer.layers["Nuclei"].data.shape == (802, 946)
    assert viewer.layers["Nucleus types"].visible
    assert "Neoplastic" in dock.key.types.text()
