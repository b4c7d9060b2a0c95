"""The dock, the canvas and the lists say no more than the answer does."""

import pytest
from made_answers import answering
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QProgressBar
from showing import visible

from napari_hact.exchange.review_tables import region_rows
from napari_hact.review.colouring import NO_CLASS, NOT_JUDGED, label_colours
from napari_hact.viewer.layers import drawing

pytestmark = pytest.mark.slow


@pytest.fixture
def answer(dock, image, draw, classify, settle):
    roi = draw([(0, 150), (300, 450)])
    classify()
    state = dock.session.state
    result = state.current.result

    def give(*kinds):
        state.edit_roi(roi.id, result=answering(result, *kinds))
        settle(dock)
        return state.current

    return give


def test_each_kind_of_headline_is_the_same_everywhere(viewer, dock, answer, qtbot):
    colours, tags = label_colours(dock.answer.opinion.model), dock.session.outlines.tags
    tabs = {dock.pages.tabs.mapTo(dock, QPoint()).y()}
    for kind, title, percent, colour, evidence in [
        ("sure", "Invasive carcinoma", "93%", colours["Invasive"], "Invasive"),
        ("leaning", "Leans to Invasive carcinoma", "", colours["Invasive"], "Invasive"),
        ("carcinoma", "Carcinoma: in situ or invasive", "", colours["Carcinoma"], "Invasive"),
        ("no carcinoma", "No carcinoma seen", "", colours["NoCarcinoma"], "Benign"),
        ("across groups", "Cannot tell", "", NO_CLASS, None),
        ("close", "Cannot tell", "", NO_CLASS, None),
        ("unfamiliar", "Unfamiliar tissue", "", NOT_JUDGED, None),
    ]:
        roi, line = answer(kind, kind), f"{title} {percent}".strip()
        assert (dock.answer.headline.text(), dock.answer.percent.text()) == (title, percent)
        assert ("Not ruled out" in dock.answer.message.text()) == (kind == "across groups")
        assert dock.regions.list.item(0).text() == f"1: {line}"
        qtbot.waitUntil(lambda line=line: [each.text() for each in tags.shown] == [f"1  {line}"])
        assert colour == dock.session.state.review.colour(roi)
        assert colour in tags.shown[0].styleSheet()
        assert dock.session.results.evidence_for == evidence
        assert ("Evidence" in visible(viewer)) == bool(evidence)
        assert next(region_rows(dock.session.state.review))["headline"] == line
        tabs.add(dock.pages.tabs.mapTo(dock, QPoint()).y())
    assert len(tabs) == 1


def test_a_diagnosis_leads_and_a_disagreement_is_marked(dock, answer, settle, qtbot):
    colours, tags = label_colours(dock.answer.opinion.model), dock.session.outlines.tags

    def shown():
        settle(dock)
        for _ in range(3):  # The tags and the list's height each follow a turn later.
            qtbot.wait(10)
        texts = tags.shown[0], dock.regions.list.item(0), dock.answer.diagnosis, dock.answer.verdict
        return [each.text() for each in texts]

    answer("no carcinoma")
    dock.diagnosis.label.setEditText("DCIS")
    assert shown() == [
        "1  DCIS\n≠ model: No carcinoma seen",
        "1: DCIS ≠ model: No carcinoma seen",
        "DCIS",
        "≠ Model disagrees:",
    ]
    assert colours["InSitu"] in tags.shown[0].styleSheet()
    assert dock.case.label.lineEdit().placeholderText() == "DCIS, from its regions"
    answer("carcinoma")
    assert shown()[::3] == ["1  DCIS", "Model agrees:"]

    words = "Phyllodes tumour with usual ductal hyperplasia and columnar cell change, as before"
    dock.diagnosis.label.setEditText(words)
    assert shown()[::3] == [f"1  {words}", "Model:"]
    listed, counts_as = dock.regions.list, dock.diagnosis.counts_as
    row = listed.visualItemRect(listed.item(0))
    assert row.height() > 2 * listed.fontMetrics().height()
    assert listed.viewport().rect().contains(row)
    counts_as.setCurrentIndex(index := counts_as.findData("Benign"))
    counts_as.activated.emit(index)
    assert shown()[3] == "≠ Model disagrees:"


def test_a_long_tag_is_never_cut_short(viewer, dock, answer, qtbot):
    """Or "Carcinoma: in situ or invasive" could read as "Carcinoma: in situ"."""
    answer("carcinoma")
    camera, width = viewer.scene.camera, viewer.canvas.size[1]
    camera.zoom, camera.center = 1, (75, 75 + 100 - width / 2)
    qtbot.wait(100)
    (tag,) = dock.session.outlines.tags.shown
    assert tag.text().endswith("invasive")
    assert width - 100 > tag.x() > width - 200
    assert tag.geometry().right() <= width


def test_evidence_that_is_asked_for_is_not_called_the_answer(viewer, dock, answer, settle):
    answer("close", "sure")
    panel = dock.evidence
    assert (panel.classes.currentIndex(), panel.thumbnails[0].isVisible()) == (-1, False)
    panel.classes.setCurrentIndex(1)
    panel.classes.activated.emit(1)
    settle(dock)
    assert viewer.layers["Evidence"].visible
    assert "not the model's answer" in panel.caveat.text()
    answer("sure", "sure")
    assert not panel.caveat.isVisible()


def test_unfamiliar_tissue_shows_nothing_of_a_class(viewer, dock, image, answer):
    answer("unfamiliar", "sure")
    maps = dock.session.results.maps
    assert not any(bar.isVisible() for bar in dock.answer.findChildren(QProgressBar))
    assert (dock.answer.second_opinion.text(), dock.evidence.classes.isVisible()) == ("", False)
    for toggle in (drawing.EVIDENCE, drawing.NUCLEAR_EVIDENCE, drawing.LESION):
        assert not dock.toggles.boxes[toggle].isEnabled()
        assert toggle.name not in viewer.layers or not viewer.layers[toggle.name].data.any()
    centre = maps.nuclei.centroids_um[maps.nuclei.areas_um2.argmax()] + (0, 75)
    description = dock.session.pointer.description(centre)
    assert ("Nucleus" in description, "Evidence" in description) == (True, False)


def test_a_second_opinion_warns_but_does_not_confirm(dock, answer):
    line = dock.answer.second_opinion
    answer("no carcinoma", "sure")
    assert line.text() == "Second opinion (MS-RGCN): Disagrees and says Invasive carcinoma 93%"
    assert "bold" in line.styleSheet()
    answer("sure", "sure")
    assert ("no confirmation" in line.text(), line.styleSheet()) == (True, "")
