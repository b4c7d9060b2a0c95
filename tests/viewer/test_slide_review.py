import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
from made_slides import write_aperio, write_huge, write_ome
from PIL import Image
from qtpy.QtCore import QMimeData, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QMessageBox
from showing import show
from skimage.registration import phase_cross_correlation

from napari_hact.exchange.saved_review import WorkingCopies
from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.state.reader import reader_for
from napari_hact.viewer.worker import FILES

pytestmark = pytest.mark.slow


def menu(button, start):
    next(each for each in button.menu().actions() if each.text().startswith(start)).trigger()


def lines(widget):
    return [widget.item(row).text() for row in range(widget.count())]


def test_a_whole_review_of_a_real_slide(
    viewer, dock, data, draw, classify, settle, click, answers, home, tmp_path, monkeypatch
):
    (folder := tmp_path / "private folder").mkdir()
    slide = shutil.copyfile(data / "formats/CMU-1-Small-Region.svs", folder / "case.svs")
    (image,) = viewer.open(slide, plugin="napari-hact")
    state = dock.session.state
    assert image.multiscale
    assert viewer.canvas.overlays.scale_bar.visible
    draw([(2000, 900), (2400, 1300)])
    draw([(1000, 1200), (180, 200)], "ellipse")
    assert dock.classifier.button.text() == "Classify 2 regions"
    before = classify().n_nuclei
    assert all(len(roi.result.opinions) == 2 for roi in state.rois)

    menu(dock.corrections.menus["nuclei"], "Click to delete")
    nuclei = viewer.layers["Nuclei"]
    nuclei.fill(np.argwhere(nuclei.data == 5)[3], nuclei.selected_label)
    dock.diagnosis.label.setEditText("Normal skin")
    dock.diagnosis.comment.setPlainText("Not breast.")
    assert classify().n_nuclei == before - 1
    answers.append(folder / "case")
    click(dock.files.save)
    assert dock.files.save.text() == "Saved"
    saved, painted = state.review, viewer.layers["Nuclei"].data

    viewer.layers.clear()
    FILES.submit(shutil.rmtree, home / "reviews").result()
    moved = slide.rename(tmp_path / "moved.svs")
    monkeypatch.setattr("napari_hact.review.classifying.results", None)
    answers.append(SAMPLE)
    dock.open(folder / "case.hact")
    settle(dock, dock.review_opener)
    assert "is not the slide of this review, case.svs" in dock.activity.error.text()
    answers.append(moved)
    dock.open(folder / "case.hact")
    settle(dock, dock.review_opener)
    assert (state.review.regions, state.review.slide.name) == (saved.regions, "moved.svs")
    dock.regions.list.setCurrentRow(1)
    settle(dock)
    np.testing.assert_array_equal(viewer.layers["Nuclei"].data, painted)
    assert viewer.layers["Regions"].shape_type == ["rectangle", "ellipse"]
    assert dock.diagnosis.comment.toPlainText() == "Not breast."
    assert viewer.scene.camera.center[-2:] == pytest.approx((1000 * 0.499, 1200 * 0.499))

    for start, name in (
        ("Regions and", "a.geojson"),
        ("Table of r", "a.csv"),
        ("Table of n", "n.csv"),
    ):
        answers.append(folder / name)
        menu(dock.files.export, start)
        settle(dock, dock.files)
    answers.append(folder / "a.html")
    click(dock.files.report)
    settle(dock, dock.files)
    features = json.loads((folder / "a.geojson").read_bytes())["features"]
    assert len(features) == 2 + sum(each.result.opinions[0].n_nuclei for each in state.rois)
    assert "Normal skin" in (folder / "a.html").read_text("utf-8")
    with zipfile.ZipFile(folder / "case.hact") as archive:
        manifest = archive.read("review.json") + archive.comment
    exports = [manifest, *(path.read_bytes() for path in folder.glob("[an].*"))]
    secrets = b"private folder", tmp_path.name.encode(), b"CPAPERIOCS", b"12/29/09", b"CMU-1"
    assert len(exports) == 5
    assert not any(secret in content for secret in secrets for content in exports)


@pytest.mark.parametrize("write", [write_aperio, write_ome])
def test_overlays_sit_on_their_nuclei_at_every_level(
    write, viewer, dock, draw, classify, settle, qtbot, tmp_path
):
    pixels = read_picture(SAMPLE).pixels[:803, :901].repeat(2, 0).repeat(2, 1)[:-1, :-3]
    dock.open(write(tmp_path / "a.tif", pixels, mpp=0.25, count=5))
    settle(dock)
    draw([(501, 763), (1300, 1705)])
    classify()
    show(dock, drawing.NUCLEI)
    image, nuclei = viewer.layers["a"], viewer.layers["Nuclei"]
    nuclei.contour, viewer.canvas.overlays.scale_bar.visible = 0, False
    viewer.scene.camera.center, viewer.scene.camera.zoom = (225, 310), 4

    def seen(layer):
        for each in viewer.layers:
            each.visible = each is layer
        qtbot.wait(50)
        canvas = viewer.screenshot(flash=False)[..., 1 if layer is nuclei else 0].astype(float)
        return canvas - canvas.mean()

    marks = seen(nuclei)
    for level in range(5):
        image.locked_data_level = level
        shift = phase_cross_correlation(marks, -seen(image), normalization=None)[0]
        # A screen pixel is one of the slide's. A coarse level is true to half of its own.
        assert np.abs(shift).max() <= max(2, 2**level / 2), level


