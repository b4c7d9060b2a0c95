"""The command line: starting, a folder of regions, and training."""

import shutil
import subprocess
import sys

import imagecodecs
from timing import MPP, command, seconds, squares

from napari_hact.images.grids import resize


def run(table, image, mpp, folder) -> None:
    table.section("Command line")
    table.time("--help", command("--help")[0])
    table.time(
        "Python importing torch alone",
        seconds(subprocess.run, [sys.executable, "-c", "import torch"]),
    )
    one = timed_folder(folder / "one", squares(image, mpp, 0.25, 1))[0]
    table.time("classify: one region, with start-up", one)
    many = timed_folder(folder / "many", squares(image, mpp, 0.25, 101))[0]
    table.time("classify: each of 100 more, as JPEG files", (many - one) / 100)
    large, peak = timed_folder(folder / "large", squares(image, mpp, 2.5, 1))
    table.time("classify: 2.5 mm², with start-up", large, f"{peak:.1f} GB")
    largest, peak = timed_folder(folder / "largest", squares(image, mpp, 9.9, 1))
    table.time("classify: 10 mm², with start-up", largest, f"{peak:.1f} GB")
    for count in (12, 48):
        cases = folder / f"cases-{count}"
        for number, pixels in enumerate(pieces(image, mpp, count)):
            write(cases / "AB"[number % 2] / f"{number}.jpg", pixels)
        shutil.rmtree(folder / "home", ignore_errors=True)
        spent, peak = command("train", cases, "--quick", "--mpp", 0.5, "--out", cases / "model")
        table.time(
            f"train --quick: {count} cases of 0.01 mm², nothing cached", spent, f"{peak:.1f} GB"
        )


def pieces(image, mpp, count, side=200):
    """Each is stretched in its own way, or training would take them for repeats."""
    (pixels,) = squares(image, mpp, 0.25, 1)
    for number in range(count):
        top, left = (220 * each for each in divmod(number, 7))
        yield resize(pixels[top : top + 2 * side, left : left + 2 * side + number], (side, side))


def timed_folder(folder, regions):
    for number, pixels in enumerate(regions):
        write(folder / f"{number}.jpg", pixels)
    return command("classify", folder, "--mpp", MPP, "--out", folder)


def write(path, pixels) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(imagecodecs.jpeg8_encode(pixels.copy(), level=90))
