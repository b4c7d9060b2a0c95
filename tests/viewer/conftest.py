import pytest
from qtpy.QtCore import Qt


@pytest.fixture
def viewer(make_napari_viewer, model):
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
    def wait(dock):
        qtbot.waitUntil(
            lambda: not dock.runner.busy and dock.session.overlays.settled, timeout=120_000
        )

    return wait
