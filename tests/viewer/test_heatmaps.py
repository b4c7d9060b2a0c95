"""Where the heatmaps paint, the lesion map, and the multi-scale graph."""

import numpy as np
import pytest
import shapely

from napari_hact.analysis.maps import Maps
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.images.region import Region
from napari_hact.models.evidence import Evidence
from napari_hact.review.colouring import lesion_colours, nuclear_heat, on_tissue
from napari_hact.viewer.layers import drawing


def stained(size_um, mpp=2, outline=None):
    """It has the grain of tissue everywhere."""
    shape = size_um[0] // mpp, size_um[1] // mpp, 3
    return Region(
        np.random.default_rng(0).integers(60, 200, shape, np.uint8), size_um, outline=outline
    )


def test_a_lumen_within_a_superpixel_is_left_unpainted():
    region = stained((200, 200))
    region.pixels[45:55, 45:55] = 240
    found = Segmentation(np.ones((200, 200), np.int32), region.size_um)
    evidence = {"A": Evidence(nuclei=np.ones(1), regions=np.ones(1))}
    maps = Maps(region, nuclei=found, superpixels=found, evidence=evidence, lesion=np.ones((4, 4)))
    heat = drawing.evidence(maps, "A")[0].data
    assert (heat[91:109, 91:109].any(), (heat == 0).sum() <= 20 * 20) == (False, True)
    for each in (maps, Maps(region, lesion=maps.lesion)):
        opacity = lesion_colours(each)[..., 3]
        assert (opacity[45:55, 45:55].any(), (opacity == 0).sum()) == (False, 10 * 10)


def test_the_coarse_preview_of_a_biopsy_is_not_taken_for_glass():
    region = stained((400, 4000), mpp=20)
    region.pixels[:] = 180 + region.pixels // 4
    heat = on_tissue(np.ones((20, 200), np.uint8), Maps(region))
    assert heat.mean() > 0.99


def test_evidence_is_left_off_empty_superpixels():
    region = stained((20, 80))
    found = Segmentation(np.array([[0, 1, 2, 3]], np.int32), region.size_um)
    classes = Types(np.array(["stroma", "empty", "epithelium"]), np.ones(3))
    values = np.array([0.1, 1.0, 0.5])
    evidence = {"A": Evidence(nuclei=values, regions=values)}
    maps = Maps(region, nuclei=found, superpixels=found, tissue_classes=classes, evidence=evidence)
    glass, stroma, empty, epithelium = drawing.evidence(maps, "A")[0].data[0]
    assert (glass, empty, epithelium) == (0, 0, 255)
    assert 0 < stroma < 255


def test_nuclear_evidence_marks_the_top_nuclei_clearly():
    labels, values = np.arange(1001), np.linspace(0.01, 1, 1000) ** 40
    heat = nuclear_heat(labels, values)
    np.testing.assert_array_equal(np.flatnonzero(heat), np.arange(701, 1001))
    assert heat[701] > 100
    assert not nuclear_heat(labels, 0 * values).any()


def test_the_lesion_map_is_smooth_and_stays_within_the_outline():
    region = stained((400, 800), outline=shapely.box(0, 0, 800, 300))
    lesion = np.full((8, 16), 0.1)
    lesion[:, 8:] = 1
    opacity = lesion_colours(Maps(region, lesion=lesion))[..., 3]
    assert opacity.shape == (200, 400)
    assert (opacity[:, :170].any(), opacity[152:].any(), opacity[:148, 210:].all()) == (0, 0, 1)
    assert len(np.unique(opacity[50])) > 10
    assert abs(np.flatnonzero(opacity[50] == 255)[0] - 200) < 5


def test_the_lesion_map_and_its_peak(viewer, dock, image, draw, classify, settle):
    draw([(49.5, 99.5), (349.5, 449.5)])
    classify()
    state, peak = dock.session.state, dock.answer.peak
    assert ("Lesion map" in viewer.layers, peak.isVisible(), dock.key.lesion.isVisible()) == (
        False,
    ) * 3

    result, lesion = state.current.result, dock.session.results.maps.lesion
    message = "A small part of this region may be worse. Outline it by itself."
    opinion = result.opinions[0].model_copy(update={"message": message})
    state.edit_roi(state.current.id, result=result.model_copy(update={"opinions": (opinion,)}))
    settle(dock)
    assert peak.isVisible()
    peak.click()
    layer = viewer.layers["Lesion map"]
    assert (layer.visible, dock.key.lesion.isVisible()) == (True, True)
    cell = np.argwhere(lesion == lesion.max())[0]
    expected = (cell + 0.5) / lesion.shape * (150, 175) + (24.75, 49.75)
    assert viewer.scene.camera.center[-2:] == pytest.approx(expected)

    dock.picker.set_mpp(0.6)
    assert (layer.visible, peak.isVisible()) == (False, False)
    dock.picker.set_mpp(0.5)
    assert layer.visible


def test_the_multiscale_graph_follows_the_pointer(viewer, dock, image, classify, settle):
    classify()
    dock.toggles.boxes[drawing.MULTISCALE_GRAPH].click()
    tiles, layer = dock.session.results.maps.tiles, viewer.layers["Multi-scale graph"]
    for index in (0, len(tiles.graph) // 2, len(tiles.graph) - 1):
        centre = tiles.graph.positions_um[index] - 0.25
        dock.session.pointer.follow_tile(centre)
        settle(dock)
        corners = layer.data[:, 0] * 0.5
        reach = 2 * tiles.tile_um
        np.testing.assert_allclose(corners.min(axis=0), centre - reach, atol=1e-3)
        np.testing.assert_allclose(corners.max(axis=0), centre + reach, atol=1e-3)
        is_link = np.linalg.norm(layer.data[:, 1], axis=1) * 0.5 > tiles.tile_um / 2
        assert is_link.sum() == 3 * (4 + (tiles.graph.edges == index).sum())
        assert len(np.unique(layer.edge_color, axis=0)) == 3
