"""Results kept on disk by content and settings, so that a training set need not fit in memory."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from joblib import Memory

from napari_hact.runtime.errors import HactError
from napari_hact.runtime.files import HOME_VARIABLE, cache_folder
from napari_hact.runtime.provenance import code_digest
from napari_hact.runtime.workers import Workers

MAX_BYTES = 20 * 10**9


@dataclass(frozen=True)
class CacheEntry[Result]:
    """Calling it gives a result, from the cache if it is there."""

    key: tuple[object, ...]
    make: Callable[[], Result] = field(repr=False)

    def __call__(self) -> Result:
        return cached(self.key, self.make)


def compute_all[Result](
    entries: Sequence[CacheEntry[Result]], workers: Workers
) -> Iterator[tuple[int, Callable[[], Result]]]:
    """Like `Workers.run`, for what is not in this computer's cache yet."""
    store, missing = _store(cache_folder()), []
    for index, entry in enumerate(entries):
        if store.check_call_in_cache(_text(entry.key), None):
            yield index, entry
        else:
            missing.append(index)
    for number, result in workers.run([entries[index].make for index in missing]):
        yield missing[number], CacheEntry(entries[missing[number]].key, result)


def cached[Result](key: tuple[object, ...], make: Callable[[], Result]) -> Result:
    """`key` must name all that the result depends on but the code. Arrays are mapped, not read."""
    faults: list[Exception] = []

    def watched() -> Result:
        try:
            return make()
        except Exception as error:
            faults.append(error)
            raise

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unable to cache")
            result: Result = _store(cache_folder())(_text(key), watched)
    except (KeyError, OSError) as error:
        if faults:
            raise
        # joblib only warns when it cannot write, and then misses its own file.
        raise HactError(
            f"The cache in {cache_folder()} could not be written, so its disk may be full. Make "
            f"room or set {HOME_VARIABLE} to another disk, and try again. Nothing is lost."
        ) from error
    return result


def trim_cache() -> None:
    """Drop what has gone unused for longest."""
    Memory(cache_folder(), verbose=0).reduce_size(bytes_limit=MAX_BYTES)


def _text(key: tuple[object, ...]) -> str:
    return json.dumps([code_digest(), *key], default=repr)


@cache
def _store(folder: Path) -> Any:
    return Memory(folder, mmap_mode="c", verbose=0).cache(_computed, ignore=["make"])


def _computed[Result](key: str, make: Callable[[], Result]) -> Result:
    return make()
