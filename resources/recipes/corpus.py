"""Every data set that the shared encoder learns from, with what each one's labels say."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import atlas
import numpy as np
from imagecodecs import imread
from runs import Run, breast_cases, is_spared
from scipy.spatial import KDTree

from napari_hact.entities.tissue import unchecked_tissue
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.spec.encoders import DIAGNOSIS, ORGAN, Head
from napari_hact.training.features.crops import EVERY_SCALE, UNLABELLED, Source, Stratum, strata
from napari_hact.training.fit.encoder import Label

TISSUE, GLEASON = "tissue", "gleason"
CARCINOMA = "InSitu", "Invasive"
# By the TCGA hospital in a MoNuSeg tile's name.
MONUSEG_ORGANS = {
    **dict.fromkeys(("A7", "AR", "E2"), "breast"),
    **dict.fromkeys(("18", "21", "38", "49", "50"), "lung"),
    **dict.fromkeys(("B0", "HE"), "kidney"),
    **dict.fromkeys(("CH", "G9"), "prostate"),
    **dict.fromkeys(("DK", "G2"), "bladder"),
    **dict.fromkeys(("AY", "NH"), "intestine"),
    **dict.fromkeys(("KB", "RD"), "stomach"),
}
_ORGANS = {*MONUSEG_ORGANS.values(), *(organ for organ, _ in atlas.SLIDES.values())}
_KATHER = {
    "01_TUMOR": "epithelium",
    "02_STROMA": "stroma",
    "04_LYMPHO": "lymphocytes",
    "05_DEBRIS": "necrosis",
    "06_MUCOSA": "epithelium",
    "07_ADIPOSE": "fat",
    "08_EMPTY": "empty",
}
_PATTERNS = "benign", "3", "4"
HEADS = (
    Head(name=DIAGNOSIS, classes=("Normal", "Benign", *CARCINOMA)),
    Head(name=ORGAN, classes=tuple(sorted(_ORGANS)), weight=0.4),
    Head(name=TISSUE, classes=tuple(dict.fromkeys(_KATHER.values())), weight=0.4),
    Head(name=GLEASON, classes=_PATTERNS, weight=0.5),
)
_PATCHES_PER_SLIDE = 24
_POINT_REACH_UM = 14


class Corpus:
    """`data` is the tests' folder, and `more` holds the repositories that are too large for it."""

    def __init__(self, data: Path, more: Path, run: Run) -> None:
        self.labels: list[Label] = []
        self._data, self._more, self._run = data, more, run
        self._rng = np.random.default_rng(0)

    def strata(self) -> list[Stratum]:
        """Each data set's share of the crops."""
        bach, breakhis = self._breast()
        return [
            *strata(bach, 0.45, "breast"),
            *strata(breakhis, 0.17, "breast"),
            *strata(list(self._brca_m2c()), 0.06, "BRCA-M2C"),
            *strata(list(self._invasive_tiles()), 0.04, "invasive tiles"),
            *strata(list(self._atlas()), 0.11, "organs"),
            *strata(list(self._monuseg()), 0.03, "organs"),
            *strata(list(self._colon()), 0.03, "organs"),
            *strata(list(self._panda()), 0.08, "PANDA"),
            *strata(list(self._kather()), 0.03, "Kather"),
        ]

    def _breast(self) -> tuple[list[Source], list[Source]]:
        bach, breakhis = [], []
        for case in breast_cases(self._data):
            if not self._run.leaves_out(case):
                classes = CARCINOMA if case.label == "Malignant" else case.label
                label = self._label(diagnosis=classes, organ="breast")
                sources = breakhis if case.patient.startswith("breakhis") else bach
                sources.append(_whole(case.read(0.5), label, case.patient))
        return bach, breakhis

    def _brca_m2c(self) -> Iterator[Source]:
        """Each place takes the type of the nearest nucleus. Its epithelium is nearly all tumour."""
        folder, points = self._data / "nuclei/brca-m2c", defaultdict(list)
        types = {
            "epithelial": self._label(tissue="epithelium", diagnosis=CARCINOMA, organ="breast"),
            "lymphocyte": self._label(tissue="lymphocytes"),
            "stromal": self._label(tissue="stroma", organ="breast"),
        }
        with (folder / "points.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                points[row["image"]].append((int(row["y"]), int(row["x"]), types[row["type"]]))
        for name, rows in points.items():
            if not is_spared(name[:12]):
                region, nuclei = read_picture(folder / "images" / name).region(0.5), np.array(rows)
                places = np.moveaxis(np.indices(region.at(2).shape[:2]), 0, -1) * 2 + 1
                distances, nearest = KDTree(nuclei[:, :2] * 0.5).query(places)
                truth = np.where(distances < _POINT_REACH_UM, nuclei[nearest, 2], UNLABELLED)
                yield _source(region, truth, name[:12])

    def _invasive_tiles(self) -> Iterator[Source]:
        labels = {
            "0": self._label(diagnosis=("Normal", "Benign", "InSitu")),
            "1": self._label(diagnosis="Invasive"),
        }
        paths = (self._more / "Detection-of-Invasive-Ductal-Carcinoma/Dataset").rglob("*.png")
        for patient, own in _grouped(paths, lambda path: path.name.split("_")[0]):
            tiles = [(read_picture(path).pixels, labels[path.stem[-1]]) for path in own]
            tiles = [each for each in tiles if each[0].shape[:2] == (50, 50)]
            for _ in range(2 if tiles else 0):
                yield _source(*self._mosaic(tiles, 4, 4.0), patient, finest_mpp=3.2)

    def _kather(self) -> Iterator[Source]:
        root = self._more / "HSLU-Computer-Vision-Lab-Student-Version/data"
        paths = [path for name in _KATHER for path in root.glob(f"Kather*/{name}/*.tif")]
        for slide, own in _grouped(paths, lambda path: re.search(r"HE-\d+", path.name)[0]):
            tiles = [
                (read_picture(path).pixels, self._label(tissue=_KATHER[path.parent.name]))
                for path in own
            ]
            for _ in range(len(tiles) // 16):
                yield _source(*self._mosaic(tiles, 4, 0.495), slide)

    def _atlas(self) -> Iterator[Source]:
        for slide, (organ, _) in atlas.SLIDES.items():
            if slide not in self._run.atlas_slides:
                for region in atlas.windows(self._more, slide, 36):
                    yield _whole(region, self._label(organ=organ), slide)

    def _monuseg(self) -> Iterator[Source]:
        for organ, patient, region in monuseg(self._data):
            if not is_spared(patient):
                yield _whole(region, self._label(organ=organ), patient)

    def _colon(self) -> Iterator[Source]:
        for path in sorted((self._more / "sfcn-opi").glob("CRC*/cls_and_det/*/*/*_original.bmp")):
            yield _whole(Picture(imread(path)).region(0.55), self._label(organ="intestine"), "")

    def _panda(self) -> Iterator[Source]:
        """The most cellular patches of each slide, as many benign ones are plain stroma."""
        root = self._more / "EfficientNet-Prostate-Cancer/projects/Prostate-Cancer/Prostate_Images"
        biopsies = {path.stem[:32] for path in (self._data / "prostate/panda").glob("*.tiff")}
        for slide, own in _grouped(root.glob("test/[012]/*.jpeg"), lambda path: path.name[:32]):
            patches = [(read_picture(path).region(0.97), path.parent.name) for path in own]
            patches.sort(key=lambda each: np.quantile(each[0].pixels[::4, ::4, 0], 0.25))
            for region, code in patches[:_PATCHES_PER_SLIDE] if slide not in biopsies else ():
                label = self._label(gleason=_PATTERNS[int(code)], organ="prostate")
                yield _whole(region, label, slide)

    def _mosaic(self, tiles: list, side: int, mpp: float) -> tuple[Region, np.ndarray]:
        """Small tiles of one slide side by side, with each label about as often."""
        labels = np.array([label for _, label in tiles])
        chances = 1 / np.bincount(labels)[labels]
        chosen = self._rng.choice(len(tiles), (side, side), p=chances / chances.sum())
        pixels = np.vstack([np.hstack([tiles[n][0] for n in row]) for row in chosen])
        return Picture(pixels).region(mpp), labels[chosen].repeat(32, 0).repeat(32, 1)

    def _label(self, **heads: str | tuple[str, ...]) -> int:
        label = {head: (each,) if isinstance(each, str) else each for head, each in heads.items()}
        if label not in self.labels:
            self.labels.append(label)
        return self.labels.index(label)


def monuseg(data: Path) -> Iterator[tuple[str, str, Region]]:
    """Each tile's organ, patient and pixels."""
    for path in sorted((data / "nuclei/monuseg/images").glob("*.jpg")):
        region = read_picture(path).region(0.5 if "-HE-" in path.name else 0.25)
        yield MONUSEG_ORGANS[path.name[5:7]], path.name[:12], region


def _grouped(paths: Iterable[Path], patient: Callable[[Path], str]) -> list[tuple[str, list[Path]]]:
    groups = defaultdict(list)
    for path in sorted(paths):
        groups[patient(path)].append(path)
    return [(name, own) for name, own in groups.items() if not is_spared(name)]


def _whole(region: Region, label: int, patient: str) -> Source:
    return _source(region, np.where(unchecked_tissue(region), label, UNLABELLED), patient)


def _source(region: Region, truth: np.ndarray, patient: str, finest_mpp: float = 0) -> Source:
    levels = [level for level in EVERY_SCALE.levels if level > 0.55 * finest_mpp]
    loaded = region.reduced_to(levels), truth.astype(np.int16)
    labels = frozenset(n for n in np.unique(truth).tolist() if (truth == n).mean() > 0.1)
    side_um = float(np.sqrt(np.prod(region.size_um)))
    return Source(lambda: loaded, labels - {UNLABELLED}, side_um, patient, finest_mpp)
