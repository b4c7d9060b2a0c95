"""Writing tables and label images."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from napari_hact.entities.segmentation import TYPE_COLUMNS, Segmentation
from napari_hact.images.grids import Labels
from napari_hact.runtime.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with table_writer(path, columns) as write:
        for row in rows:
            write(row)


@contextmanager
def table_writer(
    path: Path, columns: Sequence[str]
) -> Iterator[Callable[[Mapping[str, object]], None]]:
    """Write rows as they come. Text that a spreadsheet would run gets a leading apostrophe."""
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.DictWriter(file, columns)
        writer.writeheader()

        def write(row: Mapping[str, object]) -> None:
            writer.writerow({column: _inert(value) for column, value in row.items()})
            file.flush()

        yield write


def write_labels(path: Path, labels: Labels) -> None:
    with replacing(path) as draft:
        tifffile.imwrite(draft, labels, photometric="minisblack", compression="zlib", metadata=None)


def write_points(path: Path, labels: Labels, nuclei: Segmentation) -> None:
    """A row for each of the `nuclei` that their resampled `labels` still show."""
    types = {name: values.tolist() for name, values in nuclei.type_columns.items()}
    rows = (
        {"label": label, "x": x, "y": y, "nucleus": label}
        | {name: values[label - 1] for name, values in types.items()}
        for label, y, x in _middle_pixels(labels)
    )
    write_table(path, ["label", "x", "y", *TYPE_COLUMNS, "nucleus"], rows)


def _middle_pixels(labels: Labels) -> Iterator[tuple[int, int, int]]:
    """Each label, and its own row and column nearest its centroid, which a crescent lacks."""
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box:
            pixels = np.argwhere(labels[box] == label)
            row, column = pixels[np.hypot(*(pixels - pixels.mean(axis=0)).T).argmin()].tolist()
            yield label, box[0].start + row, box[1].start + column


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
