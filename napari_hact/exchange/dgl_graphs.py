"""Graphs to and from DGL's own objects, for people who have built DGL for their Python."""

import os
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

from napari_hact.runtime.errors import HactError
from napari_hact.runtime.torch_libraries import Data, HeteroData


def import_dgl() -> ModuleType:
    try:
        # Without this, DGL prints a notice and writes into the user's home folder.
        with patch.dict(os.environ, DGLBACKEND=os.environ.get("DGLBACKEND", "pytorch")):
            return import_module("dgl")
    except (ImportError, OSError) as error:  # Its native part may not fit this torch.
        raise HactError(
            f"This needs DGL, which could not be imported ({error}). It has no release for this "
            "Python, so build it from its source, or exchange graphs with write_graph_files and "
            "read_graph_files, which do not need it."
        ) from error


def to_dgl(graph: HeteroData | Data) -> Any:
    """A graph on the CPU with the same types, order and attributes."""
    dgl = import_dgl()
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
