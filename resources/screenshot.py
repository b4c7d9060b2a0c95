"""Retake the manual's screenshots of the sample."""

import os
import tempfile
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

from napari_hact.runtime.files import HOME_VARIABLE
from napari_hact.viewer.layers import drawing

os.environ[HOME_VARIABLE] = tempfile.mkdtemp()  # Or an earlier review of the sample would show.
viewer = napari.Viewer()
viewer.window.resize(1366, 740)
dock = viewer.window.add_plugin_dock_widget("napari-hact", "Review")[1]
viewer.open_sample("napari-hact", "skin")
dock.classifier.classify()
while dock.runner.busy or not dock.session.settled:
    QTest.qWait(100)


def shoot(name: str, *toggles: drawing.Toggle) -> None:
    for toggle, box in dock.toggles.boxes.items():
        box.setChecked(toggle in toggles)
    QTest.qWait(1000)
    picture = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
    picture.save(Path(__file__).with_name(name), quality=88)


viewer.reset_view()
# The model names no class for skin, so one has to be chosen.
dock.evidence.classes.setCurrentIndex(index := dock.evidence.classes.findData("InSitu"))
dock.evidence.classes.activated.emit(index)
shoot("evidence.jpg", drawing.EVIDENCE)
viewer.scene.camera.center, viewer.scene.camera.zoom = (200, 250), 1.75
shoot("review.jpg", drawing.NUCLEI, drawing.CELL_GRAPH, drawing.TISSUE_GRAPH)
viewer.close()
