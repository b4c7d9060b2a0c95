"""Cancelling, clicking twice, and closing things while work goes on."""

import errno
import gc
import os
import subprocess
import sys
import time
from collections import Counter
from threading import Event

import psutil
import pytest
from napari.layers import Shapes
from qtpy.QtCore import QCoreApplication, QEvent, Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_hact.viewer.pipeline.jobs import Stage
from napari_hact.viewer.worker import FILES, NETWORKS

pytestmark = pytest.mark.slow
CLOSING = """
import sys, napari, numpy
from pathlib import Path
from qtpy.QtCore import QTimer
from napari_hact.viewer.state.reader import sample_layers
from napari_hact.viewer.pipeline.jobs import Stage

viewer = napari.Viewer()
review, pipeline, train = (
    viewer.window.add_plugin_dock_widget("napari-hact", name)[1]
    for name in ("Review", "Pipeline", "Train")
)
viewer.add_image(numpy.tile(sample_layers()[0][0], (2, 2, 1)), scale=(0.5, 0.5), units="µm")
train.data.choose(Path(sys.argv[1]))
train.form.mpp.setText("0.5")

def close(*_):
    print("closing", train.process.busy, review.scan.runner.busy and pipeline.runner.busy)
    review.runner.progressed.disconnect(close)
    QTimer.singleShot(0, viewer.close)

def begin(*_):
    train.process.progressed.disconnect(begin)
    review.classifier.classify()
    review.scan.start(is_whole=True)
    pipeline.run(Stage.GRAPHS)
    review.runner.progressed.connect(close)

train.process.progressed.connect(begin)
train.train()
napari.run()
"""


def close(viewer, dock):
    viewer.window.remove_dock_widget(dock)
    dock.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def wait_for_the_threads(qtbot):
    for thread in (NETWORKS, NETWORKS, FILES):
        qtbot.waitUntil(thread.submit(int).done, timeout=120_000)


@pytest.mark.parametrize("ending", ["cancel", "close"])
@pytest.mark.parametrize("job", ["scan", "pipeline"])
def test_a_job_can_be_started_twice_and_stopped(
    job, ending, viewer, image, open_dock, settle, qtbot
):
    def begun():
        dock = open_dock("Review" if job == "scan" else "Pipeline")
        panel = dock.scan if job == "scan" else dock
        button = panel.whole if job == "scan" else dock.buttons[Stage.GRAPHS].native
        button.click()
        button.click()
        return dock, panel

    def stop(*_):
        """Within the first report of progress, as the result may be queued right behind it."""
        panel.runner.progressed.disconnect(stop)
        close(viewer, dock) if ending == "close" else panel.activity.cancel.click()
        stopped.append(True)

    (dock, panel), stopped = begun(), []
    panel.runner.progressed.connect(stop)
    qtbot.waitUntil(lambda: stopped == [True], timeout=60_000)
    wait_for_the_threads(qtbot)
    assert "Cell graph" not in viewer.layers
    dock, panel = begun()
    settle(dock, panel)
    assert panel.activity.error.text() == ""
    assert (
        dock.session.state.review.scan.is_complete
        if job == "scan"
        else "Cell graph" in viewer.layers
    )


def test_a_job_that_fails_after_it_was_stopped_says_nothing(dock, qtbot, caplog):
    begun, stopped = Event(), Event()

    def work(_):
        begun.set()
        stopped.wait(60)
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    dock.runner.start(work, print)
    qtbot.waitUntil(begun.is_set, timeout=120_000)
    dock.runner.cancel()
    stopped.set()
    wait_for_the_threads(qtbot)
    assert (dock.activity.error.text(), "A job failed" in caplog.text) == ("", False)


def test_closing_the_dock_does_not_lose_an_export(
    viewer, dock, image, classify, answers, qtbot, tmp_path
):
    classify()
    answers.append(tmp_path / "a.html")
    FILES.submit(time.sleep, 0.5)
    dock.files.report.click()
    close(viewer, dock)
    wait_for_the_threads(qtbot)
    assert "</html>" in (tmp_path / "a.html").read_text("utf-8")


def test_closing_the_train_dock_ends_its_one_process(viewer, open_dock, class_folders, home, qtbot):
    train = open_dock("Train")
    train.data.choose(class_folders)
    train.form.mpp.setText("0.5")
    before = set(psutil.Process().children())
    train.train_button.click()
    train.train_button.click()
    qtbot.waitSignal(train.process.progressed, timeout=120_000).wait()
    (child,) = set(psutil.Process().children()) - before
    close(viewer, train)
    qtbot.waitUntil(lambda: not child.is_running(), timeout=30_000)
    assert not list(home.glob("models/[!.]*"))


def test_closing_the_viewer_during_every_job_ends_cleanly(class_folders, home):
    arguments = [sys.executable, "-c", CLOSING, class_folders]
    # The output ends only when the training process, which shares it, has ended too.
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout.strip()) == (0, "closing True True"), done.stderr
    assert "Traceback" not in done.stderr


def test_a_full_disk_is_said_and_the_work_stays_on_show(dock, image, draw, qtbot, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    roi = draw([(0, 0), (200, 200)])
    qtbot.waitUntil(lambda: "The disk is full" in dock.activity.error.text())
    assert dock.session.state.rois == (roi,)


def test_markup_in_names_stays_text(viewer, dock, skin, classify, draw):
    markup = "<h1>x</h1>"
    viewer.add_image(skin, name=markup, scale=(0.5, 0.5), units="µm")
    roi = draw([(0, 200), (200, 400)])
    classify()
    state, result = dock.session.state, dock.session.state.current.result
    note = result.opinions[0].model
    names = {"title": markup, "network": markup, "classes": dict.fromkeys(note.classes, markup)}
    opinions = [
        each.model_copy(update={"model": note.model_copy(update=names)}) for each in result.opinions
    ]
    result = result.model_copy(update={"opinions": tuple(opinions)})
    state.edit_roi(roi.id, name=markup, diagnosis=markup, comment=markup, result=result)
    showing = [each for each in dock.findChildren(QLabel) if markup in each.text()]
    assert len(showing) > 4
    assert {each.textFormat() for each in showing} == {Qt.TextFormat.PlainText}
    assert not any(markup in each.toolTip() for each in dock.findChildren(QWidget))


def test_results_use_no_shapes_and_stale_heatmaps_are_hidden(viewer, dock, image, classify, settle):
    classify()
    assert not any(isinstance(layer, Shapes) for layer in viewer.layers)
    for mpp, is_shown in ((0.25, False), (None, True)):
        dock.picker.set_mpp(mpp)
        settle(dock)
        assert viewer.layers["Evidence"].visible == is_shown


def test_earlier_regions_leave_only_their_packed_results(viewer, dock, image, draw, classify):
    def held():
        gc.collect()
        kinds = Counter(type(each).__name__ for each in gc.get_objects())
        return len(viewer.layers), *(
            kinds[name] for name in ("Analysis", "Stages", "Maps", "Views")
        )

    counts = []
    for number in range(5):
        draw([(0, 200 + number), (170, 370 + number)])
        classify()
        counts.append(held())
    assert counts[1] == counts[-1]
