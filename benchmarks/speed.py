"""Time a region through Python, the command line and the dock, and then slides and training.

The unit is one ResNet-34 pass over 2000 x 2000 pixels on the CPU. `dock` and `memory` need napari.
"""

import argparse
import os
import statistics
import tempfile
from importlib import import_module
from pathlib import Path

import torch
import torchvision
from timing import Table, seconds

from napari_hact.runtime.bundled import SAMPLE
from napari_hact.runtime.files import HOME_VARIABLE

PARTS = "python", "peer", "commands", "slides", "dock", "memory"


def unit_seconds() -> float:
    network = torchvision.models.resnet34().eval().to(memory_format=torch.channels_last)
    batch = torch.rand(1, 3, 2000, 2000).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return statistics.median([seconds(network, batch) for _ in range(4)][1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, default=SAMPLE, help="any H&E image")
    parser.add_argument("--mpp", type=float)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    table = Table(unit_seconds())
    for part in options.only:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ[HOME_VARIABLE] = f"{folder}/home"
            import_module(f"speed_{part}").run(table, options.image, options.mpp, Path(folder))


if __name__ == "__main__":
    main()
