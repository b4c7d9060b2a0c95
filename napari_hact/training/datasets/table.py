"""A table with a row for each image."""

import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path, PureWindowsPath

from napari_hact.exchange.tables import Row, read_table
from napari_hact.images.limits import check_mpp
from napari_hact.images.reading import IMAGE_SUFFIXES
from napari_hact.runtime.errors import InputError
from napari_hact.training.datasets.cases import Case, Dataset, listed, split_named

COLUMNS = {
    "image": ("image", "image path", "image file", "image name", "file", "file name", "file path",
              "path", "images"),
    "label": ("label", "class", "diagnosis", "labels", "gleason score"),
    "patient": ("patient", "patient id", "patient number", "subject", "subject id", "case id"),
    "slide": ("slide", "slide id"),
    "split": ("split", "set", "subset"),
    "fold": ("fold",),
    "mpp": ("mpp", "pixel size", "µm/px", "um/px", "microns per pixel"),
    "mask": ("mask", "mask path"),
}  # fmt: skip

# What spreadsheets and data frames write for an empty cell.
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
_MASK_CODES = tuple((value, str(value)) for value in range(1, 17))


def read_cases_table(path: Path) -> Dataset:
    rows = read_table(path, COLUMNS, required=("image", "label"))
    locate, cases, missing, unlabelled = _locator(path.parent), [], [], []
    for row in rows:
        cells = {column: "" if c.casefold() in _BLANKS else c for column, c in row.cells.items()}
        if not cells["label"]:
            unlabelled.append(str(row.line))
            continue
        files = {column: locate(cells[column]) for column in ("image", "mask") if cells[column]}
        missing += [f"{cells[c]} (row {row.line})" for c, file in files.items() if file is None]
        if not cells["image"]:
            raise InputError(f"Row {row.line} of {path.name} has a label but no image.")
        if image := files["image"]:
            cases.append(_case(path, Row(row.line, cells), image, files.get("mask")))
    if missing:
        raise InputError(f"{path.name} names files that are not there: {listed(missing, 20)}.")
    note = f"These rows of {path.name} have no label and are left out: {listed(unlabelled)}."
    return Dataset(cases, notes=[note] if unlabelled else [])


def _case(table: Path, row: Row, image: Path, mask: Path | None) -> Case:
    cells, where = row.cells, f"Row {row.line} of {table.name}"
    if cells["split"] and not split_named(cells["split"]):
        raise InputError(f"{where} has the split '{cells['split']}'. Use train, val or test.")
    try:
        number = cells["mpp"].replace(",", ".").rstrip(" µμum/px")
        mpp = float(number) if cells["mpp"] else None
        if mpp is not None:
            check_mpp(mpp)
    except ValueError as error:
        raise InputError(
            f"{where} has the mpp '{cells['mpp']}', which is not a pixel size in micrometres."
        ) from error
    return Case(
        (
            image.relative_to(table.parent) if image.is_relative_to(table.parent) else image
        ).as_posix(),
        image,
        cells["label"],
        cells["patient"],
        cells["slide"],
        split_named(cells["split"]),
        None if mpp is None else (mpp, mpp),
        masks=(mask,) if mask else (),
        codes=_MASK_CODES if mask else (),
        fold=cells["fold"],
    )


def _locator(folder: Path) -> Callable[[str], Path | None]:
    """Finds a file as the machine that the table was written on would."""

    @cache
    def entries(directory: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for entry in directory.iterdir() if directory.is_dir() else ():
            is_image = entry.suffix.lower() in IMAGE_SUFFIXES
            for name in (entry.name, entry.stem)[: 1 + is_image]:
                found.setdefault(_folded(name), []).append(entry)
        return found

    def follow(parts: tuple[str, ...]) -> Path | None:
        place = folder
        for part in parts:
            alike = [place / part] if (place / part).exists() else entries(place).get(_folded(part))
            if alike is None or len(alike) > 1:
                return None
            place = alike[0]
        return place if place.is_file() else None

    def locate(text: str) -> Path | None:
        written = PureWindowsPath(text.strip('"'))
        try:
            if (exact := folder / Path(text).expanduser()).is_file():
                return exact
            # An absolute path from another machine ends in the path from the table's folder.
            starts = range(1, len(written.parts)) if written.anchor else [0]
            return next(filter(None, (follow(written.parts[start:]) for start in starts)), None)
        except (OSError, ValueError, RuntimeError):  # Text that cannot be a path.
            return None

    return locate


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
