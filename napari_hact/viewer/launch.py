"""Starting napari with the Review dock."""

from pathlib import Path

import napari
from qtpy.QtCore import QCoreApplication

from napari_hact.runtime.errors import InputError


def launch(path: Path | None, *, sample: bool) -> None:
    if path and not path.exists():
        raise InputError(f"There is no {path}.")
    viewer = napari.Viewer()
    frame, dock = viewer.window.add_plugin_dock_widget("napari-hact", "Review")
    window = frame.window()
    # Resizing acts at once, so the image is fitted to the canvas that it will have.
    window.resize(window.screen().availableSize())
    window.showMaximized()
    QCoreApplication.processEvents()
    if sample:
        viewer.open_sample("napari-hact", "skin")
    if path:
        dock.open(path)
    napari.run()
