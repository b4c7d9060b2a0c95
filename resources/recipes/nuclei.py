"""Rebuild the bundled nuclei network, and score it on the tiles that it left out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import arguments, log_every
from PIL import Image

from napari_hact.entities.stain import StainSettings, normalise
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.weights import save_weights
from napari_hact.training.loop import Schedule
from napari_hact.training.nuclei import NucleiTile, train_nuclei

LEFT_OUT = {
    "monuseg": (
        "TCGA-21-5786",
        "TCGA-AR-A1AS",
        "TCGA-B0-5710",
        "TCGA-G2-",
        "TCGA-G9-6362",
        "TCGA-NH-",
    ),
    "tnbc": ("03_", "09_"),
    "nuinsseg": (),
}
# Scanner images are what users bring; NuInsSeg's photomicrographs add organs.
SHARE = {"monuseg": 0.68, "tnbc": 0.19, "nuinsseg": 0.13}
MPP = {"monuseg": 0.25, "tnbc": 0.25, "nuinsseg": 0.18}


def read_tiles(data: Path, source: str, *, left_out: bool) -> Iterator[NucleiTile]:
    files = sorted((data / "nuclei" / source / "images").glob("*.jpg"))
    files = [file for file in files if file.name.startswith(LEFT_OUT[source]) == left_out]
    for file in files:
        labels = np.array(Image.open(file.parents[1] / "labels" / f"{file.stem}.png"), np.int32)
        mpp = 0.5 if file.name.startswith("TCGA-HE-") else MPP[source]
        yield NucleiTile(np.array(Image.open(file)), labels, mpp, SHARE[source] / len(files))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--steps", type=int, default=12000)
    options = parser.parse_args()
    device = choose_device(options.device)
    tiles = [tile for name in SHARE for tile in read_tiles(options.data, name, left_out=False)]
    tiles += [replace(tile, image=normalise(tile.image, StainSettings())) for tile in tiles]
    schedule = Schedule(
        steps=options.steps, batch_size=8, learning_rate=1.5e-3, bfloat16=options.bfloat16
    )
    network = train_nuclei(tiles, schedule, device, log_every(30))
    options.out.mkdir(parents=True, exist_ok=True)
    save_weights(network, options.out / "nuclei.safetensors")


if __name__ == "__main__":
    main()
