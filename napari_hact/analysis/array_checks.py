"""What a review's arrays must be like, as its file may come from anybody."""

import numpy as np

from napari_hact.analysis.packing import Arrays
from napari_hact.images.grids import Labels
from napari_hact.images.limits import MAX_COORDINATE

_Forms = dict[str, tuple[str, tuple[int | None, ...]]]
"""The kind of value and the shape of each array. None is any length."""


def check_place(arrays: Arrays) -> None:
    _require(arrays, {"size_um": ("fi", (2,)), "origin": ("i", (2,)), "shape": ("i", (2,))})
    if min(*arrays["size_um"], *arrays["shape"]) <= 0:
        raise ValueError("it has no size")


def check_findings(arrays: Arrays, earlier_nuclei: Labels | None) -> None:
    if "nuclei" in arrays:
        _require(arrays, {"texture": ("f", (count := _count(arrays["nuclei"]), 6))})
        if "types" in arrays:
            _require(arrays, {"types": ("U", (count,)), "type_confidence": ("f", (count,))})
    if "regions" in arrays or "assignment" in arrays:
        cells, regions = _count(arrays.get("nuclei", earlier_nuclei)), _count(arrays["regions"])
        _require_graph(arrays, "cell", cells)
        _require_graph(arrays, "tissue", regions)
        classes = len(arrays["explained"])
        evidence: _Forms = {
            "explained": ("U", (classes,)),
            "cell_evidence": ("f", (classes, cells)),
            "tissue_evidence": ("f", (classes, regions)),
        }
        _require(arrays, evidence | {"assignment": ("i", (cells,))})
        _require_between(arrays["assignment"], -1, regions)
    if "attention" in arrays:
        _require_graph(arrays, "tile", count := _count(arrays["tiles"]))
        _require(arrays, {"attention": ("f", (count,)), "tile_um": ("fi", ())})
        _require_between(arrays["tile_um"], 1, 10_000)


def _count(labels: Labels | None) -> int:
    """A high number would claim memory for every object below it."""
    if labels is None or labels.ndim != 2 or labels.dtype.kind != "i":
        raise ValueError("its labels are not a map of numbers")
    _require_between(labels, 0, labels.size + 1)
    return int(labels.max())


def _require_graph(arrays: Arrays, name: str, count: int) -> None:
    _require(arrays, {f"{name}_positions": ("f", (count, 2)), f"{name}_edges": ("i", (2, None))})
    _require_between(arrays[f"{name}_edges"], 0, count)


def _require(arrays: Arrays, forms: _Forms) -> None:
    for name, (kinds, shape) in forms.items():
        array = arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not (fits and array.dtype.kind in kinds):
            raise ValueError(f"{name} has the wrong form")
        if kinds != "U":
            _require_between(array, -MAX_COORDINATE, MAX_COORDINATE)


def _require_between(array: Labels, lowest: float, end: float) -> None:
    if array.size and not lowest <= np.min(array) <= np.max(array) < end:
        raise ValueError("a value is out of range")
