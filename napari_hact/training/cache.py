"""Results kept on disk by content and settings, so that a training set need not fit in memory."""

import json
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from joblib import Memory

from napari_hact.runtime.files import cache_folder

MAX_BYTES = 20 * 10**9

Result = TypeVar("Result")


def cached(key: tuple[object, ...], make: Callable[[], Result]) -> Result:
    """`key` must name everything that the result depends on. Arrays are mapped, not read."""
    result: Result = _store(cache_folder())(json.dumps([_release(), *key], default=repr), make)
    return result


def trim_cache() -> None:
    """Drop what has gone unused for longest."""
    Memory(cache_folder(), verbose=0).reduce_size(bytes_limit=MAX_BYTES)


@cache
def _release() -> str:
    return version("napari-hact")


@cache
def _store(folder: Path) -> Any:
    return Memory(folder, mmap_mode="c", verbose=0).cache(_made, ignore=["make"])


def _made(key: str, make: Callable[[], Result]) -> Result:
    return make()
