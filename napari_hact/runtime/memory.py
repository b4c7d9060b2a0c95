"""Keeping the networks' large, short-lived buffers from being paged in again and again."""

import ctypes
import platform
from itertools import count

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 2**20
_REGIONS_BETWEEN_TRIMS = 5

_regions = count(1)


def reuse_freed_memory() -> None:
    """glibc hands each one back to the system, which costs a third of a network's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 64 * _MEGABYTE)
        mallopt(_TOP_PAD, 128 * _MEGABYTE)
        mallopt(_TRIM_THRESHOLD, 256 * _MEGABYTE)


def release_gaps_now_and_then() -> None:
    """Regions of different sizes leave gaps in that memory, which add up over a day's work."""
    if next(_regions) % _REGIONS_BETWEEN_TRIMS == 0 and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
