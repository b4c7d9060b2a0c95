import numpy as np
import pytest
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QMessageBox

from napari_hact.viewer.review.dock import ReviewDock

pytestmark = pytest.mark.slow


@pytest.fixture
def review(home, open_dock, qtbot):
    dock = open_dock("Review")
    qtbot.waitUntil(dock.model.info.isEnabled, timeout=60_000)
    return dock


@pytest.fixture
def train(home, open_dock, qtbot):
    dock = open_dock("Train")
    qtbot.waitUntil(lambda: dock.form.start.count() > 0, timeout=60_000)
    return dock


@pytest.fixture
def add(viewer, review, click, qtbot):
    def run(pixels, label, patient="", outline=None):
        viewer.layers.clear()
        viewer.add_image(pixels, name=f"slide of {patient}", scale=(0.5, 0.5), units="µm")
        if outline:
            viewer.add_shapes([outline], shape_type="polygon", scale=(0.5, 0.5), units="µm")
        review.diagnosis.label.setEditText(label)
        qtbot.keyClicks(review.labelling.patient, patient)
        click(review.labelling.add)
        qtbot.waitUntil(review.labelling.add.isEnabled, timeout=60_000)
        return review.labelling.message.text()

    return run


def answer_with(choice):
    QTimer.singleShot(0, lambda: QApplication.activeModalWidget().button(choice).click())


def test_from_labelling_to_using_the_new_model(
    viewer, review, train, add, tiles, click, qtbot, settle
):
    for label, pieces in tiles.items():
        for number, piece in enumerate(pieces[:4]):
            add(piece, label, f"{label} {number}")
    assert train.data.counts.text() == "8 in all: Crowded 4, Sparse 4"
    assert not train.data.regions.item(0).icon().isNull()
    train.form.name.setText("Skin 1")
    click(train.train_button)
    qtbot.waitUntil(lambda: bool(train.curves.checks) or not train.process.busy, timeout=300_000)
    assert train.problem.text() == ""
    click(train.cancel)
    qtbot.waitUntil(lambda: not train.process.busy, timeout=300_000)
    assert "Stopped early" in train.notes.text()
    assert train.form.name.text() == "Skin 2"

    matrix, counts = train.outcome.matrix, train.outcome.training.held_out.confusion
    assert counts.sum(axis=1).tolist() == [1, 1]
    cell = matrix.visualItemRect(matrix.item(1, counts[1].argmax())).center()
    qtbot.mouseClick(matrix.viewport(), Qt.MouseButton.LeftButton, pos=cell)
    qtbot.waitUntil(lambda: viewer.layers[-1].name.startswith("Sparse: "), timeout=60_000)
    assert any(np.array_equal(viewer.layers[-1].data, each) for each in tiles["Sparse"])

    qtbot.waitUntil(
        lambda: review.model.models.currentText() == "Skin 1 (HACT-Net)", timeout=60_000
    )
    click(review.classifier.button)
    settle(review)
    assert list(review.answer.opinion.probabilities) == ["Crowded", "Sparse"]
    assert review.answer.second_opinion.text() == ""

    restarted = ReviewDock(viewer)
    qtbot.addWidget(restarted)
    qtbot.waitUntil(
        lambda: restarted.model.models.findText("Skin 1 (HACT-Net)") > 0, timeout=60_000
    )

    train.form.name.setText("Skin 1")
    answer_with(QMessageBox.StandardButton.No)
    click(train.train_button)
    assert not train.process.busy


def test_a_region_can_be_opened_relabelled_and_removed(viewer, train, add, skin, click, qtbot):
    assert "Kept as <b>A" in add(skin, "<b>A", "p", [(49.5, 49.5), (349.5, 49.5), (49.5, 349.5)])
    regions = train.data.regions
    viewer.layers.clear()
    regions.itemDoubleClicked.emit(regions.item(0))
    qtbot.waitUntil(lambda: "Regions" in viewer.layers, timeout=60_000)
    assert viewer.layers[-2].data.shape == (300, 300, 3)
    regions.selectAll()
    train.data.label.setEditText("B")
    click(train.data.relabel)
    assert train.data.counts.text() == "1 in all: B 1"
    for choice, left in ((QMessageBox.StandardButton.No, 1), (QMessageBox.StandardButton.Yes, 0)):
        regions.selectAll()
        answer_with(choice)
        click(train.data.remove)
        assert regions.count() == left


