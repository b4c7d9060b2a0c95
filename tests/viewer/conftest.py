import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog


@pytest.fixture
def viewer(home, make_napari_viewer, model):
    return make_napari_viewer(show=True)


@pytest.fixture
def open_dock(viewer, qtbot):
    """Open a dock from the plugin's manifest, as napari's menu does."""
    return lambda name: viewer.window.add_plugin_dock_widget("napari-hact", name)[1]


@pytest.fixture
def click(qtbot):
    return lambda widget: qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)


@pytest.fixture
def settle(qtbot):
    def wait(dock, *more):
        runners = dock.runner, dock.picker.runner, *(each.runner for each in more)
        qtbot.waitUntil(
            lambda: not any(each.busy for each in runners) and dock.session.settled, timeout=120_000
        )

    return wait


@pytest.fixture
def trusting(trusting_models, monkeypatch):
    """They stand in for the bundled models, unless a test parametrises this as `None`."""
    for module in ("models.model", "spec.folder"):
        monkeypatch.setattr(f"napari_hact.{module}.BUNDLED", trusting_models)


@pytest.fixture
def dock(trusting, open_dock):
    return open_dock("Review")


@pytest.fixture
def image(viewer, skin):
    return viewer.add_image(skin, name="skin", scale=(0.5, 0.5), units="µm")


@pytest.fixture
def classify(dock, settle):
    def run():
        dock.classifier.button.click()
        settle(dock)
        return dock.answer.opinion

    return run


@pytest.fixture
def draw(viewer, dock, settle):
    def run(vertices, kind="rectangle", is_hole=False):
        dock.outline.draw("add_polygon", is_hole=is_hole)
        viewer.layers["Regions"].add(np.array(vertices), shape_type=kind)
        settle(dock)
        return dock.session.state.current

    return run


@pytest.fixture
def answers(monkeypatch):
    """The paths that the next file dialogs give. No browser opens."""
    paths = []
    for name in ("getOpenFileName", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, lambda *_: (str(paths.pop(0)), ""))
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda _: True)
    return paths
