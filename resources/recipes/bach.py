"""BACH's labelled regions, and the pipeline's stages for each."""

import csv
from dataclasses import dataclass
from pathlib import Path

from napari_hact.analysis.stages import Stages
from napari_hact.images.reading import read_picture

CLASSES = {
    "Normal": "Normal",
    "Benign": "Benign",
    "InSitu": "In situ carcinoma",
    "Invasive": "Invasive carcinoma",
}


@dataclass(frozen=True)
class Case:
    path: Path
    label: int
    fold: int
    mpp: float

    def stages(self) -> Stages:
        return Stages(read_picture(self.path).region(self.mpp))


def read_cases(data: Path) -> list[Case]:
    folder, names = data / "bach", list(CLASSES)
    with (folder / "labels.csv").open(newline="") as table:
        return [
            Case(
                folder / row["image"],
                names.index(row["label"]),
                int(row["fold"]),
                float(row["mpp"]),
            )
            for row in csv.DictReader(table)
        ]