def test_what_cannot_be_added_says_why(add, skin, home):
    assert "label" in add(skin, " ")
    assert "no tissue" in add(np.full_like(skin, 240), "A")
    assert not (home / "training-sets").exists()


def test_a_problem_with_the_data_is_shown(train, class_folders, click, qtbot):
    click(train.train_button)
    assert "Choose the cases" in train.problem.text()
    train.data.choose(class_folders)
    qtbot.waitUntil(lambda: "Crowded 8, Sparse 8" in train.data.counts.text(), timeout=60_000)
    train.form.name.setText("../escape")
    click(train.train_button)
    assert "A name has" in train.problem.text()
    train.form.name.setText("Fine")
    click(train.train_button)
    qtbot.waitUntil(lambda: not train.process.busy, timeout=120_000)
    assert "pixel size" in train.problem.text()


def test_a_tree_can_be_asked_one_question(viewer, review, tree, skin, click, qtbot, settle):
    viewer.add_image(skin, scale=(0.5, 0.5), units="µm")
    review.model.choose_folder(str(tree.folder))
    qtbot.waitUntil(review.model.questions.isVisible, timeout=60_000)
    review.model.questions.setCurrentText("ADH, FEA against DCIS")
    click(review.classifier.button)
    settle(review)
    assert list(review.answer.opinion.probabilities) == ["ADH+FEA", "DCIS"]
    # So briefly trained a model names no class, and only a named one has its evidence drawn.
    region, opinion = review.session.state.current, review.answer.opinion
    sure = opinion.model_copy(update={"status": "ok", "among": (opinion.prediction,)})
    result = region.result.model_copy(update={"opinions": (sure,)})
    review.session.state.edit_roi(region.id, result=result)
    settle(review)
    assert "Evidence" in viewer.layers


def test_the_variants_stay_out_of_the_way_until_they_are_asked_for(train):
    form = train.form
    assert (form.arch.count(), form.options(overwrite=False).arch) == (3, None)
    form.more.setChecked(True)
    form.research.setChecked(True)
    form.arch.setCurrentText("Cell graph alone")
    form.settings.setText("layer=gin layers=2")
    options = form.options(overwrite=False)
    assert (options.arch, options.settings) == ("cell-graph", {"layer": "gin", "layers": 2})
    assert options.encoder is None
    form.encoder.setCurrentIndex(form.encoder.findText("Virchow2 (CC BY-NC-ND 4.0)"))
    options = form.options(overwrite=False)
    assert (options.encoder, options.start) == ("Virchow2", "imagenet")
    form.encoder.setEditText("resnet50.a1_in1k")
    assert form.options(overwrite=False).encoder == "resnet50.a1_in1k"
    form.more.setChecked(False)
    options = form.options(overwrite=False)
    assert (options.arch, options.settings) == (None, {})


def test_the_result_lists_the_corrections_and_opens_them(viewer, train, add, tiles, click, qtbot):
    add(tiles["Sparse"][0], "Normal", "<b>p")
    train.form.start.setCurrentIndex(train.form.start.findData("breast-ms-rgcn"))
    train.form.mode.setCurrentIndex(train.form.mode.findData(True))
    click(train.train_button)
    qtbot.waitUntil(lambda: not train.process.busy, timeout=300_000)
    assert train.problem.text() == ""
    panel, report = train.outcome.corrections, train.outcome.training.corrections
    assert (panel.isVisible(), panel.headline.text()) == (True, report.headline)
    assert "Of 40 replayed earlier cases" in panel.side_effects.text()
    assert "slide of <b>p" in panel.cases.item(0).text()
    panel.cases.setCurrentRow(0)
    qtbot.waitUntil(lambda: viewer.layers[-1].name.startswith("Normal: "), timeout=60_000)
