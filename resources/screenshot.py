"""Retake the README's screenshot of the sample."""

from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

from napari_hact.viewer import catalogue

viewer = napari.Viewer()
viewer.window.resize(1366, 740)
dock = viewer.window.add_plugin_dock_widget("napari-hact", "Review")[1]
viewer.open_sample("napari-hact", "skin")
dock.classify()
while dock.runner.busy or not dock.session.overlays.settled:
    QTest.qWait(100)
for toggle in (catalogue.EVIDENCE, catalogue.NUCLEI, catalogue.CELL_GRAPH, catalogue.TISSUE_GRAPH):
    dock.toggles.boxes[toggle].click()
viewer.scene.camera.center, viewer.scene.camera.zoom = (200, 250), 1.75
QTest.qWait(1000)
picture = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
picture.save(Path(__file__).with_name("review.jpg"), quality=88)
viewer.close()
