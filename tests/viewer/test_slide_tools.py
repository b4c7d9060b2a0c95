"""Finding your way on a slide: its lesions, the minimap, the magnification and Export view."""

from pathlib import Path

import numpy as np
import pytest
from made_scans import made_scan
from PIL import Image, ImageColor
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from scipy import ndimage

from napari_hact.exchange.saved_review import read_review
from napari_hact.review.scan_colours import LESION_WASH
from napari_hact.viewer.slide.tools import FIT_KEY, KEYS, slide_tools
from napari_hact.viewer.state.placement import canvas_widget

pytestmark = pytest.mark.slow

PINK = 230, 150, 200


@pytest.fixture
def slide(viewer, dock, settle):
    """4 by 8 mm."""
    pixels = np.full((2000, 4000, 3), PINK, np.uint8)
    pixels[1000:1300, 2500:3000] = 90, 40, 140
    image = viewer.add_image(pixels, scale=(2, 2), units="µm")
    settle(dock)
    return image


@pytest.fixture
def tools(dock, slide, qtbot):
    made = slide_tools(dock.session)
    qtbot.waitUntil(made.isVisible)
    made.fit.click()
    return made


@pytest.fixture
def scanned(dock, slide, model, qtbot):
    """A lesion on the purple patch, and a smaller one that was only glanced at."""
    lesion, kinds = np.zeros((80, 160)), np.full((8, 16), "glanced", object)
    lesion[40:52, 100:120], lesion[12:18, 12:18], kinds[4, 10] = 1, 1, "sure"
    dock.session.state.edit(scan=made_scan(model, kinds.tolist(), lesion))
    dock.pages.turn_to(dock.scan)
    qtbot.waitUntil(
        lambda: dock.session.scan.outlines is not None and not dock.scan.top.runner.busy
    )


def test_a_lesion_is_listed_shown_and_made_a_region(viewer, dock, tools, scanned, click, qtbot):
    top, state, wash = dock.scan.top, dock.session.state, viewer.layers["Scan"]
    assert [top.item(row).text() for row in range(top.count())] == [
        "Lesion 1, 1.2 mm\nInvasive carcinoma 93%",
        "Lesion 2, 0.4 mm\nOnly glanced at",
    ]
    thumbnail = top.item(0).icon().pixmap(top.iconSize()).toImage()
    assert thumbnail.pixelColor(thumbnail.rect().center()).getRgb()[:3] == (90, 40, 140)
    qtbot.waitUntil(lambda: wash.opacity > 0.5)
    top.setCurrentRow(0)
    assert viewer.scene.camera.center[-2:] == pytest.approx((2300, 5500), abs=15)
    tools.magnify(4)
    qtbot.waitUntil(lambda: wash.opacity == 0)
    assert viewer.layers["Lesions"].visible
    assert [each.text() for each in dock.session.scan.tags.shown] == ["Lesion 1"]

    top.entered.emit(top.model().index(1, 0))
    for _ in range(2):
        click(top.add)
    (region,) = state.rois
    assert region.outline.bounds == pytest.approx((275, 275, 475, 475), abs=8)

    dock.pages.turn_to(dock.worklist)
    assert (wash.visible, viewer.layers["Lesions"].visible) == (False, False)
    viewer.add_image(np.full((50, 50, 3), PINK, np.uint8), scale=(2, 2), units="µm")
    qtbot.waitUntil(lambda: "Scan" not in viewer.layers and "Lesions" not in viewer.layers)
    qtbot.waitUntil(lambda: not tools.minimap.isVisible() and not dock.session.scan.tags.shown)


def test_keys_set_the_magnification_and_the_minimap_follows(viewer, dock, tools, qtbot):
    def press(key):
        (window := dock.window()).activateWindow()
        canvas_widget(viewer).setFocus()
        qtbot.waitUntil(window.isActiveWindow)
        QTest.keySequence(window.windowHandle(), QKeySequence(key))

    minimap, camera = tools.minimap, viewer.scene.camera
    point = QPoint(minimap.width() // 4, minimap.height() // 4)
    qtbot.mouseClick(minimap, Qt.MouseButton.LeftButton, pos=point)
    assert camera.center[-2:] == pytest.approx((1000, 2000), abs=20)
    QTest.qWait(500)
    assert not tools.trail.levels.any()
    for power, key in reversed(KEYS.items()):
        press(key)
        assert 1 / camera.zoom == pytest.approx(10 / power)
        qtbot.waitUntil(lambda power=power: tools.readout.text() == f"{power}x")
    levels = lambda: tools.trail.levels[[64, 200], [128, 400]].tolist()  # noqa: E731
    qtbot.waitUntil(lambda: levels()[0] > 0)
    tools.objectives[10].click()
    qtbot.waitUntil(lambda: levels() == [2, 0])
    press(FIT_KEY)
    assert camera.center[-2:] == pytest.approx((2000, 4000), abs=2)
    assert slide_tools(dock.session) is tools


def test_the_view_is_exported_with_a_true_scale_bar(
    viewer, dock, tools, scanned, draw, answers, qtbot, tmp_path
):
    draw([(600, 1000), (1400, 2000)])
    qtbot.waitUntil(lambda: bool(dock.session.outlines.tags.shown))
    zoom = viewer.scene.camera.zoom
    answers.append(tmp_path / "view.png")
    tools.export_view()
    assert viewer.scene.camera.zoom == pytest.approx(zoom)
    figure = np.array(Image.open(tmp_path / "view.png"))
    height = np.flatnonzero((figure[:, 4] == PINK).all(axis=1)).max() + 1
    width = np.flatnonzero((figure[4] == PINK).all(axis=1)).max() + 1
    view, footer = figure[:height, :width], figure[height:]
    assert view.shape[1] / height == pytest.approx(2, rel=0.02)
    pieces = ndimage.find_objects(ndimage.label(footer.max(axis=2) == 0)[0])
    bar = max(columns.stop - columns.start for _, columns in pieces)
    assert round(8 * bar / view.shape[1], 1) in (1, 2)
    assert (footer == ImageColor.getrgb(LESION_WASH)).all(axis=2).any()
    tag = view[: round(0.3 * height), round(0.25 * view.shape[1]) : round(0.3 * view.shape[1])]
    assert (tag.min(axis=2) == 255).any()

    viewer.scene.camera.center = 1e5, 1e5
    answers.append(tmp_path / "nothing.png")
    tools.export_view()
    assert "out of view" in dock.activity.error.text()


def test_a_scan_from_an_earlier_format_is_drawn(viewer, dock, settle, qtbot):
    review = read_review(Path(__file__).parents[1] / "stored/review-1.hact")
    pixels = np.full((*review.slide.shape, 3), PINK, np.uint8)
    viewer.add_image(pixels, scale=review.pixel_size, units="µm")
    settle(dock)
    dock.session.state.edit(scan=review.scan)
    dock.pages.turn_to(dock.scan)
    qtbot.waitUntil(lambda: "Scan" in viewer.layers)
    assert (dock.scan.maps.currentText(), dock.scan.top.count()) == ("Suspicion map", 1)
    dock.scan.maps.setCurrentIndex(dock.scan.maps.findText("No map"))
    assert "Scan" not in viewer.layers