def test_every_file_of_another_tool_opens_or_says_why(viewer, dock, data, settle):
    problems = {}
    for path in sorted((data / "formats").iterdir()):
        viewer.layers.clear()
        if path.suffix in (".xml", ".json", ".geojson"):
            viewer.add_image([np.broadcast_to(np.uint8(240), (n, n, 3)) for n in (200_000, 500)])
        dock.open(path)
        settle(dock)
        if problem := dock.activity.error.text():
            problems[path.name] = problem
        else:
            assert dock.session.state.rois or dock.picker.image.name == path.stem
    assert list(problems) == ["small_dicom.dcm"]
    assert "not a complete slide" in problems["small_dicom.dcm"]


def test_dropped_files_are_told_apart_by_content(viewer, dock, skin, settle, qtbot, tmp_path):
    tifffile.imwrite(plain := tmp_path / "plain.tif", skin)
    slide = write_huge(tmp_path / "slide.tif", skin, 1024, 2048)
    assert reader_for(str(plain)) is None
    qtbot.wait(10)
    files, target = QMimeData(), viewer.window._qt_viewer
    files.setUrls([QUrl.fromLocalFile(str(each)) for each in (plain, slide)])
    how = Qt.DropAction.CopyAction, files, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(target, QDragEnterEvent(QPointF(9, 9).toPoint(), *how))
    QApplication.sendEvent(target, QDropEvent(QPointF(9, 9), *how))
    settle(dock)
    assert viewer.layers["plain"].source.reader_plugin == "napari"
    assert viewer.layers["slide"].level_shapes[0].tolist() == [102_400, 102_400]


def test_editing_an_outline_makes_only_its_own_result_stale(
    viewer, dock, image, draw, classify, settle
):
    draw([(0, 0), (200, 200)])
    draw([(200, 200), (400, 450)])
    whole = classify().tissue_mm2
    draw([(250, 250), (350, 350)], is_hole=True)
    assert lines(dock.regions.list)[1] == "2: Out of date"
    assert (dock.answer.opinion, dock.answer.headline.text()) == (None, "Out of date")
    assert dock.classifier.button.text() == "Classify region 2"
    assert classify().tissue_mm2 == pytest.approx(whole - 0.0025, abs=3e-4)
    show(dock, drawing.NUCLEI)
    assert viewer.layers["Nuclei"].data[52:148, 52:148].max() == 0

    layer, review = viewer.layers["Regions"], dock.session.state.review
    layer.data = [layer.data[0] + 9, *layer.data[1:]]
    settle(dock)
    assert [review.is_stale(each) for each in dock.session.state.rois] == [True, False]
    layer.remove([1])
    settle(dock)
    assert (len(dock.session.state.rois), layer.nshapes) == (1, 1)
    dock.regions.undo.click()
    settle(dock)
    assert dock.session.state.rois[1] == review.regions[1]
    assert layer.nshapes == 3
    dock.picker.set_mpp(0.25)
    assert lines(dock.regions.list) == ["1: Out of date", "2: Out of date"]


def test_the_users_own_shapes_become_regions(viewer, dock, image, classify):
    viewer.add_shapes([[(0, 0), (100, 100)]], shape_type="rectangle", units="µm")
    assert classify().tissue_mm2 == pytest.approx(0.01, rel=0.03)
    assert len(dock.session.state.rois) == 1


def test_hovering_describes_the_nucleus(dock, image, classify):
    opinion, maps = classify(), dock.session.results.maps
    index = maps.nuclei.areas_um2.argmax()
    pixel = np.argwhere(maps.nuclei.labels == index + 1)[7]
    text = dock.session.pointer.description(image.data_to_world(pixel))
    assert f"{maps.nuclei.areas_um2[index]:.0f} µm²" in text
    assert f"superpixel {maps.hierarchy.assignment[index] + 1}: " in text
    assert f"{maps.evidence[opinion.prediction].nuclei[index]:.2f} of 1" in text
    assert dock.session.pointer.description((-9, -9)) == ""


def test_unsaved_work_is_on_disk_at_once_and_is_not_replaced_unasked(
    viewer, dock, skin, draw, classify, settle, click, answers, qtbot, tmp_path
):
    Image.fromarray(skin).save(tmp_path / "a.png")
    dock.open(tmp_path / "a.png")
    settle(dock)
    click(dock.picker.presets["20x"])
    assert viewer.canvas.overlays.scale_bar.visible
    draw([(0, 0), (250, 250)])
    classify()
    answers.append(tmp_path / "a.hact")
    click(dock.files.save)
    show(dock, drawing.SUPERPIXELS)
    viewer.layers["Tissue regions"].paint((9, 9), 999)
    state = dock.session.state
    qtbot.waitUntil(lambda: bool(state.current.corrections))
    work = state.review
    assert FILES.submit(WorkingCopies().find, state.fingerprint).result().review == work

    viewer.layers.clear()
    QTimer.singleShot(0, lambda: answer_no(qtbot))
    dock.open(tmp_path / "a.hact")
    settle(dock, dock.review_opener)
    assert state.review == work
    assert (dock.picker.mpp.text(), viewer.layers["Tissue regions"].data[9, 9]) == ("0.5", 999)


