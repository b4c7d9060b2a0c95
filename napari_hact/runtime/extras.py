"""Libraries that come with an extra, and so are imported only when they are used."""

from importlib import import_module
from types import ModuleType

from napari_hact.runtime.errors import HactError


def from_extra(module: str, extra: str, limits: str = "") -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise HactError(
            f'This needs an extra: pip install "napari-hact[{extra}]"{limits}.'
        ) from error
