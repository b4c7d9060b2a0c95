"""Time and score training with its defaults, on prostate tissue that its start has not met.

Each Zurich patch is mirrored out to 775 x 520 pixels of 0.62 µm. 110 are given to `train`, and the
other 90 score it. The patches have lost their patients, so the score may flatter.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from napari_hact.images.reading import read_picture
from napari_hact.runtime.files import HOME_VARIABLE

MPP, SHAPE = 0.62, (520, 775)
GIVEN = {"Benign": 35, "Gleason3": 25, "Gleason4": 25, "Gleason5": 25}


def write_cohorts(patches: Path, folder: Path) -> None:
    for kind, count in GIVEN.items():
        for number, path in enumerate(sorted((patches / kind).glob("*.jpg"))):
            pixels = read_picture(path).region(0.46).at(MPP)
            padding = [(0, side - len(pixels)) for side in SHAPE]
            label = "Benign" if kind == "Benign" else "Tumour"
            place = folder / ("given" if number < count else "kept") / label
            place.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(np.pad(pixels, [*padding, (0, 0)], "reflect"))
            image.save(place / f"{kind}-{number}.png", compress_level=1)


def timed(title: str, folder: Path, *arguments: str) -> None:
    print(f"\n# {title}", flush=True)
    started, command = time.perf_counter(), [sys.executable, "-m", "napari_hact", *arguments]
    used = _processor_seconds()
    environment = os.environ | {HOME_VARIABLE: str(folder / "home")}
    subprocess.run([*command, "--mpp", str(MPP)], cwd=folder, env=environment, check=True)
    seconds, used = time.perf_counter() - started, _processor_seconds() - used
    print(f"{seconds:.0f} s, and {used:.0f} s of processor time", flush=True)


def _processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds prostate/")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cohorts(parser.parse_args().data / "prostate/zurich_patches", folder)
        timed("Defaults, with an empty cache", folder, "train", "given", "--out", "full")
        timed("Quick", folder, "train", "given", "--quick", "--start", "full", "--out", "quick")
        timed("The 90 others", folder, "evaluate", "kept", "--model", "full", "--out", "scores")


if __name__ == "__main__":
    main()
