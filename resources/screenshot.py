"""Retake the pictures of "Your first review" and of the README, on the bundled skin sample.

On Linux: xvfb-run -a -s "-screen 0 1400x800x24" python resources/screenshot.py
"""

import os
import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageDraw, ImageQt
from qtpy.QtCore import QPoint, QRect
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QWidget

from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.runtime.files import HOME_VARIABLE
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.state.placement import canvas_widget

MAX_BYTES = 120_000
MARK = "#ff4d6d"
# Rows and columns of the sample.
OUTLINE = [(110, 330), (70, 620), (230, 880), (560, 900), (740, 680), (700, 400), (420, 270)]
RULER = [(300, 420), (520, 800)]
CASES, CASE_SHAPE = [(100, 330), (100, 560), (300, 300), (300, 560), (400, 420)], (360, 360)


class Window:
    """napari with the Review dock."""

    def __init__(self) -> None:
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 780)
        self.dock = self.viewer.window.add_plugin_dock_widget("napari-hact", "Review")[1]
        self.frame, self.canvas = self.dock.window(), canvas_widget(self.viewer)

    def wait(self) -> None:
        QTest.qWait(300)
        dock, worklist = self.dock, self.dock.worklist
        runners = dock.runner, dock.model.loader, worklist.lister, worklist.opener, worklist.runner
        while any(each.busy for each in runners) or not dock.session.settled:
            QTest.qWait(100)
        QTest.qWait(700)

    def box(self, *widgets: QWidget, margin: int = 0) -> tuple[int, int, int, int]:
        """Return the left, top, right and bottom of the widgets, in the window's pixels."""
        area = QRect()
        for widget in widgets:
            area = area.united(QRect(widget.mapTo(self.frame, QPoint()), widget.size()))
        return area.adjusted(-margin, -margin, margin, margin).getCoords()

    def picture(self, *shown: QWidget, marked: QWidget | None = None) -> Image.Image:
        """Return the part of the window that holds `shown`, with a frame around `marked`."""
        self.wait()
        picture = Image.fromarray(self.viewer.window.screenshot(flash=False)).convert("RGB")
        picture = picture.resize((self.frame.width(), self.frame.height()))
        if marked:
            box = self.box(marked, margin=2)
            ImageDraw.Draw(picture).rounded_rectangle(box, 5, outline=MARK, width=2)
        return picture.crop(self.box(*shown, margin=3)) if shown else picture

    def show_only(self, *toggles: drawing.Toggle) -> None:
        for toggle, box in self.dock.toggles.boxes.items():
            box.setChecked(toggle in toggles)

    def look_at(self, centre_um: tuple[float, float], zoom: float) -> None:
        self.viewer.scene.camera.center, self.viewer.scene.camera.zoom = centre_um, zoom


def save(name: str, picture: Image.Image) -> None:
    """A JPEG gets the best quality that fits `MAX_BYTES`. A PNG ignores the quality."""
    path = Path(__file__).with_name(name)
    for quality in range(90, 0, -2):
        picture.save(path, quality=quality, optimize=True)
        if path.stat().st_size <= MAX_BYTES:
            return


def read_blinded(window: Window) -> None:
    """A worklist of five pieces of the sample."""
    dock, worklist = window.dock, window.dock.worklist
    (folder := Path(os.environ[HOME_VARIABLE], "cases")).mkdir()
    pixels, (height, width) = read_picture(SAMPLE).pixels, CASE_SHAPE
    for number, (top, left) in enumerate(CASES, start=1):
        piece = np.asarray(pixels[top : top + height, left : left + width])
        Image.fromarray(piece).save(folder / f"skin-{number}.png")
    window.viewer.layers.clear()
    dock.blinded.click()
    dock.open(folder)
    for each in (dock.picker.presets["20x"], worklist.share, worklist.classify_all):
        window.wait()
        each.click()
    for number in range(1, len(CASES) + 1):
        window.wait()
        dock.case.label.setEditText("Normal")
        if number == 3:
            save("step-blinded.jpg", window.picture(window.canvas, dock, marked=dock.blinded))
        worklist.buttons["Done"].click()
    window.wait()
    summary = ImageQt.fromqpixmap(worklist.summary.grab()).convert("RGB")
    save("step-summary.png", summary.quantize(64))
    worklist.summary.close()


def main() -> None:
    window = Window()
    viewer, dock, canvas, picture = window.viewer, window.dock, window.canvas, window.picture
    window.wait()
    viewer.open_sample("napari-hact", "skin")
    opened = picture(marked=dock.picker.images.parentWidget())
    save("step-open.jpg", opened.resize((1024, 585), Image.Resampling.LANCZOS))
    save("step-pixel-size.png", picture(dock.picker, marked=dock.picker.mpp.parentWidget()))

    dock.outline.tools["Polygon"].click()
    viewer.layers["Regions"].add(np.array(OUTLINE), shape_type="polygon")
    dock.session.outlines.finish()
    window.look_at((256, 290), 1.45)
    save("step-outline.jpg", picture(canvas, dock, marked=dock.outline))

    dock.classifier.button.click()
    save("step-answer.png", picture(dock.classifier, dock.answer))

    # The model names no class for skin, so one has to be chosen.
    dock.evidence.classes.setCurrentIndex(index := dock.evidence.classes.findData("InSitu"))
    dock.evidence.classes.activated.emit(index)
    save("step-evidence.jpg", picture(canvas, dock, marked=dock.evidence.classes))

    window.show_only(drawing.NUCLEI, drawing.CELL_GRAPH, drawing.TISSUE_GRAPH)
    save("review.jpg", picture(canvas, dock))

    window.look_at((215, 285), 2.4)
    graphs = Image.new("RGB", (846, 420), "white")
    halves = (drawing.NUCLEI, drawing.CELL_GRAPH), (drawing.SUPERPIXELS, drawing.TISSUE_GRAPH)
    for index, toggles in enumerate(halves):
        window.show_only(*toggles)
        graphs.paste(picture(canvas).crop((90, 150, 510, 570)), (426 * index, 0))
    save("step-graphs.jpg", graphs)

    window.show_only(drawing.NUCLEI)
    window.look_at((256, 290), 1.45)
    dock.pages.turn_to(dock.measurements)
    dock.ruler.ruler.click()
    viewer.layers["Ruler"].add(np.array(RULER), shape_type="line")
    save("step-measure.jpg", picture(canvas, dock, marked=dock.measurements))
    dock.ruler.clear.click()

    dock.pages.turn_to(dock.diagnosis.parentWidget())
    dock.diagnosis.label.setEditText("Skin")
    dock.diagnosis.comment.setPlainText("Not breast tissue, so the model does not apply.")
    save("step-diagnosis.png", picture(dock, marked=dock.diagnosis))

    # An open menu is a window of its own, so it is pasted under its button.
    buttons, menu = picture(dock.files), ImageQt.fromqpixmap(dock.files.export.menu().grab())
    size, background = (buttons.width, buttons.height + menu.height), buttons.getpixel((9, 9))
    saving = Image.new("RGB", size, background)
    saving.paste(buttons)
    saving.paste(menu, (dock.files.export.geometry().right() + 9 - menu.width, buttons.height - 4))
    save("step-save.png", saving)
    read_blinded(window)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ[HOME_VARIABLE] = home  # Or an earlier review of the sample would show.
        main()
