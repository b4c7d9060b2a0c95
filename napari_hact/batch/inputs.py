"""Listing the images of a batch, each under a name of its own."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from napari_hact.exchange.graph_layout import graph_names, graph_paths
from napari_hact.images.reading import IMAGE_SUFFIXES
from napari_hact.images.slides import dicom_series
from napari_hact.runtime.errors import InputError

LABEL_SUFFIXES = ".nuclei.tif", ".regions.tif"


class Input(NamedTuple):
    path: Path
    name: str
    """The file's name, relative to the folder that it was found in."""
    graph: tuple[Path, str] | None = None
    """The folder and the name, if it is one of hact-net's graphs and not an image."""


def find_inputs(paths: Sequence[Path], *, with_graphs: bool = False) -> list[Input]:
    names: dict[Path, str] = {}
    graphs: dict[Path, tuple[Path, str]] = {}
    for given in (Path(os.path.abspath(path)) for path in paths):
        if given.is_dir():
            own = _graphs_in(given) if with_graphs else {}
            graphs |= own
            for file in [*_images_in(given), *own]:
                names.setdefault(file, file.relative_to(given).as_posix())
        else:
            names.setdefault(given, given.name)
    if not names:
        raise InputError(f"No image or slide is in {', '.join(map(str, paths))}.")
    # Files that share a name take on the folders above them until they differ.
    while clashing := [
        file for file in _clashes(names) if len(file.parts) > _depth(names[file]) + 1
    ]:
        for file in clashing:
            names[file] = "/".join(file.parts[-_depth(names[file]) - 1 :])
    return [Input(path, name, graphs.get(path)) for path, name in names.items()]


def output_stems(inputs: Sequence[Input]) -> list[str]:
    """Drop each name's ending, unless outputs would then overwrite each other on some disk."""
    stems = [str(PurePosixPath(item.name).with_suffix("")) for item in inputs]
    uses = Counter(stem.casefold() for stem in stems)
    taken: set[str] = set()
    for index, item in enumerate(inputs):
        stem = stems[index] if uses[stems[index].casefold()] == 1 else item.name
        while stem.casefold() in taken:
            stem += "_"
        taken.add(stem.casefold())
        stems[index] = stem
    return stems


def _graphs_in(folder: Path) -> dict[Path, tuple[Path, str]]:
    """Each goes by the first of its files."""
    return {
        next(filter(os.path.lexists, graph_paths(folder, name))): (folder, name)
        for name in graph_names(folder)
    }


def _images_in(folder: Path) -> list[Path]:
    slides: dict[object, Path] = {}
    for file in sorted(_walked(folder)):
        series = file.suffix.lower() == ".dcm" and file.is_file() and dicom_series(file)
        slides.setdefault(series or file, file)
    return list(slides.values())


def _walked(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Linked folders are followed. One that cannot be listed is kept, so that it gets a row."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError:
        yield folder
        return
    above |= {folder.resolve()}
    for entry in entries:
        name = entry.name.lower()
        if os.path.isdir(entry):
            yield from () if entry.resolve() in above else _walked(entry, above)
        elif name.endswith(IMAGE_SUFFIXES) and not name.endswith(LABEL_SUFFIXES):
            yield entry


def _clashes(names: dict[Path, str]) -> list[Path]:
    uses = Counter(names.values())
    return [file for file, name in names.items() if uses[name] > 1]


def _depth(name: str) -> int:
    return name.count("/") + 1
