"""The two samples. The breast one is served from this machine, and never from its publisher."""

import hashlib
import io
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QPushButton
from showing import visible

from napari_hact.runtime.errors import HactError
from napari_hact.viewer import breast_sample
from napari_hact.viewer.launch import show_graphs

PINNED = breast_sample.SHA256
GRAPHS = {"Nuclei", "Nucleus types"} | {
    f"{graph} graph{part}" for graph in ("Cell", "Tissue") for part in ("", " nodes")
}


@pytest.fixture(autouse=True)
def publisher(home, skin, monkeypatch):
    """It serves a piece of skin in the sample's place, as soon as it is `ready`."""
    Image.fromarray(skin).save(png := io.BytesIO(), "PNG")
    site = SimpleNamespace(content=png.getvalue(), status=200, requests=0, ready=Event())
    site.ready.set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            site.ready.wait(60)
            self.send_response(site.status)
            self.end_headers()
            self.wfile.write(site.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as site.server:
        Thread(target=site.server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(breast_sample, "URL", f"http://127.0.0.1:{site.server.server_port}/a")
        monkeypatch.setattr(breast_sample, "SHA256", hashlib.sha256(site.content).hexdigest())
        yield site
        site.ready.set()
        site.server.shutdown()


def go_offline(publisher):
    publisher.server.shutdown()
    publisher.server.server_close()


def when_the_dialog_shows(act):
    def look():
        act(dialog) if (dialog := QApplication.activeModalWidget()) else QTimer.singleShot(20, look)

    QTimer.singleShot(0, look)


def test_the_empty_dock_downloads_it_once_while_the_window_runs(viewer, dock, publisher, skin):
    picker = dock.picker
    assert (picker.breast.isVisible(), publisher.requests) == (True, 0)
    publisher.ready.clear()
    when_the_dialog_shows(lambda _: publisher.ready.set())
    picker.breast.click()
    np.testing.assert_array_equal(picker.image.data, skin)
    assert (picker.mpp.text(), picker.origin.text()) == ("0.5", "µm, estimated")
    assert ("Brancati" in picker.note.text(), picker.breast.isVisible()) == (True, False)
    assert viewer.canvas.overlays.scale_bar.visible

    viewer.layers.clear()
    assert picker.breast.isVisible()
    go_offline(publisher)
    assert viewer.open_sample("napari-hact", "breast") == [picker.image]
    assert publisher.requests == 1


def test_it_can_be_cancelled_and_says_when_it_is_offline(viewer, dock, publisher):
    publisher.ready.clear()
    publisher.status = 503
    when_the_dialog_shows(lambda dialog: dialog.findChild(QPushButton).click())
    dock.picker.breast.click()
    assert (len(viewer.layers), dock.activity.error.text()) == (0, "")
    publisher.ready.set()
    go_offline(publisher)
    dock.picker.breast.click()
    assert "GitHub cannot be reached. Check your connection" in dock.activity.error.text()
    assert (len(viewer.layers), dock.picker.breast.isVisible()) == (0, True)


@pytest.mark.parametrize(("status", "words"), [(200, "not the breast sample"), (404, "error 404")])
def test_anything_else_is_discarded(status, words, publisher, home):
    publisher.status, publisher.content = status, b"<html>Please sign in</html>"
    with pytest.raises(HactError, match=words):
        breast_sample.breast_layers()
    assert not [each for each in home.rglob("*") if each.is_file()]


def test_a_damaged_copy_is_downloaded_again(publisher, home):
    breast_sample.breast_layers()
    (copy,) = home.rglob("*.png")
    copy.write_bytes(publisher.content[:100])
    breast_sample.breast_layers()
    assert copy.read_bytes() == publisher.content


@pytest.mark.slow
@pytest.mark.parametrize("trusting", [None])
def test_the_skin_opens_offline_with_its_graphs_and_leads_to_the_real_sample(
    viewer, dock, publisher, data, classify, settle, monkeypatch
):
    with monkeypatch.context() as offline:
        offline.setattr(socket, "socket", None)
        (skin,) = viewer.open_sample("napari-hact", "skin")
        show_graphs(dock)
        settle(dock)
    assert visible(viewer) == GRAPHS | {skin.name}
    assert "Epithelial" in dock.key.types.text()
    assert dock.picker.note.text() == "This is skin, which no model knows."
    assert (dock.session.state.rois, dock.answer.opinion) == ((), None)

    publisher.content = (data / "bracs/BRACS_283_DCIS_4.png").read_bytes()
    monkeypatch.setattr(breast_sample, "SHA256", PINNED)
    dock.picker.breast.click()
    assert "InSitu" in classify().says.classes
    assert [each.name for each in viewer.layers] == [skin.name, "Breast sample (BRACS)", "Evidence"]
    assert viewer.scene.camera.center[-2:] == pytest.approx((179, 179))


@pytest.mark.slow
def test_an_earlier_review_of_the_skin_is_shown_with_its_graphs(
    viewer, dock, draw, classify, settle
):
    viewer.open_sample("napari-hact", "skin")
    draw([(300, 450), (500, 650)])
    opinion = classify()
    viewer.layers.clear()
    viewer.open_sample("napari-hact", "skin")
    show_graphs(dock)
    settle(dock)
    assert (visible(viewer) > GRAPHS, dock.answer.opinion) == (True, opinion)
