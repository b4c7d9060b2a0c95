"""DGL's graph files, against some of made-up numbers that DGL 1.1.3 wrote."""

import shutil
from pathlib import Path

import pytest
import torch
from fuzzing import Outcomes
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_hact.exchange import dgl_format
from napari_hact.exchange.dgl_format import PlainGraph, read_dgl_file, write_dgl_file
from napari_hact.runtime.errors import InputError

HEADER_BYTES, USED_BYTES = 4096, 32
GRAPH = PlainGraph(
    5,
    torch.tensor([[2, 0, 3, 0, 1], [0, 1, 1, 3, 2]]),
    {
        "centroid": torch.arange(10.0).reshape(5, 2) * 8,
        "feat": torch.arange(15.0).reshape(5, 3) / 4,
    },
    {"weight": torch.arange(5) * 10},
    {"label": torch.tensor([4])},
)
EMPTY = PlainGraph(0, torch.zeros(2, 0).long(), {"feat": torch.zeros(0, 3)}, {}, {})
LAYOUTS = "pairs", "by-sender", "by-receiver-32", "both-ways", "version-1"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dgl")
    shutil.unpack_archive(Path(__file__).parent / "stored/dgl-graphs.tar.xz", folder, filter="data")
    return folder


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.mark.parametrize("name", [*LAYOUTS, "empty"])
def test_each_layout_is_read_with_its_edges_in_order(name, stored):
    assert_same(read_dgl_file(stored / f"{name}.bin"), EMPTY if name == "empty" else GRAPH)


@pytest.mark.parametrize(("name", "graph"), [("pairs", GRAPH), ("empty", EMPTY)])
def test_we_write_the_bytes_that_dgl_does(name, graph, stored, tmp_path):
    write_dgl_file(tmp_path / "a.bin", graph)
    ours, theirs = (tmp_path / "a.bin").read_bytes(), (stored / f"{name}.bin").read_bytes()
    # DGL leaves whatever was in its memory in the rest of the header.
    assert ours[:USED_BYTES] == theirs[:USED_BYTES]
    assert ours[HEADER_BYTES:] == theirs[HEADER_BYTES:]


@given(
    nodes=st.integers(0, 6),
    edges=st.integers(0, 9),
    shape=st.lists(st.integers(0, 3), max_size=2),
    name=st.text(max_size=5),
    dtype=st.sampled_from([torch.uint8, torch.int16, torch.bfloat16, torch.float32, torch.float64]),
)
def test_any_graph_comes_back_whole(stored, nodes, edges, shape, name, dtype):
    torch.manual_seed(0)
    ends = torch.randint(max(nodes, 1), (edges if nodes else 0, 2)).T
    on_nodes, on_edges = (
        {name: torch.randint(100, (rows, *shape)).to(dtype)} for rows in (nodes, ends.shape[1])
    )
    graph = PlainGraph(nodes, ends, on_nodes, on_edges, {name: torch.tensor(nodes)})
    write_dgl_file(stored / "any.bin", graph)
    assert_same(read_dgl_file(stored / "any.bin"), graph)


def test_any_damage_gives_a_sound_graph_or_a_message(stored):
    outcomes = Outcomes()
    numbers = st.sampled_from([0, 1, 2, 3, 7, 255, 2**31, 2**40, 2**63, 2**64 - 1])

    @settings(max_examples=400)
    @given(st.sampled_from(LAYOUTS), st.randoms(use_true_random=True), numbers, st.integers(1, 8))
    def fuzz(name, random, number, width):
        content = bytearray((stored / f"{name}.bin").read_bytes())
        place = random.choice([*range(USED_BYTES), *range(HEADER_BYTES, len(content))])
        content[place : place + width] = number.to_bytes(8, "little")[:width]
        (stored / "damaged.bin").write_bytes(content[: place if random.random() < 0.1 else None])
        with outcomes:
            try:
                graph = read_dgl_file(stored / "damaged.bin")
            except InputError as error:
                causes.add(type(error.__cause__))
                raise
            assert set(graph.edges.flatten().tolist()) <= set(range(5))
            assert all(len(each) == graph.node_count for each in graph.node_values.values())

    causes = set()
    fuzz()
    outcomes.assert_both()
    assert causes == {ValueError}  # Ours, and never torch's or a lack of memory.


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("two", bytes, "holds 2 graphs"),
        ("typed", bytes, "several types"),
        ("pairs", lambda content: content[:5000], "ends too soon"),
        ("pairs", lambda content: content[1:], "not one of DGL's graph files"),
        ("pairs", lambda content: content[:8] + b"\3" + content[9:], "version 3"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_reason(name, change, reason, stored, tmp_path):
    (tmp_path / "a.bin").write_bytes(change((stored / f"{name}.bin").read_bytes()))
    with pytest.raises(InputError, match=rf"a\.bin cannot be read: .*{reason}"):
        read_dgl_file(tmp_path / "a.bin")


def test_a_huge_file_is_refused(stored, monkeypatch):
    monkeypatch.setattr(dgl_format, "MAX_BYTES", 5000)
    with pytest.raises(InputError, match="over the limit"):
        read_dgl_file(stored / "pairs.bin")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"edges": GRAPH.edges + 2}, "a node that it does not have"),
        ({"node_values": {"feat": torch.ones(4)}}, "a row for each of 5 nodes"),
        ({"labels": {"label": torch.tensor([1j])}}, "complex64"),
    ],
)
def test_what_dgl_could_not_read_is_not_written(change, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        write_dgl_file(tmp_path / "a.bin", GRAPH._replace(**change))
    assert not list(tmp_path.iterdir())
