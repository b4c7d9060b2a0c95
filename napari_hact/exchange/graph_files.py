"""Graphs in the three files of the hact-net repository. The third needs h5py, which is an extra."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from napari_hact.exchange.dgl_format import PlainGraph, read_dgl_file, write_dgl_file
from napari_hact.exchange.graph_layout import PLACES, Location, graph_names, graph_paths
from napari_hact.graphs.tensors import ASSIGNMENT, CELL_EDGES, TISSUE_EDGES
from napari_hact.images.limits import check_mpp
from napari_hact.runtime.errors import InputError, from_extra, naming_errors
from napari_hact.runtime.files import replacing
from napari_hact.runtime.torch_libraries import HeteroData

_KINDS = "cell", "tissue"
_EDGES = CELL_EDGES, TISSUE_EDGES
_MATRIX = "assignment_matrix"
_AUTHORS_MPP = 0.25
_ROWS_AT_ONCE = 1024


class StoredGraph(NamedTuple):
    name: str
    """Without its ending, and with any subfolder, as in `test/BRACS_283_DCIS_4`."""
    graph: HeteroData
    label: int | None = None


def read_graph_files(folder: Location, mpp: float = _AUTHORS_MPP) -> Iterator[StoredGraph]:
    """The three files of each graph are paired by name. `mpp` is that of their centroids."""
    check_mpp(mpp)
    if not (names := graph_names(folder)):
        raise InputError(f"{folder} has no graph in {', '.join(place for place, _ in PLACES)}.")
    for name in names:
        _require(name, graph_paths(folder, name))
    return (read_graph(folder, name, mpp) for name in names)


def write_graph_files(
    folder: Location,
    name: str,
    graph: HeteroData,
    label: int | None = None,
    mpp: float = _AUTHORS_MPP,
) -> None:
    if ASSIGNMENT not in graph.edge_types:
        raise InputError("This layout holds only HACT-Net's hierarchical graphs.")
    h5py = from_extra("h5py", "dgl")
    labels = {} if label is None else {"label": torch.tensor([label])}
    *levels, matrix_path = graph_paths(folder, name)
    for path, edges in zip(levels, _EDGES, strict=True):
        nodes = dict(graph[edges[0]])
        nodes |= {"feat": nodes.pop("x"), "centroid": nodes.pop("pos").flip(1) / mpp}
        level = PlainGraph(len(nodes["feat"]), graph[edges].edge_index, nodes, {}, labels)
        write_dgl_file(path, level)
    cells, regions = graph[ASSIGNMENT].edge_index.cpu().numpy()
    shape = graph["cell"].num_nodes, graph["tissue"].num_nodes
    with replacing(matrix_path) as draft, h5py.File(draft, "w") as file:
        matrix = file.create_dataset(_MATRIX, shape, np.float32, compression="gzip")
        for start in range(0, shape[0], _ROWS_AT_ONCE):
            rows = np.zeros((min(_ROWS_AT_ONCE, shape[0] - start), shape[1]), np.float32)
            here = (start <= cells) & (cells < start + len(rows))
            rows[cells[here] - start, regions[here]] = 1
            matrix[start : start + len(rows)] = rows


def read_graph(
    folder: Location, name: str, mpp: float = _AUTHORS_MPP, kinds: Sequence[str] = _KINDS
) -> StoredGraph:
    """With only one of the `kinds` of node, only that one's file is needed."""
    *levels, matrix_path = graph_paths(folder, name)
    wanted = {e: path for e, path in zip(_EDGES, levels, strict=True) if e[0] in kinds}
    _require(name, [*wanted.values(), *[matrix_path] * (len(wanted) - 1)])
    graph = HeteroData()
    for edges, path in wanted.items():
        level = read_dgl_file(path)
        graph[edges].edge_index = level.edges
        graph[edges[0]].update(_nodes(path, level, mpp))
    if len(wanted) > 1:
        shape = graph["cell"].num_nodes, graph["tissue"].num_nodes
        graph[ASSIGNMENT].edge_index = _assignment(matrix_path, shape)
    return StoredGraph(name, graph, _label(path, level))


def _nodes(path: Path, level: PlainGraph, mpp: float) -> dict[str, torch.Tensor]:
    nodes = dict(level.node_values)
    features, centroids = nodes.pop("feat", None), nodes.pop("centroid", None)
    if features is None or centroids is None or features.ndim != 2 or centroids.shape[1:] != (2,):
        raise InputError(f"{path} needs a row of feat and an (x, y) centroid for each node.")
    if not features.isfinite().all():
        raise InputError(f"{path} has features that are not numbers.")
    return nodes | {"x": features, "pos": centroids.flip(1) * mpp}


def _label(path: Path, level: PlainGraph) -> int | None:
    if (label := level.labels.get("label")) is None:
        return None
    if label.numel() != 1 or not label.isfinite():
        raise InputError(f"{path} has a label that is not one number.")
    return int(label)


def _require(name: str, paths: Sequence[Path]) -> None:
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"The graph {name} lacks {missing[0]}.")


def _assignment(path: Path, shape: tuple[int, int]) -> torch.Tensor:
    h5py = from_extra("h5py", "dgl")
    with naming_errors(path), h5py.File(path, "r") as file:
        if (matrix := file[_MATRIX]).shape != shape:
            raise InputError(f"{path} is {matrix.shape}, but the graphs have {shape} nodes.")
        links = [
            np.argwhere(matrix[start : start + _ROWS_AT_ONCE]) + np.array([start, 0])
            for start in range(0, shape[0] + 1, _ROWS_AT_ONCE)
        ]
    return torch.tensor(np.vstack(links).T)
