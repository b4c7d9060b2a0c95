"""Where users' things are kept, and writing them so that a failure leaves earlier ones whole."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from napari_hact.runtime.errors import InputError

HOME_VARIABLE = "NAPARI_HACT_HOME"
DRAFT_SUFFIX = ".partial"
_NOT_IN_NAMES = '<>:"/\\|?*'


def models_folder() -> Path:
    return _home() / "models"


def training_sets_folder() -> Path:
    return _home() / "training-sets"


def reviews_folder() -> Path:
    return _home() / "reviews"


def cache_folder() -> Path:
    chosen = os.environ.get(HOME_VARIABLE)
    return Path(chosen) / "cache" if chosen else platformdirs.user_cache_path("napari-hact", False)


def named_folder(parent: Path, name: str) -> Path:
    """The folder for a name that a user typed."""
    name = name.strip()
    if not 0 < len(name) <= 60 or "." in (name[0], name[-1]) or set(name) & set(_NOT_IN_NAMES):
        raise InputError(
            f"A name has 1 to 60 characters, none of {_NOT_IN_NAMES} and no dot at either end."
        )
    return parent / name


def stamp(path: Path) -> tuple[object, ...]:
    """It changes when the file does."""
    stat = path.stat()
    return str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft's path, and move the draft to `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}{DRAFT_SUFFIX}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
    except OSError as error:
        draft.unlink(missing_ok=True)
        if error.filename in (None, str(draft)):
            error.filename, error.filename2 = str(path), None
        raise
    try:
        draft.replace(path)
    except OSError as error:
        advice = f"Close any program that has it open, and try again. The new one is {draft.name}"
        raise OSError(error.errno, f"{error.strerror or error}. {advice}", str(path)) from error


@contextmanager
def claimed(folder: Path, lock: Path | None = None) -> Iterator[None]:
    """Turn away any other run into the folder. The claim ends with the process, however it dies."""
    lock = lock or folder / ".napari-hact.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock, blocking=False).acquire()
    except Timeout as error:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release.
                lock.unlink()


def _home() -> Path:
    chosen = os.environ.get(HOME_VARIABLE)
    return Path(chosen or platformdirs.user_data_path("napari-hact", False)).resolve()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
