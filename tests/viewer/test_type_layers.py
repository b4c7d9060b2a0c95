"""Nuclei and superpixels in the colours of their types and classes, and retyping a nucleus."""

from pathlib import Path

import numpy as np
import pytest
from napari.utils.colormaps.standardize_color import transform_color
from qtpy.QtWidgets import QMessageBox
from showing import show, visible

from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.exchange.saved_review import read_review
from napari_hact.images.region import Region
from napari_hact.review.colouring import TISSUE_COLOURS, TYPE_COLOURS
from napari_hact.viewer.layers import drawing

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[1] / "stored"


def finest(layer):
    return layer.data[0] if layer.multiscale else layer.data


def colours_at(layer, pixels):
    return layer.colormap.map(finest(layer)[tuple(np.transpose(pixels))])


def pixels_of(found):
    """One pixel of each object."""
    first = np.unique(found.labels, return_index=True)[1][-len(found) :]
    return np.column_stack(np.unravel_index(first, found.labels.shape))


def assert_coloured(actual, key, names):
    np.testing.assert_allclose(actual, transform_color([key[n] for n in names]), atol=1e-3)


def test_each_layer_has_the_colours_of_types_or_classes(viewer, dock, image, classify):
    classify()
    assert (dock.key.types.isVisible(), dock.key.classes.isVisible()) == (False, False)
    show(dock)
    maps, layers = dock.session.results.maps, viewer.layers
    types, classes = maps.nuclei.types.names, maps.tissue_classes.names
    assert min(len({*types}), len({*classes})) > 1
    for name in ("Nuclei", "Nucleus types"):
        assert_coloured(colours_at(layers[name], pixels_of(maps.nuclei)), TYPE_COLOURS, types)
    for name in ("Tissue regions", "Tissue classes"):
        shown = colours_at(layers[name], pixels_of(maps.superpixels))
        assert_coloured(shown, TISSUE_COLOURS, classes)
    assert_coloured(layers["Cell graph nodes"].face_color, TYPE_COLOURS, types)
    assert_coloured(layers["Tissue graph nodes"].face_color, TISSUE_COLOURS, classes)
    owners = maps.hierarchy.assignment
    assert_coloured(layers["Assignment"].edge_color, TISSUE_COLOURS, classes[owners[owners >= 0]])
    first, second = types[maps.hierarchy.cells.edges]
    alike = first == second
    assert_coloured(layers["Cell graph"].edge_color[alike], TYPE_COLOURS, first[alike])

    assert TYPE_COLOURS["stromal"] in dock.key.types.text()
    assert "Epithelium" in dock.key.classes.text()
    layers["Nuclei"].visible = layers["Cell graph"].visible = False
    assert (layers["Nucleus types"].visible, dock.key.types.isVisible()) == (False, False)

    index = np.where(owners >= 0, maps.nuclei.areas_um2, 0).argmax()
    words = dock.session.pointer.description(image.data_to_world(pixels_of(maps.nuclei)[index]))
    assert f"Type: {types[index]} (" in words
    assert f"In superpixel {owners[index] + 1}: " in words


@pytest.mark.parametrize("count", [50_000, 70_000])
def test_very_many_nuclei_are_never_given_a_wrong_type(count):
    labels = np.arange(1, count + 1, dtype=np.int32).reshape(100, -1)
    names = np.random.default_rng(0).choice(["epithelial", "stromal"], count)
    region = Region(np.zeros((*labels.shape, 3), np.uint8), labels.shape)
    found = Segmentation(labels, region.size_um, types=Types(names, np.ones(count)))
    tint, contours = drawing.nuclei(region, found)
    assert [tint.style["colormap"][n] for n in tint.data.ravel()] == [
        TYPE_COLOURS[n] for n in names
    ]
    shown = contours.style["colormap"].map(labels.ravel())
    if count < 2**16:
        assert_coloured(shown, TYPE_COLOURS, names)
    else:
        assert len(np.unique(shown, axis=0)) == 1


