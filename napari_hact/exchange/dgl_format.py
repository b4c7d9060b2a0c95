"""The `.bin` files of `dgl.save_graphs` that hold one graph without types, read without DGL.

Version 2 is read and written. Version 1, of DGL 0.4 and so of the HACT-Net authors, is only read.
Numbers are little-endian, a list begins with its length, and each structure with a mark of its own.
"""

import math
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from napari_hact.runtime.errors import InputError, naming_errors
from napari_hact.runtime.files import replacing

MAX_BYTES = 4_000_000_000
_MAX_NODES = 100_000_000
_MAX_ITEMS = 1000
_MAX_AXES = 8
_HEADER_BYTES = 4096

_FILE = 0xDD2E4FF046B4A13F
_TENSOR = 0xDD5E40F096B4A13F
_GRAPH = 0xDD589FBE35224ABF
_TYPE_GRAPH = 0xDD3C5FFE20046ABF
_RELATION = 0xDD2E60F0F6B4A127
_PAIRS = 0xDD61FFD305DFF127
_COMPRESSED = 0xDD6CD31205DFF127

# The ways to list edges. With `_AS_BITS` a file may have several, and without it 3 is by receiver.
_AS_PAIRS, _BY_SENDER, _BY_RECEIVER, _AS_BITS = 1, 2, 4, 1 << 32
_CPU = 1
# By DLPack's code for the kind of number, and the bits in one.
_DTYPES = {
    (0, 8): torch.int8,
    (0, 16): torch.int16,
    (0, 32): torch.int32,
    (0, 64): torch.int64,
    (1, 8): torch.uint8,
    (2, 16): torch.float16,
    (2, 32): torch.float32,
    (2, 64): torch.float64,
    (4, 16): torch.bfloat16,
}
# DGL too stores a truth value as a byte.
_CODES = {dtype: code for code, dtype in _DTYPES.items()} | {torch.bool: (1, 8)}

type Tensors = Mapping[str, Tensor]


class PlainGraph(NamedTuple):
    node_count: int
    edges: Tensor
    """A row of senders above a row of receivers."""
    node_values: Tensors
    edge_values: Tensors
    labels: Tensors


def read_dgl_file(path: Path) -> PlainGraph:
    with naming_errors(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES / 1e9:g} GB.")
        file = _Reader(path.read_bytes())
        file.expect(_FILE, "it is not one of DGL's graph files.")
        version, _, graph_count = file.numbers("3Q")
        if version not in (1, 2):
            raise ValueError(f"it has version {version} of DGL's format, and not 1 or 2.")
        file.at = _HEADER_BYTES
        graph = _version_1(file) if version == 1 else _version_2(file, graph_count)
        _check(graph)
    return graph


def write_dgl_file(path: Path, graph: PlainGraph) -> None:
    try:
        _check(graph)
        content = _file(graph)
    except ValueError as error:
        raise InputError(f"{path.name} cannot be written: {error}") from error
    with replacing(path) as draft:
        draft.write_bytes(content)


def _check(graph: PlainGraph) -> None:
    count, edges = graph.node_count, graph.edges
    if not 0 <= count <= _MAX_NODES:
        raise ValueError(f"it has {count:,} nodes, and the limit is {_MAX_NODES:,}.")
    if ((edges < 0) | (edges >= count)).any():
        raise ValueError("an edge leads to a node that it does not have.")
    for kind, values, rows in (
        ("nodes", graph.node_values, count),
        ("edges", graph.edge_values, edges.shape[1]),
    ):
        for name, each in values.items():
            if each.shape[:1] != (rows,):
                raise ValueError(f"{name[:60]!r} does not have a row for each of {rows:,} {kind}.")


class _Reader:
    """It checks each length against what is left, so a file cannot claim more than it holds."""

    def __init__(self, content: bytes) -> None:
        self.content, self.at = memoryview(content), 0

    def take(self, length: int) -> memoryview:
        if not 0 <= length <= len(self.content) - self.at:
            raise ValueError("it ends too soon, so it is damaged or was not copied whole.")
        self.at += length
        return self.content[self.at - length : self.at]

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def number(self) -> int:
        return self.numbers("Q")[0]

    def expect(self, number: int, otherwise: str = "it is damaged.") -> None:
        if self.number() != number:
            raise ValueError(otherwise)

    def tensor(self) -> Tensor:
        self.expect(_TENSOR)
        axes, code, bits, lanes = self.numbers("16xIBBH")
        if axes > _MAX_AXES or lanes != 1 or (code, bits) not in _DTYPES:
            raise ValueError("it holds a tensor of an unknown kind.")
        shape, dtype = self.numbers(f"{axes}Q"), _DTYPES[code, bits]
        # The sides of an empty tensor are not bounded by its bytes.
        if math.prod(filter(None, shape)) > MAX_BYTES:
            raise ValueError("it claims a tensor that is far too large.")
        self.expect(length := math.prod(shape) * dtype.itemsize)
        if not length:
            return torch.empty(shape, dtype=dtype)
        return torch.frombuffer(bytearray(self.take(length)), dtype=dtype).reshape(shape)

    def named_tensors(self) -> Tensors:
        if (count := self.number()) > _MAX_ITEMS:
            raise ValueError(f"it claims {count:,} tensors, and the limit is {_MAX_ITEMS:,}.")
        return {
            str(self.take(self.number()), "utf-8", "replace"): self.tensor() for _ in range(count)
        }

    def indices(self) -> Tensor:
        tensor = self.tensor()
        if tensor.ndim != 1 or tensor.dtype not in (torch.int32, torch.int64):
            raise ValueError("its edges are not lists of whole numbers.")
        return tensor.long()


