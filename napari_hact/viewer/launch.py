"""Starting napari with the Review dock."""

from pathlib import Path

import napari

from napari_hact.viewer.opening import image_layer, sample_layers


def launch(image: Path | None, *, sample: bool) -> None:
    layers = (sample_layers() if sample else []) + ([image_layer(image)] if image else [])
    viewer = napari.Viewer()
    for pixels, options, _ in layers:
        viewer.add_image(pixels, **options)
    viewer.window.add_plugin_dock_widget("napari-hact", "Review")
    napari.run()
