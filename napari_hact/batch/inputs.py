"""Listing the images of a batch, each under a name of its own."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from napari_hact.exchange.graph_layout import graph_names, graph_paths
from napari_hact.images.reading import is_image, read_scene_titles
from napari_hact.images.slides import dicom_series
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import DRAFT_SUFFIX

SEGMENT_SUFFIXES = ".nuclei.tif", ".regions.tif", ".nuclei.csv"


class Input(NamedTuple):
    path: Path
    name: str
    """The file's name, relative to the folder that it was found in."""
    graph: tuple[Path, str] | None = None
    """The folder and the name, if it is one of hact-net's graphs and not an image."""
    scene: int | None = None
    scene_title: str = ""
    """Empty unless the file holds several."""

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.name, self.scene_title]))


def find_inputs(
    paths: Sequence[Path], *, with_graphs: bool = False, note: Callable[[str], None] | None = None
) -> list[Input]:
    """`note` hears what the folders hold besides images."""
    skipped: set[Path] = set()
    names: dict[Path, str] = {}
    graphs: dict[Path, tuple[Path, str]] = {}
    for given in (Path(os.path.abspath(path)) for path in paths):
        if given.is_dir():
            own = _graphs_in(given) if with_graphs else {}
            graphs |= own
            images, others = _sorted_out(given)
            skipped |= others - {path for graph in own.values() for path in graph_paths(*graph)}
            for file in [*images, *own]:
                names.setdefault(file, file.relative_to(given).as_posix())
        else:
            names.setdefault(given, given.name)
    remark = _remark_on(skipped - names.keys())
    if not names:
        raise InputError(f"No image or slide is in {', '.join(map(str, paths))}. {remark}".strip())
    if remark and note:
        note(remark)
    # Files that share a name take on the folders above them until they differ.
    while clashing := [
        file for file in _clashes(names) if len(file.parts) > _depth(names[file]) + 1
    ]:
        for file in clashing:
            names[file] = "/".join(file.parts[-_depth(names[file]) - 1 :])
    return [Input(path, name, graphs.get(path)) for path, name in names.items()]


def each_scene(inputs: Sequence[Input], chosen: int | None = None) -> list[Input]:
    """An input for each scene of a file that holds several, or just for the chosen one."""
    scenes = []
    for item in inputs:
        titles: list[str] = []
        with suppress(InputError):  # It gets its row when it is read.
            titles = [] if item.graph else read_scene_titles(item.path)
        several = dict(enumerate(titles, start=1)) if titles[1:] else {}
        numbers = list(several) if several and chosen is None else [chosen]
        scenes += [item._replace(scene=n, scene_title=several.get(n or 0, "")) for n in numbers]
    return scenes


def output_stems(inputs: Sequence[Input]) -> list[str]:
    """Drop each name's ending, unless outputs would then overwrite each other on some disk."""
    scenes = [f".scene{item.scene}" if item.scene_title else "" for item in inputs]
    stems = [
        f"{PurePosixPath(item.name).with_suffix('')}{scene}"
        for item, scene in zip(inputs, scenes, strict=True)
    ]
    uses = Counter(stem.casefold() for stem in stems)
    taken: set[str] = set()
    for index, item in enumerate(inputs):
        stem = stems[index] if uses[stems[index].casefold()] == 1 else item.name + scenes[index]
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


def _sorted_out(folder: Path) -> tuple[list[Path], set[Path]]:
    """The images, with one file for each DICOM slide, and the other files."""
    slides: dict[object, Path] = {}
    others = set()
    for file in sorted(_walked(folder)):
        if os.path.isdir(file) or is_image(file):
            slides.setdefault(dicom_series(file) or file, file)
        else:
            others.add(file)
    return list(slides.values()), others


def _remark_on(skipped: set[Path]) -> str:
    endings = Counter(file.suffix.lower() or "without an ending" for file in sorted(skipped))
    counts = ", ".join(f"{count:,} {ending}" for ending, count in endings.most_common(10))
    files = "1 file that is" if len(skipped) == 1 else f"{len(skipped):,} files that are"
    return counts and f"Skipped {files} not PNG, JPEG, TIFF or a slide: {counts}."


def _walked(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Linked folders are followed. One that cannot be listed is kept, so that it gets a row."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError:
        yield folder
        return
    above |= {folder.resolve()}
    names = {entry.name.lower() for entry in entries}
    for entry in entries:
        name = entry.name.lower()
        if os.path.isdir(entry):
            # A MIRAX slide's folder holds its tiles, in files that start like JPEGs.
            is_tiles = f"{name}.mrxs" in names
            yield from () if is_tiles or entry.resolve() in above else _walked(entry, above)
        elif not name.endswith((*SEGMENT_SUFFIXES, DRAFT_SUFFIX)):
            yield entry


def _clashes(names: dict[Path, str]) -> list[Path]:
    uses = Counter(names.values())
    return [file for file, name in names.items() if uses[name] > 1]


def _depth(name: str) -> int:
    return name.count("/") + 1
