"""A day's work in the real viewer: a folder of cases, read blinded or in the open."""

import numpy as np
import pytest
from bs4 import BeautifulSoup
from commands import rows_of
from made_answers import answering
from PIL import Image
from qtpy.QtWidgets import QAbstractButton, QComboBox, QLabel, QListWidget, QMessageBox

from napari_hact.exchange.saved_review import WorkingCopies, read_review
from napari_hact.images.reading import read_picture
from napari_hact.review import classifying
from napari_hact.runtime.errors import TooLargeError
from napari_hact.training.datasets.training_set import TrainingSet
from napari_hact.viewer.worker import FILES

pytestmark = pytest.mark.slow
# What the model is made to say of each case, so that the summary is known whatever its weights.
KINDS = "no carcinoma", "sure", "close", "carcinoma", "no carcinoma"


@pytest.fixture
def folder(tiles, tmp_path):
    """Five cases without a pixel size, each told from the others by its width."""
    (folder := tmp_path / "cases").mkdir()
    for index, name in enumerate("abcde"):
        Image.fromarray(tiles["Crowded"][index][:, : 170 + index]).save(folder / f"{name}.png")
    return folder


@pytest.fixture
def classified(monkeypatch):
    """The cases that the networks have run on."""
    names, real = [], classifying.results

    def results(roi, extent, *rest):
        names.append("abcde"[index := extent.picture.shape[1] - 170])
        for result, maps in real(roi, extent, *rest):
            yield answering(result, KINDS[index], KINDS[index]), maps

    monkeypatch.setattr(classifying, "results", results)
    return names


@pytest.fixture
def idle(dock, settle, qtbot):
    def wait():
        busy = dock.worklist.lister, dock.worklist.opener, dock.worklist.runner, dock.files.runner
        qtbot.waitUntil(
            lambda: bool(dock.model.note) and not any(x.busy for x in busy), timeout=120_000
        )
        settle(dock)
        qtbot.wait(20)

    return wait


def lines(widget):
    return [widget.item(row).text() for row in range(widget.count())]


def on_screen(viewer, dock):
    """Every word and number that the dock's tabs and the canvas show, and the canvas's pixels."""
    texts, tab = [], dock.pages.tabs.currentIndex()
    for index in (*range(dock.pages.tabs.count()), tab):
        dock.pages.tabs.setCurrentIndex(index)
        for each in filter(lambda x: x.isVisible(), dock.findChildren((QLabel, QAbstractButton))):
            texts.append((each.text(), each.toolTip(), each.isEnabled()))
        texts += [x.currentText() for x in dock.findChildren(QComboBox) if x.isVisible()]
        texts += [lines(x) for x in dock.findChildren(QListWidget) if x.isVisible()]
    texts += [(tag.text(), tag.styleSheet()) for tag in dock.session.outlines.tags.shown]
    return texts, viewer.screenshot(flash=False)


def answer_box(monkeypatch, button):
    monkeypatch.setattr(QMessageBox, "exec", lambda _: button)


