"""A real biopsy and a real slide, through Python, the command line and the dock.

Usage: python benchmarks/speed_tissue.py PROSTATE_BIOPSY BREAST_SLIDE [--mpp X]
"""

import argparse
import os
import tempfile
from itertools import pairwise
from pathlib import Path

from speed import unit_seconds
from speed_dock import Driver
from timing import Table, command, seconds

import napari_hact
from napari_hact.runtime.bundled import PROSTATE_MODEL, SAMPLE
from napari_hact.runtime.files import HOME_VARIABLE


def main(biopsy: Path, slide: Path, mpp: float, folder: Path) -> None:
    def afresh(name: str) -> Path:
        """Or a scan would resume."""
        os.environ[HOME_VARIABLE] = str(folder / name)
        return folder / f"{name}-out"

    table = Table(unit_seconds())
    napari_hact.classify(SAMPLE)
    table.section("A prostate biopsy, in one click")
    table.time("Python", seconds(napari_hact.classify, biopsy, mpp, model=PROSTATE_MODEL))
    spent, peak = command(
        "classify", biopsy, "--mpp", mpp, "--model", PROSTATE_MODEL, "--out", afresh("a")
    )
    table.time("Command line, with start-up", spent, f"{peak:.1f} GB")
    driver = Driver()
    dock = driver.dock
    driver.timed(lambda: dock.open(biopsy), lambda: driver.viewer.layers)
    dock.picker.set_mpp(mpp)
    dock.model.choose(PROSTATE_MODEL)
    table.time(
        "Dock, with all its layers",
        driver.timed(dock.classifier.button.click, lambda: dock.answer.opinion)[1],
    )

    table.section("A breast slide, scanned")
    afresh("b")
    spent = seconds(napari_hact.scan, slide)
    tissue_mm2 = sum(each.tissue_mm2 or 0 for each in napari_hact.scan(slide).windows)
    table.time("Python", spent, f"{tissue_mm2:.1f} mm² of tissue")
    table.time("Python, for each mm²", spent / tissue_mm2)
    spent, peak = command("scan", slide, "--out", afresh("c"))
    table.time("Command line, with start-up", spent, f"{peak:.1f} GB")
    afresh("d")
    driver.viewer.layers.clear()
    driver.timed(lambda: dock.open(slide), lambda: driver.viewer.layers)
    dock.model.choose("breast-hact")
    dock.pages.turn_to(dock.scan)
    dock.scan.start(is_whole=True)
    ticks = driver.ticks_until(lambda: not dock.scan.runner.busy)
    stall = max(b - a for a, b in pairwise(ticks))
    table.time("Dock", ticks[-1] - ticks[0], f"longest stall {stall:.2f} s")
    driver.viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("biopsy", type=Path)
    parser.add_argument("slide", type=Path, help="it must record its pixel size")
    parser.add_argument("--mpp", type=float, default=0.486, help="of the biopsy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        main(options.biopsy, options.slide, options.mpp, Path(name))