def answer_no(qtbot):
    if box := QApplication.activeModalWidget():
        box.button(QMessageBox.StandardButton.No).click()
    else:
        QTimer.singleShot(20, lambda: answer_no(qtbot))


def test_a_slide_that_is_too_large_is_scanned(
    viewer, dock, data, classify, settle, click, qtbot, tmp_path
):
    tissue = read_picture(data / "bach/Invasive/iv011.jpg").pixels
    dock.open(write_huge(tmp_path / "a.tif", tissue, 2048, 4096, side=10_240))
    settle(dock)
    assert classify() is None
    assert "over the limit" in dock.activity.error.text()
    click(dock.classifier.scan_offer)
    state = dock.session.state
    qtbot.waitUntil(lambda: bool(state.review.scan and state.review.scan.windows), timeout=60_000)
    click(dock.scan.activity.cancel)
    assert dock.scan.whole.text() == "Resume scan of the slide"
    click(dock.scan.whole)
    settle(dock, dock.scan)
    assert state.review.scan.is_complete
    layer = viewer.layers["Scan"]
    hottest = np.unravel_index(layer.data[..., 3].argmax(), layer.data.shape[:2])
    assert layer.data_to_world(hottest) == pytest.approx((1280, 2304), abs=256)
    for page in (dock.worklist, dock.scan):
        dock.pages.turn_to(page)
        assert layer.visible == (page is dock.scan)
    dock.scan.top.setCurrentRow(0)
    click(dock.scan.add)
    assert classify().prediction == state.review.scan.top_windows()[0].prediction
    assert (layer.visible, dock.evidence.isVisible()) == (False, True)


def test_a_worklist_remembers_what_is_done(viewer, dock, tiles, qtbot, answers, tmp_path):
    (folder := tmp_path / "cases").mkdir()
    for name, pixels in zip("ac", tiles["Sparse"], strict=False):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    (folder / "b.png").touch()
    worklist = dock.worklist

    def wait_for(name):
        qtbot.waitUntil(
            lambda: [each.name for each in viewer.layers] == [name] and not worklist.lister.busy
        )

    dock.open(folder)
    wait_for("a")
    dock.diagnosis.label.setEditText("=Benign")
    worklist.buttons["Done"].click()
    wait_for("c")
    assert dock.diagnosis.label.currentText() == ""
    dock.open(folder)
    qtbot.waitUntil(lambda: not worklist.lister.busy and not worklist.opener.busy)
    assert lines(worklist.list) == [
        "✓ a.png: =Benign",
        "○ b.png: unreadable",
        "○ c.png: not started",
    ]
    worklist.buttons["Done"].click()
    qtbot.waitUntil(lambda: worklist.counts.text() == "2 of 3 done")
    answers.append(tmp_path / "summary.csv")
    worklist.summary.save.click()
    rows = (tmp_path / "summary.csv").read_text("utf-8").splitlines()
    assert rows[1].startswith("a.png,done,1 Whole image,'=Benign,")
    assert "b.png is empty." in rows[2]
    worklist.summary.close()


def test_no_other_image_stands_for_a_case_that_cannot_be_read(
    viewer, dock, image, draw, settle, qtbot, tmp_path
):
    draw([(0, 0), (200, 200)])
    (tmp_path / "b.png").touch()
    dock.open(tmp_path)
    qtbot.waitUntil(lambda: "b.png is empty" in dock.activity.error.text())
    settle(dock)
    assert (dock.picker.image, dock.session.state.rois) == (None, ())
    assert not any(layer.visible for layer in viewer.layers)
    dock.picker.images.setCurrentIndex(0)
    assert len(dock.session.state.rois) == 1


@pytest.mark.parametrize("orientation", [("down", "right"), ("up", "left")])
def test_a_regions_tag_sits_on_its_outline(orientation, viewer, dock, image, draw, qtbot):
    viewer.scene.camera.orientation2d, tags = orientation, dock.session.outlines.tags
    draw([(120, 150), (300, 330)])
    image.visible = False
    qtbot.waitUntil(lambda: [each.text() for each in tags.shown] == ["1"])
    canvas = viewer.screenshot(canvas_only=True, flash=False)
    rows, columns = np.nonzero((canvas[..., :3] == (0, 0x30, 0x5A)).all(axis=2))
    corner = tags.shown[0].geometry().bottomLeft()
    assert (corner.y(), corner.x()) == pytest.approx((rows.min(), columns.min()), abs=4)
    viewer.layers["Regions"].visible = False
    qtbot.waitUntil(lambda: not tags.shown)
