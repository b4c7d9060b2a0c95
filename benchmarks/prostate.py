"""Check MS-RGCN's prostate path: an encoder from patch labels, then grade groups of mosaics.

The model is then shown a PANDA biopsy, and its attention is held against the biopsy's mask. This
checks that the parts work together. It says nothing of the paper's scores.
"""

import argparse
import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import napari_hact
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.images.grids import resize
from napari_hact.training.datasets.opening import read_dataset

MPP = 0.46
# The patches, and the mosaics of each score, that each split gets. No patch is in two splits.
SPLITS = {"train": (slice(0, 30), 8), "val": (slice(30, 38), 2), "test": (slice(38, 50), 4)}
SCORES = {"0+0": "0000", "3+3": "3330", "3+4": "3334", "4+3": "4443", "4+4": "4440", "5+5": "5550"}
FOLDERS = {"0": "Benign", "3": "Gleason3", "4": "Gleason4", "5": "Gleason5"}


def write_mosaics(patches: Path, folder: Path) -> None:
    files = {pattern: sorted((patches / name).glob("*.jpg")) for pattern, name in FOLDERS.items()}
    rng, rows = np.random.default_rng(0), [("image", "label", "split")]
    for pattern, name in FOLDERS.items():
        (folder / "patches" / name).mkdir(parents=True)
        for path in files[pattern][SPLITS["train"][0]]:
            shutil.copy(path, folder / "patches" / name)
    for split, (own, count) in SPLITS.items():
        for score, patterns in list(SCORES.items()) * count:
            drawn = [rng.choice(files[each][own]) for each in rng.permutation(list(patterns))]
            pieces = [np.rot90(Image.open(path), rng.integers(4)) for path in drawn]
            mosaic = np.vstack([np.hstack(pieces[:2]), np.hstack(pieces[2:])])
            rows.append((f"{len(rows)}.png", score, split))
            Image.fromarray(mosaic).save(folder / rows[-1][0], compress_level=1)
    with (folder / "cases.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)


def print_biopsy(panda: Path, model: Path) -> None:
    (case,) = read_dataset(panda).cases
    analysis = analyse(Stages(case.read()), napari_hact.load_model(model))
    cancer = case.read_masks(["Benign", "3", "4", "5"]) > 0
    tiles = analysis.tiles.labels
    share = resize(cancer.astype(np.float32), tiles.shape)[tiles > 0]
    print(f"Biopsy of grade group {case.label}: {analysis.prediction}, {analysis.status}")
    print(f"Cancer: {share.mean():.0%} of tiles, {share @ analysis.attention:.0%} of attention")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds prostate/")
    prostate = parser.parse_args().data / "prostate"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_mosaics(prostate / "zurich_patches", folder)
        options = {"arch": "ms-rgcn", "task": "grade-groups", "patches": folder / "patches"}
        training = napari_hact.train(
            folder / "cases.csv", folder / "m", mpp=MPP, minutes=2, **options
        )
        for score, estimate in training.held_out.scores.items():
            print(score, estimate)
        print(*training.notes, sep="\n")
        print_biopsy(prostate / "panda", folder / "m")


if __name__ == "__main__":
    main()
