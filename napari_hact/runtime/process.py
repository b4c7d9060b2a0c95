"""Tuning the memory of a process that we started. Someone else's napari or script is left alone."""

import atexit
import ctypes
import gc
import os
import platform
from itertools import count

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 2**20
_REGIONS_BETWEEN_TRIMS = 5

_regions = count(1)
_tuned_allocator: ctypes.CDLL | None = None


def tune_own_process() -> None:
    """Call this at the start of a command or a worker, before any network has run."""
    global _tuned_allocator
    # Both of oneDNN's caches keep plans for 1,024 shapes, and nearly every region has new ones.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
    # A last search for garbage among all of torch's objects would take a quarter of a second.
    atexit.register(gc.freeze)
    # glibc hands each large buffer back to the system, and paging it in again is slow.
    if platform.libc_ver()[0] == "glibc":
        _tuned_allocator = ctypes.CDLL(None)
        _tuned_allocator.mallopt(_MMAP_THRESHOLD, 64 * _MEGABYTE)
        _tuned_allocator.mallopt(_TOP_PAD, 128 * _MEGABYTE)
        _tuned_allocator.mallopt(_TRIM_THRESHOLD, 256 * _MEGABYTE)


def release_gaps_now_and_then() -> None:
    """Regions of different sizes leave gaps in that memory, which add up over a day's work."""
    if next(_regions) % _REGIONS_BETWEEN_TRIMS == 0:
        release_gaps()


def release_gaps() -> None:
    if _tuned_allocator:
        _tuned_allocator.malloc_trim(0)
