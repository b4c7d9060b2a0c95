"""Graph networks that read types and tissue classes, with random weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

import napari_hact
from napari_hact.analysis.pipeline import analyse, analyse_graph
from napari_hact.analysis.stages import Stages
from napari_hact.analysis.streaming import analyse_streamed
from napari_hact.graphs.tensors import node_weights
from napari_hact.images.labels import keep_labels
from napari_hact.images.picture import Picture
from napari_hact.models.classifier import Classifier, blank_network
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.models.model import load_model
from napari_hact.runtime.progress import silent
from napari_hact.runtime.torch_libraries import HeteroData
from napari_hact.spec.architectures import CompositionSettings
from napari_hact.training.config import apply_changes
from napari_hact.training.variants import VARIANTS

NAMES = "hact", "concat", "cell-graph", "tissue-graph", "ms-rgcn", "attention-mil", "encoder"


@pytest.fixture(scope="module")
def composed(trusting_models):
    """Gives the bundled model with another graph network."""
    model = load_model(trusting_models / "breast-hact", "cpu")

    def make(name, **more):
        changes = VARIANTS[name].changes | {"composition": True, "nuclear_weights": True} | more
        changes |= {} if changes["kind"] == "hact" else {"tile_um": 40}
        settings = model.card.preprocessing
        architecture = apply_changes(settings, changes, None)[0]
        torch.manual_seed(0)
        network = blank_network(architecture, settings.encoder.widths, model.card.classes)
        return replace(
            model,
            card=model.card.model_copy(update={"architecture": architecture}),
            classifier=Classifier(network, model.classifier.detector).eval(),
        )

    return make


@pytest.fixture(scope="module")
def pieces(skin):
    return [Stages(Picture(each).region(0.5)) for each in (skin[:200, 200:], skin[220:, :200])]


def keeping(stages, model, is_kept):
    """With only the nuclei for whose (y, x) centroids `is_kept` holds."""
    nuclei = stages.using(model).nuclei()
    kept = is_kept(nuclei.centroids_um)
    some = replace(nuclei, labels=keep_labels(nuclei.labels, kept), types=None)
    return stages.giving(nuclei=some.typed_like(nuclei))


def without_nuclei(stages, model):
    return keeping(stages, model, lambda centroids: centroids[:, 0] < 0)


def test_a_superpixel_weighs_as_much_as_its_nuclei():
    nodes = HeteroData()["tissue"]
    nodes.area_um2 = torch.tensor([100.0, 1000])
    nodes.composition = torch.tensor([[0.2, 0.05, 0.04, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1]])
    weighted = node_weights(nodes, CompositionSettings(nuclear_weights=True))
    assert weighted.tolist() == pytest.approx([30, 10])
    assert node_weights(nodes, CompositionSettings(composition=True)).tolist() == [100, 1000]


@pytest.mark.parametrize("off", [{}, {"composition": False}, {"nuclear_weights": False}], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_gives_the_logits_of_single_graphs(name, off, composed, pieces):
    model = composed(name, **off)
    network, cases = model.classifier.network, [*pieces, without_nuclei(pieces[0], model)]
    graphs = [cases[index].using(model).graph().as_hetero_data() for index in (0, 2, 1)]
    alone = torch.vstack([network(graph).logits for graph in graphs])
    assert alone.isfinite().all()
    together = network(Batch.from_data_list(graphs)).logits
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_the_types_are_read_only_as_composition(name, composed, pieces):
    for is_read in (True, False):
        model = composed(name, composition=is_read)
        graph, network = (
            pieces[0].using(model).graph().as_hetero_data().clone(),
            model.classifier.network,
        )
        before = network(graph).logits
        for nodes in graph.node_stores:
            nodes.composition[:, :3] = nodes.composition[:, :3].roll(1, dims=1)
        assert torch.allclose(network(graph).logits, before, atol=1e-6, rtol=0) != is_read


@pytest.mark.parametrize("explainer", EXPLAINER_NAMES)
@pytest.mark.parametrize("name", ["hact", "ms-rgcn"])
def test_a_region_without_nuclei_gets_an_answer(name, explainer, composed, pieces):
    model = composed(name)
    analysis = analyse(without_nuclei(pieces[0], model), model, explainer=explainer)
    assert sum(analysis.probabilities.values()) == pytest.approx(1)
    assert analysis.n_nuclei == analysis.measurements["n_epithelial"] == 0
    assert not analysis.lesion.any()
    assert all(np.isfinite(each.regions).all() for each in analysis.evidence.values())


@pytest.mark.parametrize("explainer", EXPLAINER_NAMES)
def test_superpixels_without_nuclei_get_no_evidence(explainer, composed, pieces):
    model = composed("hact")
    half = keeping(pieces[0], model, lambda centroids: centroids[:, 1] < 70)
    analysis = analyse(half, model, explainer=explainer)
    is_bare = ~np.isin(np.arange(len(analysis.regions)), analysis.hierarchy.assignment)
    assert 0 < is_bare.sum() < len(is_bare)
    for evidence in analysis.evidence.values():
        assert not evidence.regions[is_bare].any()
        assert 0 <= evidence.nuclei.min() <= evidence.nuclei.max() <= 1
    assert max(each.regions.max() for each in analysis.evidence.values()) == pytest.approx(1)


def test_attention_leaves_tiles_without_nuclei(composed, pieces):
    model = composed("ms-rgcn")
    analysis = analyse(keeping(pieces[0], model, lambda centroids: centroids[:, 1] < 45), model)
    is_bare = analysis.tiles.graph.positions_um[:, 1] > 45
    assert analysis.attention[is_bare].mean() < analysis.attention[~is_bare].mean() / 4


def test_a_streamed_region_has_the_composition_of_one_pass(composed, skin):
    model, pixels = composed("ms-rgcn"), np.tile(skin[:400, :400], (1, 3, 1))
    whole = napari_hact.classify(pixels, 0.5, model=model)
    streamed = analyse_streamed(Picture(pixels).extent(0.5), model, silent, block_um=200)
    gaps = (streamed.graph["tile"].composition - whole.graph["tile"].composition).abs()
    assert gaps[:, :3].mean() < 0.005
    assert gaps[:, 3:].mean() < 0.05
    assert streamed.probabilities == pytest.approx(whole.probabilities, abs=0.03)
    assert np.corrcoef(streamed.attention, whole.attention)[0, 1] > 0.95
    assert streamed.measurements == {}


def test_graph_files_keep_the_composition(composed, pieces, tmp_path):
    model = composed("hact")
    graph = pieces[0].using(model).graph().as_hetero_data()
    napari_hact.write_graph_files(tmp_path, "a", graph)
    ((_, read, _),) = napari_hact.read_graph_files(tmp_path)
    for kind, width in (("cell", 3), ("tissue", 7)):
        assert read[kind].composition.shape == (graph[kind].num_nodes, width)
        assert read[kind].composition.equal(graph[kind].composition)
    assert analyse_graph(read, model).probabilities == analyse_graph(graph, model).probabilities


def test_graph_files_without_it_are_refused_in_a_line(composed, pieces, tmp_path):
    earlier = composed("hact", composition=False, nuclear_weights=False)
    napari_hact.write_graph_files(tmp_path, "a", pieces[0].using(earlier).graph().as_hetero_data())
    ((_, read, _),) = napari_hact.read_graph_files(tmp_path)
    assert analyse_graph(read, earlier).prediction
    with pytest.raises(napari_hact.HactError, match="no nucleus types or tissue classes"):
        analyse_graph(read, composed("hact"))
