"""Time each stage for one region, in units of a ResNet-34 pass over 2000 x 2000 pixels."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile
import torch
import torchvision

import napari_hact
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE, SECOND_OPINION

MPP = 0.25


def seconds(work, *arguments, **options) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def unit_seconds() -> float:
    network = torchvision.models.resnet34().eval().to(memory_format=torch.channels_last)
    batch = torch.rand(1, 3, 2000, 2000).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return statistics.median([seconds(network, batch) for _ in range(4)][1:])


def regions(path: Path, mpp: float | None, area_mm2: float, count: int) -> list[np.ndarray]:
    """Squares of the image at 0.25 µm per pixel, mirrored out to size. No two are the same."""
    source, side = read_picture(path).region(mpp), round(1000 * area_mm2**0.5 / MPP)
    pixels = resize(source.pixels, tuple(round(length / MPP) for length in source.size_um))
    pixels = np.pad(pixels, ((0, side), (0, side), (0, 0)), "reflect")
    return [pixels[9 * n : 9 * n + side, :side].copy() for n in range(count)]


def stage_seconds(pixels: np.ndarray, first, second) -> dict[str, float]:
    stages, marks = Stages(Picture(pixels).region(MPP)), []
    analyse(stages, first, progress=lambda stage, _: marks.append((stage, time.perf_counter())))
    marks.append(("", time.perf_counter()))
    spent = defaultdict(float)
    for (stage, start), (_, end) in pairwise(marks):
        spent[stage] += end - start
    return spent | {"Second model, after the first": seconds(analyse, stages, second)}


def command_seconds(images: list[np.ndarray]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for number, pixels in enumerate(images):
            tifffile.imwrite(f"{folder}/{number}.tif", pixels)
        command = [sys.executable, "-m", "napari_hact", "classify", folder, "--mpp", str(MPP)]
        return seconds(subprocess.check_output, [*command, "--out", folder])


def dock_seconds(images: list[np.ndarray]) -> dict[str, float]:
    import napari
    from qtpy.QtCore import QEventLoop, QTimer

    viewer = napari.Viewer()
    dock, runs = viewer.window.add_plugin_dock_widget("napari-hact", "Review")[1], []

    def wait_for(condition) -> list[float]:
        loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]
        timer.timeout.connect(
            lambda: (ticks.append(time.perf_counter()), condition() and loop.quit())
        )
        timer.start(5)
        loop.exec()
        timer.stop()
        return ticks

    def idle() -> bool:
        return not (dock.runner.busy or dock.model.loader.busy) and dock.session.overlays.settled

    for pixels in images:
        viewer.layers.clear()
        viewer.add_image(pixels, scale=(MPP, MPP), units="µm")
        wait_for(idle)
        start = time.perf_counter()
        dock.classify_button.click()
        answered = wait_for(lambda: "Evidence" in viewer.layers)
        drawn = wait_for(idle)
        runs.append((answered[-1] - start, drawn[-1] - start, np.diff(answered + drawn).max()))
    dock.classify_button.click()
    again = wait_for(idle)
    viewer.close()
    names = "class and evidence on screen", "second opinion and every layer", "longest stall"
    return {
        f"Dock: {name}": value
        for name, value in zip(names, np.median(runs[1:], axis=0), strict=True)
    } | {"Dock: longest stall on a second click": np.diff(again).max()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--mpp", type=float)
    parser.add_argument("--area", type=float, default=0.25, help="in mm²")
    parser.add_argument("--fronts", action="store_true", help="also the command line and the dock")
    options = parser.parse_args()
    images = regions(options.image, options.mpp, options.area, count=4)
    first, second = napari_hact.load_model(), napari_hact.load_model(SECOND_OPINION)
    warm_up, unit = napari_hact.classify(images[0], MPP), unit_seconds()
    runs = [stage_seconds(pixels, first, second) for pixels in images[1:]]
    times = {"One ResNet-34 pass (the unit)": unit}
    times |= {stage: statistics.median(run[stage] for run in runs) for stage in runs[0]}
    times["napari_hact.classify"] = statistics.median(
        seconds(napari_hact.classify, x, MPP) for x in images[1:]
    )
    if options.fronts:
        times["Command line: one image"] = one = command_seconds(images[:1])
        times["Command line: each further image"] = (command_seconds(images * 2) - one) / 7
        times |= dock_seconds(images)
    print(f"{options.area} mm², {warm_up.n_nuclei:,} nuclei, on {first.device}")
    for name, value in times.items():
        print(f"{name:<40}{value:7.2f} s{value / unit:7.2f} units")


if __name__ == "__main__":
    main()