def test_five_cases_read_blinded_to_the_summary_and_a_report(
    viewer, dock, folder, classified, idle, click, qtbot, answers, home, tmp_path
):
    worklist, state = dock.worklist, dock.session.state
    dock.blinded.click()
    dock.open(folder)
    idle()
    assert "No pixel size for 5 cases" in worklist.unsized.text()
    click(dock.picker.presets["20x"])
    idle()
    assert worklist.share.text() == "Use 0.5 µm per pixel for 4 more cases"
    click(worklist.share)
    idle()
    click(worklist.classify_all)
    idle()
    assert (classified, worklist.classify_all.text()) == (list("abcde"), "All classified")
    assert lines(worklist.list) == [f"○ {name}.png: not started" for name in "abcde"]
    assert not worklist.order.isEnabled()
    assert worklist.height() > worklist.parentWidget().height() - 10

    click(worklist.buttons["Done"])
    assert "Give your diagnosis first" in dock.activity.error.text()
    qtbot.keyClicks(dock.case.label.lineEdit(), "DCIS")
    answers.append(tmp_path / "early.html")
    click(dock.files.report)
    idle()
    assert "carcinoma" not in (tmp_path / "early.html").read_text("utf-8")
    assert (dock.answer.isVisible(), [layer.name for layer in viewer.layers]) == (False, ["a"])
    click(dock.commit.button)
    idle()
    assert dock.answer.verdict.text() == "≠ Model disagrees:"
    assert viewer.layers["Evidence"].visible
    dock.case.label.setEditText("Benign")
    click(worklist.buttons["Done"])
    for name, diagnosis in zip("bcde", ("Invasive", "Normal", "IDC", "Normal"), strict=True):
        idle()
        assert (state.image.name, dock.picker.mpp.text()) == (name, "0.5")
        assert [layer.name for layer in viewer.layers if layer.visible] == [name]
        assert not dock.answer.isVisible()
        assert ["model" in line for line in lines(worklist.list)] == [n < name for n in "abcde"]
        qtbot.keyClicks(dock.case.label.lineEdit(), diagnosis)
        click(worklist.buttons["Done"])

    summary = worklist.summary
    page = BeautifulSoup(summary.page.toHtml(), "html.parser")
    matrix = [[x.get_text().strip() for x in row("td")] for row in page.table("tr")]
    assert matrix[0][5:8] == ["No carcinoma seen", "Carcinoma: in situ or invasive", "Cannot tell"]
    assert ["".join(row[1:8]) for row in matrix[1:]] == ["0000101", "0000000", "0000100", "0001010"]
    text = summary.page.toPlainText()
    assert "5 of 5 cases compared, 5 of them read blinded. You changed 1" in text
    assert "3 of 5: 60% (23% to 88%)" in text
    assert text.count("cannot call atypia") == 1
    first = [summary.table.item(0, column).text() for column in range(3, 7)]
    assert first == ["Benign", "Was “DCIS”", "No carcinoma seen", "≠ Disagrees"]
    answers.extend([tmp_path / "summary.csv", tmp_path / "summary.html"])
    click(summary.save)
    click(summary.save_page)
    assert [row["case_blinded_agreement"] for row in rows_of(tmp_path / "summary.csv")] == [
        *("disagrees", "agrees", "undecided", "agrees", "agrees")
    ]
    assert "3 of 5: 60%" in (tmp_path / "summary.html").read_text("utf-8")
    for _ in range(2):
        click(summary.add)
        qtbot.waitUntil(summary.add.isEnabled, timeout=60_000)
    entries = TrainingSet(home / "training-sets/My regions").entries().values()
    assert [each.label for each in entries] == ["Benign", *["Invasive", "Normal"] * 2]
    assert {each.pixel_size_um for each in entries} == {(0.5, 0.5)}
    summary.close()

    worklist.list.setCurrentRow(0)
    idle()
    answers.append(tmp_path / "a.html")
    click(dock.files.report)
    idle()
    report = BeautifulSoup((tmp_path / "a.html").read_text("utf-8"), "html.parser")
    assert report.select_one(".lead").get_text() == "Benign"
    assert "Read blinded" in report.get_text()
    assert "It was then “DCIS”" in report.get_text()
    assert classified == list("abcde")


def test_classify_all_goes_on_where_it_stopped_and_stays_blinded(
    dock, folder, classified, idle, click, qtbot, monkeypatch
):
    worklist, state = dock.worklist, dock.session.state

    def stop(_):
        if len(worklist.cases.withheld()) == 2:
            worklist.cases.changed.disconnect(stop)
            worklist.activity.cancel.click()

    dock.blinded.click()
    dock.open(folder)
    idle()
    dock.picker.set_mpp(0.5)
    idle()
    click(worklist.share)
    worklist.cases.changed.connect(stop)
    click(worklist.classify_all)
    idle()

    # As on another day: nothing is open, and the switch is off.
    dock.session.viewer.layers.clear()
    FILES.submit(int).result()
    state.working_copies, state.is_blinded = WorkingCopies(), False
    dock.open(folder)
    idle()
    assert (state.is_blinded, worklist.unsized.isVisible()) == (True, False)
    classified.clear()
    click(worklist.classify_all)
    idle()
    assert classified == list("cde")

    answer_box(monkeypatch, QMessageBox.StandardButton.No)
    dock.blinded.click()
    assert dock.blinded.isChecked()
    assert not any("model" in line for line in lines(worklist.list))
    answer_box(monkeypatch, QMessageBox.StandardButton.Yes)
    dock.blinded.click()
    worklist.order.setCurrentText("By suspicion")
    assert [line[2] for line in lines(worklist.list)] == list("bdcae")
    assert (worklist.list.currentRow(), state.image.name) == (3, "a")

    dock.blinded.click()
    assert [line[2] for line in lines(worklist.list)] == list("abcde")
    FILES.submit(int).result()
    worklist.list.setCurrentRow(3)
    idle()
    dock.case.label.setEditText("Invasive")
    click(dock.commit.button)
    assert not state.review.commitment.was_blinded


