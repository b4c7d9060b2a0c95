"""Graph-based classification of H&E regions. For research use only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_hact.analysis.api import classify, segment
    from napari_hact.analysis.result import Analysis
    from napari_hact.batch.scanning import scan
    from napari_hact.exchange.dgl_graphs import from_dgl, to_dgl
    from napari_hact.exchange.graph_files import read_graph_files, write_graph_files
    from napari_hact.models.model import load_model
    from napari_hact.runtime.errors import HactError
    from napari_hact.training.api import compare, evaluate, import_model, train

__all__ = [
    "Analysis",
    "HactError",
    "classify",
    "compare",
    "evaluate",
    "from_dgl",
    "import_model",
    "load_model",
    "read_graph_files",
    "scan",
    "segment",
    "to_dgl",
    "train",
    "write_graph_files",
]

# Imported on first use, because napari and `--help` import this package and torch takes seconds.
_HOMES = {
    "Analysis": "analysis.result",
    "HactError": "runtime.errors",
    "classify": "analysis.api",
    "compare": "training.api",
    "evaluate": "training.api",
    "import_model": "training.api",
    "from_dgl": "exchange.dgl_graphs",
    "to_dgl": "exchange.dgl_graphs",
    "read_graph_files": "exchange.graph_files",
    "write_graph_files": "exchange.graph_files",
    "load_model": "models.model",
    "scan": "batch.scanning",
    "segment": "analysis.api",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
