"""A review as a zip archive of JSON and arrays, and each slide's working copy of one."""

import json
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.review.review import FORMAT_VERSION, Review
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import replacing, reviews_folder
from napari_hact.spec.settings import first_fault

REVIEW_SUFFIX = ".hact"
MAX_BYTES = 4_000_000_000
_MANIFEST = "review.json"
_MAX_MANIFEST_BYTES = 200_000_000
_COMPARED = 96, 96
_SAME_CORRELATION = 0.99


def write_review(review: Review, path: Path, comment: bytes = b"") -> None:
    contents: dict[str, bytes] = {}
    manifest = review.model_dump_json(context=contents)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.comment = comment
        archive.writestr(_MANIFEST, manifest, zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, content in contents.items():
            archive.writestr(name, content)


def read_review(path: Path) -> Review:
    try:
        with zipfile.ZipFile(path) as archive:
            if (
                sum(each.file_size for each in archive.infolist()) > MAX_BYTES
                or archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES
            ):
                raise InputError("It is over the size limit for a review.")
            fields = json.loads(archive.read(_MANIFEST))
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise InputError(f"It has format {version}. Update napari-hact to open it.")
            contents = {name: archive.read(name) for name in archive.namelist()}
        review = Review.model_validate(fields, context=contents)
        # What the dock draws at once is tried now. The results are checked as they are shown.
        _ = review.slide.pixels, [region.outline for region in review.regions]
        return review
    except InputError as error:
        raise InputError(f"{path.name} cannot be opened: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path.name} is a damaged review: {first_fault(error)}") from error
    except Exception as error:  # zipfile, zlib and json each have error types of their own.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path.name} cannot be read as a review: {cause}") from error


def is_slide_of(review: Review, picture: Picture) -> bool:
    """By its size and its look, which a renamed or converted copy keeps."""
    if picture.shape != review.slide.shape:
        return False
    then, now = (
        resize(each, _COMPARED).mean(axis=2).ravel()
        for each in (review.slide.pixels, picture.overview)
    )
    if min(then.std(), now.std()) < 1:
        return bool(np.abs(then - now).max() < 4)
    return bool(np.corrcoef(then, now)[0, 1] > _SAME_CORRELATION)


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

    def amend(self, fingerprint: str, change: Callable[[Review], Review]) -> None:
        """Change a kept review, in the thread that writes. One that is kept meanwhile wins."""
        waiting = self._unwritten.get(fingerprint)
        if (copy := self.find(fingerprint)) and (review := change(copy.review)) != copy.review:
            with self._changing:
                if self._unwritten.get(fingerprint) is waiting:
                    self._unwritten[fingerprint] = copy._replace(review=review, is_saved=False)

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
