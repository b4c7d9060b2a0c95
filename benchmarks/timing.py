"""What the parts of the speed benchmark share."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from napari_hact.images.grids import resize
from napari_hact.images.reading import read_picture

MPP = 0.25


class Table:
    def __init__(self, unit: float) -> None:
        self._unit = unit
        self.time("One ResNet-34 pass (the unit)", unit)

    def section(self, title: str) -> None:
        print(f"\n# {title}", flush=True)

    def time(self, name: str, value: float, note: str = "") -> None:
        print(f"{name:<62}{value:8.3f} s{value / self._unit:7.2f} units  {note}", flush=True)


def seconds(work, *arguments, **options) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def median_seconds(work, inputs) -> float:
    return statistics.median(seconds(work, each) for each in inputs)


def command(*arguments) -> tuple[float, float]:
    """Run `napari-hact`, and return its seconds and its peak memory in GB."""
    start, peak = time.perf_counter(), 0
    words = [sys.executable, "-m", "napari_hact", *map(str, arguments)]
    with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(words)}")
    return time.perf_counter() - start, peak / 1e9


def squares(path: Path, mpp: float | None, area_mm2: float, count: int) -> list[np.ndarray]:
    """Squares of the image at 0.25 µm per pixel, mirrored out to size. No two are the same."""
    source, side = read_picture(path).region(mpp), round(1000 * area_mm2**0.5 / MPP)
    pixels = resize(source.pixels, tuple(round(length / MPP) for length in source.size_um))
    pixels = np.pad(pixels, ((0, side + 9 * count), (0, side), (0, 0)), "reflect")
    return [pixels[9 * n : 9 * n + side, :side] for n in range(count)]
