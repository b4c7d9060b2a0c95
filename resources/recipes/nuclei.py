"""Rebuild the bundled nuclei network, and score it on the patients that it left out.

It first learns from outlines alone. That network then outlines the nuclei of the data sets that
have only points, and a second round learns from all of them, with the types. Lastly its channels
are scaled for 8-bit integers.
"""

import csv
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from common import arguments, log_every
from PIL import Image
from runs import is_spared
from scipy.io import loadmat

from napari_hact.analysis.stages import Stages
from napari_hact.backbone.int8 import in_int8
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.entities.segmentation import Segmentation
from napari_hact.entities.stain import normalise
from napari_hact.entities.tissue import unchecked_tissue
from napari_hact.images.picture import Picture
from napari_hact.runtime.device import choose_device, prefers_bfloat16
from napari_hact.runtime.weights import for_inference, load_weights, save_weights
from napari_hact.spec.preprocessing import (
    NUCLEUS_TYPES,
    NucleiSettings,
    Preprocessing,
    StainSettings,
)
from napari_hact.training.evaluation.scores import instance_scores, matched_points
from napari_hact.training.features.augment import augment_stain
from napari_hact.training.fit.equalising import equalise
from napari_hact.training.fit.loop import Schedule
from napari_hact.training.fit.nuclei import NucleiTile, tile_from_points, train_nuclei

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
MPP = {"monuseg": 0.25, "tnbc": 0.25, "nuinsseg": 0.18}
# Scanner images are what users bring; NuInsSeg's photomicrographs add organs.
FIRST_SHARES = {"monuseg": 0.68, "tnbc": 0.19, "nuinsseg": 0.13}
SECOND_SHARES = {"monuseg": 0.33, "tnbc": 0.08, "nuinsseg": 0.03}
TYPED_SHARES = {"brca-m2c": 0.41, "consep": 0.1, "crc": 0.05}

TYPED_NUCLEI = NucleiSettings(
    threshold=0.35, min_probability=0.56, max_edge=0.06, typed=True, int8=True
)

Points = tuple[np.ndarray, np.ndarray, np.ndarray]
"""An image, its (y, x) points and the index of each one's type."""


def outlined(data: Path, source: str, *, left_out: bool) -> Iterator[NucleiTile]:
    for file in sorted((data / "nuclei" / source / "images").glob("*.jpg")):
        if file.name.startswith(LEFT_OUT[source]) == left_out:
            labels = np.array(Image.open(file.parents[1] / f"labels/{file.stem}.png"), np.int32)
            mpp = 0.5 if file.name.startswith("TCGA-HE-") else MPP[source]
            yield NucleiTile(np.array(Image.open(file)), labels, mpp, 1)


