"""Reading the public prostate and breast data sets in the layouts that they are downloaded in."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_hact.batch.inputs import Input
from napari_hact.exchange.tables import NoHeaderError, read_table
from napari_hact.runtime.files import sha256
from napari_hact.training.cache import cached
from napari_hact.training.datasets.cases import Case, Dataset, SplitName, listed, split_named

_TASK = "grade-groups"
_PATTERNS = "Benign", "3", "4", "5"
_PANDA_CODES = {
    "karolinska": ((1, "Benign"), (2, "Cancer")),
    "radboud": ((1, "Benign"), *enumerate(_PATTERNS, start=2)),
}
_ZURICH_NAME = re.compile(r"(ZT\d+)_\d+_[A-Z]_\d+_\d+")
_ZURICH_SPLITS: dict[str, SplitName] = {"ZT76": "validation", "ZT80": "test"}
_VANCOUVER_NAME = re.compile(r"slide0*(\d+)_core\d+")
_VANCOUVER_CODES = (1, "Benign"), (6, "Benign"), (3, "3"), (4, "4"), (5, "5")
_VANCOUVER_SPLITS: tuple[dict[int, SplitName], ...] = (
    {2: "train", 5: "train", 6: "train", 7: "train", 3: "validation", 1: "test"},
    {1: "train", 3: "train", 6: "train", 7: "train", 2: "validation", 5: "test"},
    {1: "train", 2: "train", 3: "train", 5: "train", 7: "validation", 6: "test"},
)
# Where annotators' outlines cross, a vote leaves slivers of other patterns.
_SMALLEST_PATTERN = 0.01
_BRACS_NAME = re.compile(r"(BRACS_\d+)_(N|PB|UDH|ADH|FEA|DCIS|IC)_\d+\.png")
_BACH_NAME = re.compile(r"(n|b|is|iv)(\d{3})\.tif")
# The patient-disjoint split of kaiko-ai's eva benchmark trains on these numbers.
_BACH_TRAINING = {
    "Normal": {*range(1, 46), *range(69, 101)},
    "Benign": {*range(1, 42), 60, *range(91, 101)},
    "InSitu": {*range(1, 40), *range(70, 101)},
    "Invasive": {*range(1, 41), 59, 60, *range(74, 101)},
}
_BACH_BLOCK = 5


def read_panda(folder: Path, images: Sequence[Input]) -> Dataset | None:
    columns = {"id": ["image_id"], "centre": ["data_provider"], "grade": ["isup_grade"]}
    try:
        table = folder / "train.csv"
        rows = read_table(table, columns, required=columns) if table.is_file() else []
    except NoHeaderError:
        return None
    files, cases, absent = {image.path.stem: image for image in images}, [], []
    for name, centre, grade in ([row.cells[column] for column in columns] for row in rows):
        if name not in files:
            absent.append(name)
            continue
        mask = files.get(f"{name}_mask")
        case = Case(files[name].name, files[name].path, grade, slide=name, is_biopsy=True)
        split: SplitName = "test" if centre == "radboud" else "train"
        codes = _PANDA_CODES.get(centre, ())
        cases.append(replace(case, split=split, masks=(mask.path,) if mask else (), codes=codes))
    notes = [f"These slides of train.csv are not there: {listed(absent, 3)}."] if absent else []
    credit = "PANDA (Bulten et al., 2022), CC BY-NC-SA 4.0"
    return Dataset(cases, _TASK, credit, notes) if rows else None


def read_zurich(folder: Path, images: Sequence[Input]) -> Dataset | None:
    # In this order, the first pathologist's masks of the test array replace the second's.
    masks = {
        re.sub(r"^mask\d?_", "", image.path.stem): image.path
        for image in sorted(images, key=lambda image: image.name, reverse=True)
        if image.path.name.startswith("mask")
    }
    scores, cases = _zurich_scores(folder), []
    for image in images:
        core = image.path.stem
        if match := _ZURICH_NAME.fullmatch(core):
            cases.append(
                Case(
                    image.name,
                    image.path,
                    scores.get(core, ""),
                    split=_ZURICH_SPLITS.get(match[1], "train"),
                    pixel_size=(0.23, 0.23),
                    masks=(masks[core],) if core in masks else (),
                    codes=tuple(enumerate(_PATTERNS)),
                )
            )
    return _scored(cases, "the Zurich TMAs (Arvaniti et al., 2018), CC0")


def read_vancouver(images: Sequence[Input], published_split: int) -> Dataset | None:
    masks: dict[str, list[Path]] = {}
    for image in images:
        if "_classimg" in image.path.stem:
            masks.setdefault(image.path.stem.split("_classimg")[0], []).append(image.path)
    splits = _VANCOUVER_SPLITS[published_split - 1]
    cases = [
        Case(
            image.name,
            image.path,
            "",
            split=splits.get(int(match[1]), "train"),
            pixel_size=(0.25, 0.25),
            masks=tuple(masks.get(image.path.stem, ())),
            codes=_VANCOUVER_CODES,
        )
        for image in images
        if (match := _VANCOUVER_NAME.fullmatch(image.path.stem))
    ]
    return _scored(cases, "the Vancouver TMAs (Gleason 2019; Nir et al., 2018)")


def _zurich_scores(folder: Path) -> dict[str, str]:
    columns = {
        "core": ["TMA_spot"],
        "first": ["class_primary", "patho1_class_primary"],
        "second": ["class_secondary", "patho1_class_secondary"],
    }
    patterns = {str(code): name for code, name in enumerate(_PATTERNS)}
    return {
        row.cells["core"]: _score([patterns.get(row.cells[c], "") for c in ("first", "second")])
        for table in sorted(folder.rglob("ZT*_gleason_scores.csv"))
        for row in read_table(table, columns, required=columns)
    }


def _scored(cases: Sequence[Case], credit: str) -> Dataset | None:
    """Score from its masks each core that has no score yet, and drop those that get none."""
    cases = [replace(case, label=case.label or _mask_score(case)) for case in cases]
    dropped = [case.name for case in cases if not case.label]
    notes = [f"These cores have no score and are left out: {listed(dropped)}."] if dropped else []
    scored = [case for case in cases if case.label]
    return Dataset(scored, _TASK, credit, notes) if scored else None


def _mask_score(case: Case) -> str:
    def by_area() -> str:
        votes = case.read_masks(_PATTERNS)
        areas = np.bincount(votes[votes >= 0], minlength=len(_PATTERNS))
        order = np.argsort(-areas, kind="stable")
        return _score([_PATTERNS[n] for n in order if areas[n] > _SMALLEST_PATTERN * areas.sum()])

    return (
        cached(("score", [sha256(p) for p in case.masks], case.codes), by_area)
        if case.masks
        else ""
    )


def _score(patterns: Sequence[str]) -> str:
    """The Gleason score of patterns in order of their area. Empty if there are none."""
    cancer = [name for name in patterns if name in _PATTERNS[1:]][:2]
    return f"{cancer[0]}+{cancer[-1]}" if cancer else "Benign" if "Benign" in patterns else ""


def read_bracs(images: Sequence[Input]) -> Dataset | None:
    latest = [image for image in images if "latest_version" in image.name]
    # The folders' numbers differ between releases, so only their names count.
    found = [
        (image, match)
        for image in latest or images
        if (match := _BRACS_NAME.fullmatch(image.path.name))
    ]
    if not found or any(im.path.parent.name.split("_")[-1] != match[2] for im, match in found):
        return None
    patients = _bracs_patients(found[0][0].path)
    cases = [
        Case(
            image.name,
            image.path,
            match[2],
            patients.get(match[1], ""),
            match[1],
            split_named(image.path.parents[1].name),
            (0.25, 0.25),
        )
        for image, match in found
    ]
    notes = [] if patients else ["Without BRACS.xlsx, cases are grouped by slide, not by patient."]
    return Dataset(cases, "bracs-7", "BRACS (Brancati et al., 2022), CC BY-NC 4.0", notes)


def read_bach(images: Sequence[Input]) -> Dataset | None:
    cases = []
    for image in images:
        label, match = image.path.parent.name, _BACH_NAME.fullmatch(image.path.name)
        if match and label in _BACH_TRAINING and image.path.parents[1].name == "Photos":
            number = int(match[2])
            split: SplitName = "train" if number in _BACH_TRAINING[label] else "test"
            # Most patients are unknown, but neighbouring files often share one.
            block = f"{split} {label} {(number - 1) // _BACH_BLOCK}"
            case = Case(image.name, image.path, label, split=split, cluster=block)
            cases.append(replace(case, pixel_size=(0.42, 0.42)))
    return Dataset(cases, "bach", "BACH (Aresta et al., 2019), CC BY-NC-ND 4.0") if cases else None


def _bracs_patients(image: Path) -> dict[str, str]:
    for place in image.parents[:5]:
        if (place / "BRACS.xlsx").is_file():
            columns = {"slide": ["WSI Filename"], "patient": ["Patient Id"]}
            rows = read_table(place / "BRACS.xlsx", columns, required=columns)
            return {row.cells["slide"]: row.cells["patient"] for row in rows}
    return {}
