"""Opening a dataset in whichever layout it has, and checking it before any work starts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_hact.batch.inputs import Input, find_inputs
from napari_hact.exchange.tables import TABLE_SUFFIXES, NoHeaderError
from napari_hact.images.limits import check_mpp
from napari_hact.images.reading import read_pixel_size
from napari_hact.runtime.errors import InputError, MissingPixelSizeError
from napari_hact.training.datasets.cases import Case, Dataset, listed, split_named
from napari_hact.training.datasets.public_sets import (
    read_bach,
    read_bracs,
    read_panda,
    read_vancouver,
    read_zurich,
)
from napari_hact.training.datasets.table import read_cases_table
from napari_hact.training.datasets.tasks import spelling
from napari_hact.training.datasets.training_set import MANIFEST, TrainingSet
from napari_hact.training.options import DataOptions

_FEWEST_PATIENT_FOLDERS = 4


def open_dataset(path: Path, options: DataOptions) -> Dataset:
    dataset = read_dataset(path, options.published_split)
    cases = _once_each(dataset.cases)
    if not cases:
        raise InputError(f"{path} holds no labelled image.")
    if options.mpp is not None:
        check_mpp(options.mpp)
        cases = [replace(case, pixel_size=(options.mpp, options.mpp)) for case in cases]
    if unsized := [case.name for case in cases if _lacks_pixel_size(case)]:
        raise MissingPixelSizeError(
            f"These images do not give their pixel size: {listed(unsized, 3)}. Give it in "
            "micrometres (--mpp, or an mpp column): about 0.25 for a 40x scan and 0.5 for 20x."
        )
    return replace(dataset, cases=cases)


def read_dataset(path: Path, published_split: int = 1) -> Dataset:
    path = Path(os.path.abspath(path))
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        return read_cases_table(path)
    if (path / MANIFEST).exists():
        return TrainingSet(path).dataset()
    if table := _only_table(path):
        return table
    notes: list[str] = []
    images = find_inputs([path], note=notes.append)
    return (
        read_bracs(images)
        or read_bach(images)
        or read_panda(path, images)
        or read_zurich(path, images)
        or read_vancouver(images, published_split)
        or _read_class_folders(path, images, notes)
    )


def _only_table(folder: Path) -> Dataset | None:
    """A table beside the images may know their patients, which folders do not."""
    tables = {}
    for path in sorted(folder.glob("[!.~]*")):
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
            try:
                tables[path.name] = read_cases_table(path)
            except NoHeaderError:
                continue
    if len(tables) > 1:
        raise InputError(f"{folder} has the tables {listed(list(tables))}. Give one of them.")
    for name, table in tables.items():
        table.notes.append(f"The cases are those in {name}.")
    return next(iter(tables.values()), None)


def _once_each(cases: Sequence[Case]) -> list[Case]:
    first: dict[Path, Case] = {}
    clashing = [
        case.name
        for case in cases
        if spelling(first.setdefault(case.path, case).label) != spelling(case.label)
    ]
    if clashing:
        raise InputError(f"These images are listed with two labels: {listed(clashing)}.")
    # An image that is listed in two splits is kept twice, so that splitting can leave one out.
    return list({(case.path, case.split, case.patient): case for case in cases}.values())


def _lacks_pixel_size(case: Case) -> bool:
    try:
        return case.pixel_size is None and read_pixel_size(case.path) is None
    except InputError:  # It is named as unreadable when its turn comes.
        return False


def _read_class_folders(folder: Path, images: Sequence[Input], notes: list[str]) -> Dataset:
    """A folder for each class, perhaps within folders named train, val and test."""
    cases, loose = [], []
    for image in images:
        parents = image.name.split("/")[:-1]
        split = next(filter(None, map(split_named, parents[:2])), None)
        parents = [name for name in parents if not split_named(name)]
        if parents:
            slide = "/".join(parents[1:])
            cases.append(Case(image.name, image.path, parents[0], slide=slide, split=split))
        else:
            loose.append(image.name)
    if not cases:
        raise InputError(
            f"{folder} has no class folders. Put each class's images in a folder of its own, or "
            "give a table with the columns image and label."
        )
    if loose:
        notes.append(f"These are in no class folder and are left out: {listed(loose)}.")
    if len({case.slide for case in cases}) < _FEWEST_PATIENT_FOLDERS:
        cases = [replace(case, slide="") for case in cases]
    else:
        notes.append("The images of each subfolder stay in one split.")
    return Dataset(cases, notes=notes)
