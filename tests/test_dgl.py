import math
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest
import torch
from torch_geometric.data import Data

import napari_hact
from napari_hact import from_dgl, read_graph_files, to_dgl, write_graph_files
from napari_hact.exchange.dgl_format import read_dgl_file, write_dgl_file
from napari_hact.exchange.dgl_graphs import import_dgl
from napari_hact.graphs.tensors import (
    ASSIGNMENT,
    CELL_EDGES,
    SCALE_EDGES,
    TISSUE_EDGES,
    node_inputs,
)
from napari_hact.runtime.errors import HactError

needs_dgl = pytest.mark.skipif(not find_spec("dgl"), reason="DGL has no release for this Python")


@pytest.fixture(scope="module")
def tile_graph(skin):
    return napari_hact.classify(skin, 0.5, model="breast-ms-rgcn", device="cpu").graph


def level(graph, edges):
    return Data(edge_index=graph[edges].edge_index, **graph[edges[0]])


def assert_same(first, second):
    torch.testing.assert_close(first.to_dict(), second.to_dict(), atol=0, rtol=0)


@needs_dgl
def test_every_kind_of_graph_converts_without_loss(skin_analysis, tile_graph):
    hierarchy = skin_analysis.graph
    for graph in (
        hierarchy,
        tile_graph,
        level(hierarchy, CELL_EDGES),
        level(hierarchy, TISSUE_EDGES),
    ):
        assert_same(from_dgl(to_dgl(graph)), graph)
    assert to_dgl(hierarchy).num_nodes("cell") == skin_analysis.n_nuclei


@pytest.mark.parametrize("has_nuclei", [True, False])
def test_graph_files_come_back_whole(has_nuclei, skin_analysis, tmp_path):
    graph = skin_analysis.graph.subgraph({"cell": torch.full([skin_analysis.n_nuclei], has_nuclei)})
    write_graph_files(tmp_path, "train/é.1", graph, label=3)
    ((name, read, label),) = read_graph_files(tmp_path)
    assert (name, label) == ("train/é.1", 3)
    assert_same(read, graph)


def test_the_authors_files_are_read_and_paired_by_name(data, tmp_path):
    ((name, graph, label),) = read_graph_files(data / "hact-net")
    assert (name, label) == ("test/BRACS_283_DCIS_4", 5)
    assert (graph["cell"].x.shape, graph["tissue"].x.shape) == ((331, 514), (15, 514))
    assert graph["cell"].pos[0].tolist() == [60, 1.5]
    assert graph[ASSIGNMENT].edge_index[0].tolist() == list(range(331))
    write_graph_files(tmp_path, "a", graph)
    shutil.move(tmp_path / "tissue_graphs/a.bin", tmp_path / "tissue_graphs/b.bin")
    with pytest.raises(HactError, match="lacks"):
        read_graph_files(tmp_path)


@needs_dgl
def test_pna_agrees_with_dgls_message_passing(model, skin_analysis):
    layer, cells = model.classifier.network.cells.layers[0], level(skin_analysis.graph, CELL_EDGES)
    cells.x = node_inputs(cells, model.card.architecture)

    def message(edges):
        return {"m": (layer.sender(edges.src["x"]) + layer.receiver(edges.dst["x"])).relu()}

    def summary(nodes):
        m = nodes.mailbox["m"]
        heard = torch.hstack([m.mean(1), m.amax(1), m.amin(1), m.std(1, correction=0)])
        scale = math.log(m.shape[1] + 1) / math.log(5)
        return {"heard": torch.hstack([heard, heard * scale, heard / scale])}

    theirs = to_dgl(cells)
    theirs.update_all(message, summary)
    expected = layer.combine(torch.hstack([cells.x, theirs.ndata["heard"]]))
    torch.testing.assert_close(layer(cells.x, cells.edge_index, None), expected, atol=0.01, rtol=0)


@needs_dgl
def test_rgcn_agrees_with_dgls_layer(tile_graph):
    ours = napari_hact.load_model("breast-ms-rgcn", "cpu").classifier.network.across_scales
    relations, inputs, outputs = ours.weight.shape
    import_dgl()
    theirs = import_module("dgl.nn").RelGraphConv(inputs, outputs, relations)
    theirs.load_state_dict(
        {"linear_r.W": ours.weight, "loop_weight": ours.root, "h_bias": ours.bias}
    )
    edges, x = tile_graph[SCALE_EDGES], tile_graph["tile"].x[:, :inputs]
    # Each node has one neighbour of each relation, so DGL's sum is our mean.
    expected = theirs(to_dgl(Data(x=x, edge_index=edges.edge_index)), x, edges.edge_type)
    torch.testing.assert_close(
        ours(x, edges.edge_index, edges.edge_type), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("nodes", "labels", "reason"),
    [
        ({"feat": None}, {}, "needs a row of feat"),
        ({"centroid": torch.ones(3, 3)}, {}, r"an \(x, y\) centroid"),
        ({"feat": torch.ones(3, 2) / 0}, {}, "not numbers"),
        ({}, {"label": torch.ones(2)}, "not one number"),
    ],
)
def test_a_graph_that_is_not_hact_nets_is_refused(nodes, labels, reason, skin_analysis, tmp_path):
    write_graph_files(tmp_path, "a", skin_analysis.graph.subgraph({"tissue": torch.arange(3)}))
    graph = read_dgl_file(path := tmp_path / "tissue_graphs/a.bin")
    nodes = {name: each for name, each in (graph.node_values | nodes).items() if each is not None}
    write_dgl_file(path, graph._replace(node_values=nodes, labels=labels))
    with pytest.raises(HactError, match=reason):
        list(read_graph_files(tmp_path))


def test_without_a_library_it_says_what_to_do(skin_analysis, monkeypatch, tmp_path):
    for name in ("dgl", "h5py"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(HactError, match=r"needs DGL.*write_graph_files"):
        to_dgl(skin_analysis.graph)
    with pytest.raises(HactError, match=r"napari-hact\[dgl\]"):
        write_graph_files(tmp_path, "a", skin_analysis.graph)
