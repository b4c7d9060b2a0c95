"""Errors whose message is written for the user."""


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
    return str(error) if isinstance(error, HactError) else f"{type(error).__name__}: {error}"