def test_the_folders_pixel_size_is_remembered_and_can_be_corrected(dock, folder, idle, click):
    worklist = dock.worklist

    def share(mpp):
        dock.picker.set_mpp(mpp)
        idle()
        click(worklist.share)

    dock.open(folder)
    idle()
    share(0.5)
    for row, own in ((3, None), (4, 1.0)):
        worklist.list.setCurrentRow(row)
        idle()
        dock.case.label.setEditText("Normal")
        if own:
            dock.picker.set_mpp(own)
    for mpp in (0.5, 0.25):
        dock.open(folder)
        idle()
        assert (dock.picker.image.name, dock.picker.mpp.text()) == ("a", str(mpp))
        assert [case.review.pixel_size[0] for case in worklist.cases.all] == [mpp] * 4 + [1]
        share(0.25)


def test_a_case_that_is_too_large_is_scanned_and_one_that_has_gone_is_named(
    dock, skin, folder, idle, click, monkeypatch
):
    def too_large(*_):
        raise TooLargeError("It is over the limit.")

    for name in "cde":
        (folder / f"{name}.png").unlink()
    Image.fromarray(skin).save(folder / "b.png")
    dock.open(folder)
    idle()
    dock.picker.set_mpp(0.5)
    idle()
    click(dock.worklist.share)
    (folder / "a.png").unlink()
    fingerprint = read_picture(folder / "b.png").fingerprint
    monkeypatch.setattr(classifying, "results", too_large)
    click(dock.worklist.classify_all)
    idle()
    assert dock.worklist.activity.error.text().startswith("a.png: ")
    assert ["model: " in line for line in lines(dock.worklist.list)] == [False, True]
    review = FILES.submit(WorkingCopies().find, fingerprint).result().review
    assert (review.scan.is_complete, review.regions) == (True, ())
    assert review.slide.pixels.shape[:2] == review.slide.shape


def test_blinded_the_window_is_the_same_before_and_after_the_model_has_run(
    viewer, dock, image, draw, classify, settle, idle, tmp_path
):
    state = dock.session.state
    dock.blinded.click()
    roi = draw([(0, 200), (200, 400)])
    dock.session.finish_edits()
    on_screen(viewer, dock)  # A tab fills in when it is first shown.
    settle(dock, dock.device)
    idle()
    before = on_screen(viewer, dock)
    dock.scan.start(is_whole=True)
    settle(dock, dock.scan)
    assert classify() is None
    idle()
    texts, pixels = on_screen(viewer, dock)
    assert [pair for pair in zip(before[0], texts, strict=True) if pair[0] != pair[1]] == []
    assert np.array_equal(pixels, before[1])
    assert [layer.name for layer in viewer.layers] == ["skin", "Regions"]

    # Edits that cannot see the answers do not lose them.
    answered = state.whole_review
    dock.regions.remove.click()
    dock.regions.undo.click()
    dock.diagnosis.label.setEditText("Skin")
    state.save(tmp_path / "a.hact")
    saved = read_review(tmp_path / "a.hact")
    assert (saved.roi(roi.id).result, saved.scan) == (answered.regions[0].result, answered.scan)
    assert (saved.is_withheld, saved.scan.is_complete) == (True, True)

    dock.commit.button.click()
    settle(dock)
    assert state.review.commitment.was_blinded
    assert np.any(viewer.layers["Evidence"].data)


def test_blinding_a_case_that_is_on_show_clears_it(viewer, dock, image, classify, settle):
    classify()
    dock.blinded.click()
    settle(dock)
    assert not any(np.any(layer.data) for layer in viewer.layers if layer is not image)
    assert (dock.answer.isVisible(), dock.session.pointer.description((50, 50))) == (False, "")
    assert "will not count as blinded" in dock.commit.words.text()