def brca_m2c(data: Path, *, left_out: bool) -> Iterator[Points]:
    folder, points = data / "nuclei/brca-m2c", defaultdict(list)
    in_monuseg = {file.name[:12] for file in (data / "nuclei/monuseg/images").iterdir()}
    with (folder / "points.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            kind = NUCLEUS_TYPES.index(row["type"])
            points[row["image"]].append((int(row["y"]), int(row["x"]), kind))
    for name, rows in points.items():
        if (is_spared(name[:12]) and name[:12] not in in_monuseg) == left_out:
            image, table = np.array(Image.open(folder / "images" / name)), np.array(rows)
            yield image, np.minimum(table[:, :2], np.subtract(image.shape[:2], 1)), table[:, 2]


def crc(more: Path) -> Iterator[Points]:
    for path in sorted((more / "sfcn-opi").glob("CRC*/cls_and_det/*/*/*_original.bmp")):
        each = [
            loadmat(path.with_name(f"{path.parent.name}_{name}.mat"))["detection"].reshape(-1, 2)
            for name in ("epithelial", "inflammatory", "fibroblast")
        ]
        if len(points := np.vstack(each)[:, ::-1].astype(int).clip(1, 500) - 1) >= 50:
            yield np.array(Image.open(path)), points, np.arange(3).repeat([len(n) for n in each])


def consep(more: Path) -> Iterator[NucleiTile]:
    """Each tile comes as 16 patches: a grid of nine, and then those along two of its edges."""
    root, grid, edge = more / "pannuke_app/tests/resources/consep", (0, 256, 512), (744,)
    corners = [*product(grid, grid), *product(edge, grid), *product(grid, edge), (744, 744)]
    for first in sorted(root.glob("images/*/*_000.jpg")):
        image = np.zeros((1000, 1000, 3), np.uint8)
        labels, codes = np.zeros((2, 1000, 1000), np.int32)
        for number, (top, left) in enumerate(corners):
            name = f"{first.parent.name}/{first.stem[:-3]}{number:03}"
            place = np.s_[top : top + 256, left : left + 256]
            image[place] = Image.open(root / f"images/{name}.jpg")
            labels[place] = np.load(root / f"inst/{name}.npy")
            codes[place] = Image.open(root / f"seg_mask/{name}.png")
        yield NucleiTile(image, labels, 0.25, 1, np.array([0, 0, 2, 1, 3], np.uint8)[codes])


def found_in(image: np.ndarray, mpp: float, network: NucleiNet) -> Segmentation:
    region = Picture(image).region(mpp)
    # What is known to be H&E needs no check of its colours.
    given = {"tissue": unchecked_tissue(region)}
    settings = Preprocessing(nuclei=TYPED_NUCLEI if network.types else NucleiSettings())
    return Stages(region, settings, nuclei_net=network, given=given).nuclei()


def typed_tiles(options: Namespace, first: NucleiNet) -> dict[str, list[NucleiTile]]:
    def tile(mpp: float, image: np.ndarray, points: np.ndarray, types: np.ndarray) -> NucleiTile:
        found = found_in(image, mpp, first).labels_on(image.shape[:2])
        return tile_from_points(image, mpp, points, types, found)

    # CRCHistoPhenotypes marks only some of a tile's nuclei, so it teaches the types alone.
    partial = [tile(0.55, *each) for each in crc(options.more)]
    return {
        "brca-m2c": [tile(0.5, *each) for each in brca_m2c(options.data, left_out=False)],
        "consep": list(consep(options.more)),
        "crc": [replace(each, certainty=0 * each.certainty) for each in partial],
    }


def trained(options: Namespace, first: NucleiNet | None = None) -> Path:
    path = options.out / ("nuclei.safetensors" if first else "outlines.safetensors")
    if path.exists():
        return path
    device, shares = choose_device(options.device), SECOND_SHARES if first else FIRST_SHARES
    sets = {name: list(outlined(options.data, name, left_out=False)) for name in shares}
    if first:
        sets, shares = sets | typed_tiles(options, first), shares | TYPED_SHARES
    tiles = [replace(each, weight=shares[n] / len(own)) for n, own in sets.items() for each in own]
    tiles += [replace(tile, image=normalise(tile.image, StainSettings())) for tile in tiles]
    schedule = Schedule(
        steps=options.steps[bool(first)],
        batch_size=8,
        learning_rate=8e-4 if first else 1.5e-3,
        bfloat16=prefers_bfloat16(device),
    )
    start = first and load_weights(NucleiNet(), trained(options), device)
    network = train_nuclei(tiles, schedule, device, log_every(60), start)
    if first:
        rng, own = np.random.default_rng(0), list(brca_m2c(options.data, left_out=False))[::2]
        images = [normalise(image, StainSettings())[:256, :256] for image, *_ in own]
        equalise(network, images + [augment_stain(each, rng) for each in images[::2]])
    save_weights(network, path)
    return path


def print_scores(data: Path, network: NucleiNet) -> None:
    for source in ("monuseg", "tnbc"):
        scores = [
            instance_scores(tile.labels, found.labels_on(tile.labels.shape))
            for tile in outlined(data, source, left_out=True)
            for found in [found_in(tile.image, tile.mpp, network)]
        ]
        aji, pq = np.mean(scores, axis=0)
        print(f"{source}, {len(scores)} left-out tiles: AJI {aji:.3f}, PQ {pq:.3f}")
    counts = defaultdict(list)
    for image, points, types in brca_m2c(data, left_out=True):
        found = found_in(image, 0.5, network)
        truth_um, found_um = (points + 0.5) * 0.5, found.centroids_um
        pairs = {"detection": (truth_um, found_um)}
        for index, name in enumerate(NUCLEUS_TYPES if found.types else ()):
            pairs[name] = truth_um[types == index], found_um[found.types.names == name]
        for name, both in pairs.items():
            counts[name].append((2 * matched_points(*both), sum(map(len, both))))
    for name, own in counts.items():
        print(f"BRCA-M2C, {len(own)} left-out tiles, {name}: F1 {np.divide(*np.sum(own, 0)):.3f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("more", type=Path, help="the folder that holds the further repositories")
    parser.add_argument("--steps", type=int, nargs=2, default=(12_000, 9000), help="of each round")
    options = parser.parse_args()
    device = choose_device(options.device)
    first = for_inference(load_weights(NucleiNet(), trained(options), device))
    print_scores(options.data, first)
    second = load_weights(NucleiNet(typed=True), trained(options, first), device)
    print_scores(options.data, in_int8(second))


if __name__ == "__main__":
    main()