def _require_one(graph_count: int) -> None:
    if graph_count != 1:
        raise ValueError(f"it holds {graph_count:,} graphs, and must hold one.")


def _version_1(file: _Reader) -> PlainGraph:
    _require_one(file.number())
    file.take(3 * 16)  # Lists of one: where the graph starts, and its numbers of nodes and edges.
    labels = file.named_tensors()
    count, by_receiver = _read_compressed(file)
    return PlainGraph(
        count, by_receiver.flip(0), file.named_tensors(), file.named_tensors(), labels
    )


def _version_2(file: _Reader, graph_count: int) -> PlainGraph:
    _require_one(graph_count)
    file.number()  # Where the graph starts, which is after the labels.
    labels = file.named_tensors()
    file.expect(_GRAPH)
    _read_type_graph(file)
    file.expect(1)
    file.expect(_RELATION)
    stored, _allowed = file.numbers("2Q")
    if stored == 3:
        stored = _BY_RECEIVER
    copies = [
        _read_edges(file, way) for way in (_AS_PAIRS, _BY_SENDER, _BY_RECEIVER) if way & stored
    ]
    if not copies:
        raise ValueError("it lists its edges in an unknown way.")
    file.expect(1)
    count, values = file.number(), []
    for _ in ("nodes", "edges"):
        file.expect(1)
        values.append(file.named_tensors())
    # The names of the two types and an index of the graphs follow, and tell nothing new.
    return PlainGraph(count, copies[0], values[0], values[1], labels)


def _read_type_graph(file: _Reader) -> None:
    """It has a node for each type of node, and an edge for each type of edge."""
    file.expect(_TYPE_GRAPH)
    file.expect(_COMPRESSED)
    file.take(16)
    count, edges = _read_compressed(file)
    file.take(1)
    if (count, edges.shape[1]) != (1, 1):
        raise ValueError("its graph has several types of node or edge, and must have one of each.")


def _read_edges(file: _Reader, way: int) -> Tensor:
    _read_type_graph(file)
    file.expect(_PAIRS if way == _AS_PAIRS else _COMPRESSED)
    file.take(16)  # The sides of the adjacency matrix.
    if way == _AS_PAIRS:
        edges = _in_order(file.indices(), file.indices(), file.indices())
    else:
        _, edges = _read_compressed(file)
    file.take(2 if way == _AS_PAIRS else 1)  # Whether they are sorted.
    return edges.flip(0) if way == _BY_RECEIVER else edges


def _read_compressed(file: _Reader) -> tuple[int, Tensor]:
    """The number of rows, and each entry's row and column, from compressed sparse rows."""
    starts, columns, places = file.indices(), file.indices(), file.indices()
    is_inside = len(starts) and ((starts >= 0) & (starts <= len(columns))).all()
    if not is_inside or starts[0] or (starts.diff() < 0).any():
        raise ValueError("its lists of edges do not fit together.")
    return len(starts) - 1, _in_order(torch.repeat_interleave(starts.diff()), columns, places)


def _in_order(rows: Tensor, columns: Tensor, places: Tensor) -> Tensor:
    """`places` gives each edge's row in the edges' values, unless it is empty."""
    every = torch.arange(len(rows))
    ordered, order = (places if len(places) else every).sort()
    if len(rows) != len(columns) or not ordered.equal(every):
        raise ValueError("its lists of edges do not fit together.")
    return torch.stack([rows, columns])[:, order]


def _file(graph: PlainGraph) -> bytes:
    labels = _named_tensors(graph.labels)
    start, count = _HEADER_BYTES + 8 + len(labels), graph.node_count
    loop = (_tensor(torch.tensor(each)) for each in ([0, 1], [0], [0]))
    type_graph = _numbers(_TYPE_GRAPH, _COMPRESSED, 1, 1) + b"".join(loop) + b"\0"
    allowed = _AS_PAIRS | _BY_SENDER | _BY_RECEIVER
    senders, receivers = graph.edges.long()
    parts = (
        _numbers(_FILE, 2, 2, 1).ljust(_HEADER_BYTES, b"\0"),  # Version 2, its kind, one graph.
        _numbers(start) + labels,
        _numbers(_GRAPH) + type_graph,
        _numbers(1, _RELATION, _AS_BITS | _AS_PAIRS, _AS_BITS | allowed) + type_graph,
        _numbers(_PAIRS, count, count) + _tensor(senders) + _tensor(receivers),
        _tensor(senders[:0]) + b"\0\0",  # They are in their own order, and not sorted.
        _numbers(1, count),
        _numbers(1) + _named_tensors(graph.node_values),
        _numbers(1) + _named_tensors(graph.edge_values),
        _numbers(1) + _text("_N") + _numbers(1) + _text("_E"),
        _numbers(16, 1, start, 16),  # The index of the graphs, between its length in bytes.
    )
    return b"".join(parts)


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def _text(text: str) -> bytes:
    return _numbers(len(encoded := text.encode())) + encoded


def _named_tensors(tensors: Tensors) -> bytes:
    return _numbers(len(tensors)) + b"".join(_text(k) + _tensor(v) for k, v in tensors.items())


def _tensor(tensor: Tensor) -> bytes:
    if tensor.dtype not in _CODES:
        raise ValueError(f"DGL's format has no numbers of the kind {tensor.dtype}.")
    flat = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    kind = struct.pack("<Q8xIIIBBH", _TENSOR, _CPU, 0, tensor.ndim, *_CODES[tensor.dtype], 1)
    return kind + _numbers(*tensor.shape, flat.nbytes) + flat.view(torch.uint8).numpy().tobytes()