@pytest.mark.parametrize("is_pyramid", [False, True])
def test_retyping_a_nucleus(
    is_pyramid, viewer, dock, image, draw, classify, settle, monkeypatch, tmp_path
):
    if is_pyramid:
        monkeypatch.setattr(drawing, "_MAX_FLAT_PIXELS", 1000)
        monkeypatch.setattr(drawing, "_SMALLEST_LEVEL", 100)
    monkeypatch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.Yes)
    draw([(49.5, 149.5), (299.5, 449.5)])
    classify()
    session, state = dock.session, dock.session.state
    nuclei, counts = session.results.maps.nuclei, state.current.result.measurements
    index = np.where(nuclei.types.names != "lymphocyte", nuclei.areas_um2, 0).argmax()
    pixel = (nuclei.centroids_um[index] / 0.5).astype(int)
    place, before = image.data_to_world(np.add(pixel, (50, 150))), nuclei.types.names[index]

    def assert_shown_as(name):
        settle(dock)
        for each in ("Nuclei", "Nucleus types"):
            assert_coloured(colours_at(viewer.layers[each], [pixel]), TYPE_COLOURS, [name])
        show(dock, drawing.CELL_GRAPH)  # At first it is retyped before it has a layer.
        assert_coloured(viewer.layers["Cell graph nodes"].face_color[[index]], TYPE_COLOURS, [name])
        assert f"Type: {name}" in session.pointer.description(place)

    dock.pages.turn_to(dock.corrections.parentWidget())
    dock.corrections.types["lymphocyte"].click()
    assert (layer := viewer.layers["Nuclei"]).visible
    session.pointer.click((-5, -5))
    assert state.current.retypings == ()
    session.pointer.click(place)
    assert_shown_as("lymphocyte")
    assert dock.answer.headline.text() == "Out of date"
    assert state.current.corrections == {}

    state.save(path := tmp_path / "a.hact")
    state.restore(read_review(path), path)
    assert_shown_as("lymphocyte")
    assert session.retyper.type is None

    classify()
    assert_shown_as("lymphocyte")
    assert state.current.result.measurements["n_lymphocyte"] == counts["n_lymphocyte"] + 1

    dock.corrections.reset.click()
    assert state.current.retypings == ()
    classify()
    assert_shown_as(before)
    assert (viewer.layers["Nuclei"], layer.multiscale) == (layer, is_pyramid)


def test_retyping_ends_with_another_tool_or_tab(viewer, dock, image, classify):
    classify()
    page, button = dock.corrections.parentWidget(), dock.corrections.types["stromal"]
    for ending in (
        button.click,
        lambda: dock.corrections.begin("nuclei", "paint"),
        dock.outline.tools["Polygon"].click,
        lambda: dock.pages.turn_to(dock.measurements),
    ):
        dock.pages.turn_to(page)
        button.click()
        assert (dock.session.retyper.type, button.isChecked()) == ("stromal", True)
        assert viewer.layers.selection.active.mode == "pan_zoom"
        ending()
        assert (dock.session.retyper.type, button.isChecked()) == (None, False)


def test_the_tint_follows_painting(viewer, dock, image, classify, settle):
    classify()
    nuclei = dock.session.results.maps.nuclei
    dock.corrections.begin("nuclei", "fill", erases=True)
    pixels, layer = pixels_of(nuclei), viewer.layers["Nuclei"]
    assert viewer.layers.selection.active is layer
    layer.fill(pixels[0], 0)
    for is_reopened in (False, True):
        dock.session.results.store_corrections()
        if is_reopened:
            dock.session.results.redraw()
        settle(dock)
        assert layer.mode == ("pan_zoom" if is_reopened else "fill")
        erased, *others = colours_at(viewer.layers["Nucleus types"], pixels)
        assert erased[3] == 0
        assert_coloured(others, TYPE_COLOURS, nuclei.types.names[1:])


@pytest.mark.parametrize("name", ["review-1.hact", "review-2.hact"])
def test_an_old_review_has_plain_layers(name, viewer, dock, image, classify, settle):
    classify()
    dock.session.state.restore(review := read_review(STORED / name), STORED / name)
    dock.picker.set_mpp(review.pixel_size[0])
    settle(dock)
    maps = dock.session.results.maps
    assert maps.nuclei.types is None
    for toggle in (drawing.NUCLEI, drawing.SUPERPIXELS, drawing.CELL_GRAPH):
        dock.toggles.boxes[toggle].click()
        assert viewer.layers[toggle.name].visible
    shown = colours_at(viewer.layers["Nuclei"], pixels_of(maps.nuclei))
    assert len(np.unique(shown, axis=0)) == 1
    assert not visible(viewer) & {"Nucleus types", "Tissue classes"}
    assert (dock.key.types.isVisible(), dock.key.classes.isVisible()) == (False, False)
    assert not dock.toggles.boxes[drawing.LESION].isEnabled()
    assert not dock.corrections.types["stromal"].isEnabled()
    assert "no measurements" in dock.measurements.note.text()
