"""Where the hact-net repository keeps a graph's three files. Listing them needs no torch."""

from os import PathLike
from pathlib import Path, PurePosixPath

from napari_hact.runtime.errors import InputError

type Location = str | PathLike[str]

PLACES = ("cell_graphs", ".bin"), ("tissue_graphs", ".bin"), ("assignment_matrices", ".h5")


def graph_names(folder: Location) -> list[str]:
    return sorted(
        {
            path.relative_to(Path(folder, place)).with_suffix("").as_posix()
            for place, suffix in PLACES
            for path in Path(folder, place).rglob(f"[!.]*{suffix}")
        }
    )


def graph_paths(folder: Location, name: str) -> list[Path]:
    if PurePosixPath(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"The name {name} leads out of the folder.")
    return [Path(folder, place, name + suffix) for place, suffix in PLACES]
