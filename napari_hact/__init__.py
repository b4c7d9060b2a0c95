"""Graph-based classification of H&E regions. For research use only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_hact.analysis.api import classify, segment
    from napari_hact.analysis.result import Analysis
    from napari_hact.models.model import load_model
    from napari_hact.runtime.errors import HactError

__all__ = ["Analysis", "HactError", "classify", "load_model", "segment"]

# Imported on first use, because napari and `--help` import this package and torch takes seconds.
_HOMES = {
    "Analysis": "analysis.result",
    "HactError": "runtime.errors",
    "classify": "analysis.api",
    "load_model": "models.model",
    "segment": "analysis.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
