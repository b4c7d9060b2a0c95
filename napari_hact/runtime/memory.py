"""Keeping the networks' large, short-lived buffers from being paged in again and again."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 2**20


def reuse_freed_memory() -> None:
    """glibc hands each one back to the system, which costs a third of a network's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 64 * _MEGABYTE)
        mallopt(_TOP_PAD, 128 * _MEGABYTE)
        mallopt(_TRIM_THRESHOLD, 256 * _MEGABYTE)
