"""Reading CSV, TSV and Excel tables as people save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from napari_hact.runtime.errors import InputError

WORKBOOK_SUFFIXES = ".xlsx", ".xlsm", ".xls"
TABLE_SUFFIXES = ".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES
MAX_BYTES = 50_000_000

_HEADER_WITHIN = 50
_INVISIBLE = re.compile("[\ufeff\u200b]")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By column. A column that the table lacks is empty."""


class NoHeaderError(InputError):
    """No row of the table names the columns that are needed."""


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str]
) -> list[Row]:
    """`columns` gives the headings that each column may have, the clearest first."""
    for grid in _grids(path):
        for start, cells in enumerate(grid[:_HEADER_WITHIN]):
            headings = [_heading(cell) for cell in cells]
            found = {
                column: named[0]
                for column, options in columns.items()
                if (named := [each for each in map(_heading, options) if each in headings])
            }
            if found.keys() >= set(required):
                for column, heading in found.items():
                    if headings.count(heading) > 1:
                        raise InputError(f"{path.name} has more than one '{column}' column.")
                places = {column: headings.index(heading) for column, heading in found.items()}
                return list(_rows(path, grid, start, places, columns))
    raise NoHeaderError(f"{path.name} needs a header row with the columns {', '.join(required)}.")


def _rows(
    path: Path, grid: list[list[str]], start: int, places: dict[str, int], columns: Collection[str]
) -> Iterator[Row]:
    header = grid[start]
    for line, cells in enumerate(grid[start + 1 :], start=start + 2):
        if any(cells[len(header) :]):
            raise InputError(
                f"Row {line} of {path.name} has more cells than the header. "
                "A value that holds the separator needs quotes."
            )
        chosen = {column: cells[place] for column, place in places.items() if place < len(cells)}
        if any(chosen.values()) and cells != header:
            yield Row(line, dict.fromkeys(columns, "") | chosen)


def _grids(path: Path) -> Iterator[list[list[str]]]:
    """Each way to read the file as cells: by its sheets, or by each separator."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes.")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            with CalamineWorkbook.from_path(path) as book:
                sheets = [_sheet(book, name) for name in book.sheet_names]
            yield from sheets
            return
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
        for separator in ",;\t|":
            lines = io.StringIO(text, newline=None)
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            yield [[_text(cell) for cell in row] for row in rows]
    except (OSError, CalamineError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path.name} cannot be read as a table: {cause}") from error


def _sheet(book: CalamineWorkbook, name: str) -> list[list[str]]:
    """A cell that is merged down several rows, as a patient's often is, stands in each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _text(cell: object) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer()
    return _INVISIBLE.sub("", f"{cell:.0f}" if is_whole else str(cell)).strip()


def _heading(text: str) -> str:
    """Without its case, punctuation, or a unit in brackets."""
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", text).casefold()
