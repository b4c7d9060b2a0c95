"""Starting napari with the Review dock."""

from pathlib import Path

import napari
from qtpy.QtCore import QCoreApplication

from napari_hact.viewer.opening import image_layer, sample_layers


def launch(image: Path | None, *, sample: bool) -> None:
    layers = (sample_layers() if sample else []) + ([image_layer(image)] if image else [])
    viewer = napari.Viewer()
    frame, _ = viewer.window.add_plugin_dock_widget("napari-hact", "Review")
    window = frame.window()
    # Resizing acts at once, so the image is fitted to the canvas that it will have.
    window.resize(window.screen().availableSize())
    window.showMaximized()
    QCoreApplication.processEvents()
    for pixels, options, _ in layers:
        viewer.add_image(pixels, **options)
    napari.run()
