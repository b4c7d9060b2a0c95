"""Rebuild the bundled nuclei network, and score it on the tiles that it left out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import arguments, log_every
from PIL import Image

from napari_hact.analysis.stages import Stages
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.entities.stain import normalise
from napari_hact.images.picture import Picture
from napari_hact.runtime.device import choose_device, prefers_bfloat16
from napari_hact.runtime.inference import for_inference
from napari_hact.runtime.weights import load_weights, save_weights
from napari_hact.spec.preprocessing import StainSettings
from napari_hact.training.evaluation.scores import instance_scores
from napari_hact.training.fit.loop import Schedule
from napari_hact.training.fit.nuclei import NucleiTile, train_nuclei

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


def print_scores(data: Path, weights: Path, device: torch.device) -> None:
    network = for_inference(load_weights(NucleiNet(), weights, device))
    for source in ("monuseg", "tnbc"):
        scores = []
        for tile in read_tiles(data, source, left_out=True):
            nuclei = Stages(Picture(tile.image).region(tile.mpp), nuclei_net=network).nuclei()
            scores.append(instance_scores(tile.labels, nuclei.labels_on(tile.labels.shape)))
        aji, pq = np.mean(scores, axis=0)
        print(f"{source}, {len(scores)} left-out tiles: AJI {aji:.3f}, PQ {pq:.3f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--steps", type=int, default=12000)
    options = parser.parse_args()
    device = choose_device(options.device)
    tiles = [tile for name in SHARE for tile in read_tiles(options.data, name, left_out=False)]
    tiles += [replace(tile, image=normalise(tile.image, StainSettings())) for tile in tiles]
    schedule = Schedule(
        steps=options.steps, batch_size=8, learning_rate=1.5e-3, bfloat16=prefers_bfloat16(device)
    )
    network = train_nuclei(tiles, schedule, device, log_every(30))
    options.out.mkdir(parents=True, exist_ok=True)
    save_weights(network, options.out / "nuclei.safetensors")
    print_scores(options.data, options.out / "nuclei.safetensors", device)


if __name__ == "__main__":
    main()
