"""Each slide's review as it last stood, kept in the user's folder after every change."""

import json
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from napari_hact.exchange.saved_review import REVIEW_SUFFIX, read_review, write_review
from napari_hact.review.review import Review
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import reviews_folder


class WorkingCopy(NamedTuple):
    review: Review
    slide_path: str | None = None
    saved_as: str | None = None
    is_saved: bool = False
    """Whether the file `saved_as` holds all of it."""


class WorkingCopies:
    """By the slide's fingerprint. One thread may `keep` while another calls `write`."""

    def __init__(self) -> None:
        self._folder = reviews_folder()
        self._unwritten: dict[str, WorkingCopy] = {}
        self._stamps: dict[Path, int] = {}
        self._changing, self._writing = Lock(), Lock()

    def keep(self, fingerprint: str, copy: WorkingCopy) -> None:
        with self._changing:
            self._unwritten[fingerprint] = copy

    def write(self) -> None:
        """What cannot be written stays in memory, and is tried again the next time."""
        with self._writing:
            for fingerprint, copy in self._unwritten.copy().items():
                self._write(self._path(fingerprint), copy)
                with self._changing:
                    if self._unwritten[fingerprint] is copy:
                        del self._unwritten[fingerprint]

    def find(self, fingerprint: str) -> WorkingCopy | None:
        path = self._path(fingerprint)
        if (copy := self._unwritten.get(fingerprint)) or not path.exists():
            return copy
        try:
            self._stamps[path] = path.stat().st_mtime_ns
            return WorkingCopy(read_review(path), *_details(path))
        except InputError as error:
            where = f"Earlier work could not be restored, and is in {_set_aside(path)}."
            raise InputError(f"{where} {error}") from error

    def slide_paths(self, name: str) -> list[Path]:
        """Where slides of this name were when they were last worked on."""
        known = (_details(path)[:1] for path in self._folder.glob(f"*{REVIEW_SUFFIX}"))
        return [Path(path) for each in known for path in each if path and Path(path).name == name]

    def _write(self, path: Path, copy: WorkingCopy) -> None:
        # Another window has worked on the same slide.
        if path.exists() and path.stat().st_mtime_ns != self._stamps.get(path):
            _set_aside(path)
        if copy.review.is_empty:
            path.unlink(missing_ok=True)
        else:
            # Paths go in the archive's comment, which a saved review does not have.
            write_review(copy.review, path, json.dumps(copy[1:]).encode())
            self._stamps[path] = path.stat().st_mtime_ns

    def _path(self, fingerprint: str) -> Path:
        return self._folder / f"{fingerprint}{REVIEW_SUFFIX}"


def _set_aside(path: Path) -> Path:
    return path.rename(path.with_stem(f"{path.stem}-{time.time_ns()}"))


def _details(path: Path) -> list[Any]:
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return json.loads(archive.comment)
    return []
