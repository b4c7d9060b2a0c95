"""Graphs to and from DGL, and in the layout of the hact-net repository. DGL is an extra."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from napari_hact.exchange.graph_layout import PLACES, Location, graph_names, graph_paths
from napari_hact.graphs.tensors import ASSIGNMENT, CELL_EDGES, TISSUE_EDGES
from napari_hact.images.limits import check_mpp
from napari_hact.runtime.errors import InputError, from_extra, naming_errors
from napari_hact.runtime.files import replacing
from napari_hact.runtime.torch_libraries import Data, HeteroData

_KINDS = "cell", "tissue"
_EDGES = CELL_EDGES, TISSUE_EDGES
_MATRIX = "assignment_matrix"
_AUTHORS_MPP = 0.25
_ROWS_AT_ONCE = 1024


def from_the_extra(name: str) -> ModuleType:
    # Without this, DGL prints a notice and writes into the user's home folder.
    with patch.dict(os.environ, DGLBACKEND=os.environ.get("DGLBACKEND", "pytorch")):
        return from_extra(name, "dgl", " (Python 3.11, not Windows)")


def to_dgl(graph: HeteroData | Data) -> Any:
    """A graph on the CPU with the same types, order and attributes."""
    dgl = from_the_extra("dgl")
    if isinstance(graph, Data):
        made = dgl.graph(tuple(graph.edge_index.cpu()), num_nodes=graph.num_nodes)
        for name, values in graph.items():
            if name != "edge_index":
                (made.edata if name.startswith("edge_") else made.ndata)[name] = values.cpu()
        return made
    ends = {kind: tuple(edges.cpu()) for kind, edges in graph.edge_index_dict.items()}
    made = dgl.heterograph(ends, {kind: graph[kind].num_nodes for kind in graph.node_types})
    for kinds, theirs in ((graph.node_types, made.nodes), (graph.edge_types, made.edges)):
        for kind in kinds:
            theirs[kind].data.update(
                {k: v.cpu() for k, v in graph[kind].items() if k != "edge_index"}
            )
    return made


def from_dgl(graph: Any) -> HeteroData | Data:
    """`Data` for a graph without types, such as a cell graph alone."""
    if graph.ntypes == ["_N"]:
        return Data(edge_index=torch.stack(graph.edges()).long(), **graph.ndata, **graph.edata)
    made = HeteroData()
    for kind in graph.ntypes:
        made[kind].update(dict(graph.nodes[kind].data))
    for kind in graph.canonical_etypes:
        edges = torch.stack(graph.edges(etype=kind)).long()
        made[kind].update({"edge_index": edges, **graph.edges[kind].data})
    return made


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
    dgl, h5py = from_the_extra("dgl"), from_the_extra("h5py")
    *levels, matrix_path = graph_paths(folder, name)
    for path, edges in zip(levels, _EDGES, strict=True):
        nodes = dict(graph[edges[0]])
        nodes |= {"feat": nodes.pop("x"), "centroid": nodes.pop("pos").flip(1) / mpp}
        level = to_dgl(Data(edge_index=graph[edges].edge_index, **nodes))
        with replacing(path) as draft:
            dgl.save_graphs(
                str(draft), [level], {} if label is None else {"label": torch.tensor([label])}
            )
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
    dgl = from_the_extra("dgl")
    *levels, matrix_path = graph_paths(folder, name)
    wanted = {e: path for e, path in zip(_EDGES, levels, strict=True) if e[0] in kinds}
    _require(name, [*wanted.values(), *[matrix_path] * (len(wanted) - 1)])
    graph = HeteroData()
    for edges, path in wanted.items():
        with naming_errors(path):
            (level,), labels = dgl.load_graphs(str(path))
            nodes = from_dgl(level).to_dict()
            graph[edges].edge_index = nodes.pop("edge_index")
            nodes |= {"x": nodes.pop("feat"), "pos": nodes.pop("centroid").flip(1) * mpp}
        if not nodes["x"].isfinite().all():
            raise InputError(f"{path} has features that are not numbers.")
        graph[edges[0]].update(nodes)
    if len(wanted) > 1:
        shape = graph["cell"].num_nodes, graph["tissue"].num_nodes
        graph[ASSIGNMENT].edge_index = _assignment(matrix_path, shape)
    return StoredGraph(name, graph, int(labels["label"]) if "label" in labels else None)


def _require(name: str, paths: Sequence[Path]) -> None:
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"The graph {name} lacks {missing[0]}.")


def _assignment(path: Path, shape: tuple[int, int]) -> torch.Tensor:
    h5py = from_the_extra("h5py")
    with naming_errors(path), h5py.File(path, "r") as file:
        if (matrix := file[_MATRIX]).shape != shape:
            raise InputError(f"{path} is {matrix.shape}, but the graphs have {shape} nodes.")
        links = [
            np.argwhere(matrix[start : start + _ROWS_AT_ONCE]) + np.array([start, 0])
            for start in range(0, shape[0] + 1, _ROWS_AT_ONCE)
        ]
    return torch.tensor(np.vstack(links).T)
