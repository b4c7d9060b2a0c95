"""The Review dock in a real window, timed until the canvas has been painted."""

import time

import napari
import numpy as np
from made_slide import CELL
from qtpy.QtCore import QEventLoop, QTimer
from speed_python import crowded
from speed_slides import made_slide
from timing import MPP, squares

import napari_hact
from napari_hact.viewer.layers import drawing


class Driver:
    def __init__(self) -> None:
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 740)
        self.dock = self.viewer.window.add_plugin_dock_widget("napari-hact", "Review")[1]
        self.session = self.dock.session

    def is_idle(self) -> bool:
        runners = self.dock.runner, self.dock.model.loader, self.dock.picker.runner
        return not any(each.busy for each in runners) and self.session.settled

    def ticks_until(self, condition) -> list[float]:
        loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]
        timer.timeout.connect(
            lambda: (ticks.append(time.perf_counter()), condition() and loop.quit())
        )
        timer.start(5)
        loop.exec()
        timer.stop()
        return ticks

    def timed(self, action, condition) -> tuple[float, float, float]:
        """The seconds until a frame with the condition and until all is done; the longest stall."""
        rested, frames = time.perf_counter() + 0.5, []
        self.ticks_until(lambda: self.is_idle() and time.perf_counter() > rested)

        def on_frame() -> None:
            if condition():
                frames.append(time.perf_counter())

        canvas, start = self.viewer.window._qt_viewer.canvas.native, time.perf_counter()
        canvas.frameSwapped.connect(on_frame)
        action()
        ticks = self.ticks_until(lambda: frames and self.is_idle())
        canvas.frameSwapped.disconnect(on_frame)
        return frames[0] - start, ticks[-1] - start, np.diff([start, *ticks]).max()

    def click(self) -> tuple[float, float, float]:
        def is_answered() -> bool:
            # An answer that names no class comes without a heatmap.
            opinion = self.dock.answer.opinion
            is_bare = opinion is not None and not opinion.says.classes
            return is_bare or self.session.overlays.is_shown(drawing.EVIDENCE)

        return self.timed(self.dock.classifier.button.click, is_answered)

    def outline(self, top, left, side) -> None:
        self.dock.outline.draw("add_rectangle")
        corners = np.array([(top, left), (top + side, left + side)]) - 0.5
        self.viewer.layers["Regions"].add(corners, shape_type="rectangle")

    def show(self, pixels) -> None:
        self.viewer.layers.clear()
        self.viewer.add_image(pixels, scale=(MPP, MPP), units="µm")


def run(table, image, mpp, folder) -> None:
    driver = Driver()
    table.section("Dock: 0.25 mm²")
    first, later = [], []
    for pixels in squares(image, mpp, 0.26, 3):
        driver.show(pixels)
        for number in range(3):
            driver.outline(number, number, 2000)
            (later if number else first).append(driver.click())
    table.time("The very first click: class and evidence on screen", first[0][0])
    names = "class and evidence on screen", "second opinion too", "longest stall"
    for title, runs in (("An image's first region", first), ("A further region", later)):
        for name, value in zip(names, np.median(runs, axis=0), strict=True):
            table.time(f"{title}: {name}", value)

    table.section("Dock: slides")
    for name, side in (("8,000", 4), ("100,000", 49)):
        path = made_slide(folder / f"{side}.svs", image, mpp, side, (2, 2))
        driver.viewer.layers.clear()
        opening = driver.timed(
            lambda path=path: driver.dock.open(path), lambda: driver.viewer.layers
        )
        table.time(f"Open and show {name} pixels square", opening[0])
    driver.outline(CELL, CELL, 1000)
    table.time("A region of the larger: class and evidence on screen", driver.click()[0])

    dense = crowded(squares(image, mpp, 0.25, 1)[0], napari_hact.load_model())
    more = min(
        10_600, round(2000 * (50_000 / napari_hact.classify(dense, MPP).n_nuclei) ** 0.5) - 2000
    )
    driver.show(np.pad(dense, ((0, more), (0, more), (0, 0)), "reflect"))
    driver.click()
    table.section(
        f"Dock: switching a layer on, with {driver.dock.answer.opinion.n_nuclei:,} nuclei"
    )
    for toggle, box in driver.dock.toggles.boxes.items():
        if not box.isEnabled():
            continue
        box.setChecked(False)
        on = driver.timed(box.click, lambda: True)[0]
        off = driver.timed(box.click, lambda: True)[0]
        table.time(toggle.name, on, f"off: {off:.3f} s")
    maps = driver.session.results.maps
    driver.session.retyper.start("lymphocyte")
    place = maps.nuclei.centroids_um[maps.nuclei.areas_um2.argmax()]
    retyping = driver.timed(lambda: driver.session.pointer.click(place), lambda: True)
    table.time("Retyping a nucleus", retyping[1])
    driver.viewer.close()
