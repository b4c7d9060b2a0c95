"""Errors whose message is written for the user."""

import errno
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType


class HactError(Exception):
    """Something that the user can act on."""


class InputError(HactError, ValueError):
    """An image, outline or setting that cannot be used."""


class MissingPixelSizeError(InputError):
    """Neither the file nor the user gave a pixel size."""


class TooLargeError(InputError):
    """A region that can be scanned, but not classified as one."""


class ModelError(HactError):
    """A model folder that cannot be used."""


class RefusedError(HactError):
    """A readable image that is not enough H&E tissue to analyse."""


class CancelledError(HactError):
    """Raised by a progress callback to stop the work that called it."""


def describe(error: Exception) -> str:
    """Our own errors explain themselves; others need their type to make sense."""
    if isinstance(error, HactError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs, or outline a smaller region."
    if not (isinstance(error, OSError) and error.strerror):
        return f"{type(error).__name__}: {error}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"The disk is full, so {error.filename2 or error.filename or 'a file'} could not be "
            "written. What was saved earlier is whole. Make room, and try again."
        )
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."


@contextmanager
def explaining(in_our_words: Callable[[Exception], HactError]) -> Iterator[None]:
    """Around decoders and clients, which each have error types of their own."""
    try:
        yield
    except HactError:
        raise
    except Exception as error:
        raise in_our_words(error) from error


def naming_errors(path: Path) -> AbstractContextManager[None]:
    """Whatever goes wrong while a file is read is the file's fault."""
    return explaining(
        lambda error: InputError(
            f"{path.name} cannot be read: {getattr(error, 'strerror', None) or error}"
        )
    )


def from_extra(module: str, extra: str) -> ModuleType:
    """Import a library that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HactError(f'This needs an extra: pip install "napari-hact[{extra}]".') from error
