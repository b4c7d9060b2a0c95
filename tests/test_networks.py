from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from skimage.draw import disk
from torch_geometric.data import Batch
from torch_geometric.nn import DegreeScalerAggregation, RGCNConv

from napari_hact.analysis.stages import Stages
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.features import hand_crafted, superpixel_crop_centres
from napari_hact.graphs.tensors import NEIGHBOUR_EDGES, SCALE_EDGES
from napari_hact.images.picture import Picture
from napari_hact.models.classifier import blank_network
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.models.explainers import explain
from napari_hact.models.hact_net import GinLayer, PnaLayer
from napari_hact.models.ms_rgcn import RelationalLayer
from napari_hact.spec.task import Task
from napari_hact.training.config import apply_changes
from napari_hact.training.features.encoding import Encoded, Example
from napari_hact.training.fit.classifier import train_classifier
from napari_hact.training.fit.loop import Hooks, Schedule
from napari_hact.training.variants import VARIANTS

TASK = Task(classes={"a": "A", "b": "B"})


@pytest.fixture(scope="module")
def untrained(skin, model):
    """Gives a variant's network, and its graph for each of two different pieces of tissue."""
    pieces = [Stages(Picture(each).region(0.5)) for each in (skin[:200, 200:], skin[220:, :200])]
    settings = model.card.preprocessing

    def make(name, **more):
        changes = VARIANTS[name].changes | more
        changes |= {} if changes["kind"] == "hact" else {"tile_um": 24}
        architecture = apply_changes(settings, changes, None)[0]
        graphs = [
            replace(each.using(model), architecture=architecture).graph().as_hetero_data().clone()
            for each in pieces
        ]
        torch.manual_seed(0)
        return blank_network(architecture, settings.encoder.widths, TASK.classes).eval(), graphs

    return make


def test_pna_follows_its_formula():
    torch.manual_seed(0)
    layer, x = PnaLayer(3, 4, "layer", smooth_std=False), torch.randn(4, 3)
    messages = (layer.sender(x[1:3]) + layer.receiver(x[0])).relu()
    summary = [messages.mean(0), messages.amax(0), messages.amin(0), messages.std(0, correction=0)]
    heard, scale = torch.cat(summary), torch.tensor(3.0).log() / torch.tensor(5.0).log()
    result = layer(x, torch.tensor([[1, 2], [0, 0]]), None)
    expected = layer.combine(torch.cat([x[0], heard, heard * scale, heard / scale]))
    torch.testing.assert_close(result[0], expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(result[3], layer.combine(torch.cat([x[3], torch.zeros(48)])))


@pytest.mark.parametrize("neighbours", ["sum", "mean"])
def test_gin_follows_its_formula(neighbours):
    layer, x = GinLayer(3, 16, "none", neighbours), torch.randn(3, 3)
    gathered = x[0] + getattr(x[1:], neighbours)(0)
    result = layer(x, torch.tensor([[1, 2], [0, 0]]), None)
    torch.testing.assert_close(result[0], layer.second(layer.first(gathered).relu()).relu())


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_learns_and_answers_alike_in_a_batch(name, untrained):
    network, graphs = untrained(name)
    examples = [Example(partial(Encoded, graph), label) for label, graph in enumerate(graphs)]
    steps = 100 if name == "hact-position" else 25
    schedule = Schedule(steps=steps, batch_size=4, learning_rate=2e-3)
    train_classifier(network, examples, [], schedule, Hooks(), task=TASK)
    alone = torch.vstack([network(graph).logits for graph in graphs])
    assert alone.argmax(dim=1).tolist() == [0, 1]
    together = network(Batch.from_data_list(graphs)).logits
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


def test_no_two_variants_are_the_same_network(untrained):
    made = [untrained(name) for name in VARIANTS]
    answers = {tuple(network(graphs[0]).logits[0].tolist()) for network, graphs in made}
    assert len(answers) == len(VARIANTS)


@pytest.mark.parametrize(
    ("name", "kind", "unread"),
    [
        ("cell-graph", "tissue", slice(None)),
        ("tissue-graph", "cell", slice(None)),
        ("ms-rgcn-fine", "tile", slice(1, None, 3)),
        ("ms-rgcn-coarse", "tile", slice(0, None, 3)),
        ("attention-mil-fine", "tile", slice(2, None, 3)),
        ("encoder-fine", "tile", slice(1, None, 3)),
    ],
)
def test_an_ablation_ignores_what_it_leaves_out(name, kind, unread, untrained):
    network, (graph, _) = untrained(name)
    before = network(graph).logits
    graph[kind].x[unread] = torch.nan
    assert torch.equal(network(graph).logits, before)


@pytest.mark.parametrize("self_loops", [False, True])
def test_global_edges_give_what_listing_them_gives(self_loops, untrained):
    network, (graph, _) = untrained("ms-rgcn-global", self_loops=self_loops)
    listing, _ = untrained("ms-rgcn", self_loops=self_loops)
    distances, scale = (
        torch.cdist(*[graph["tile"].pos.double()] * 2),
        torch.arange(len(graph["tile"].x)) % 3,
    )
    near = (distances < distances.max() / 2 - 1e-3) & (scale[:, None] == scale)
    expected = network(graph).logits
    graph[NEIGHBOUR_EDGES].edge_index = ends = near.fill_diagonal_(False).nonzero().T
    graph[NEIGHBOUR_EDGES].edge_type = scale[ends[0]]
    assert ends.shape[1] > graph[SCALE_EDGES].num_edges
    torch.testing.assert_close(listing(graph).logits, expected, atol=1e-4, rtol=0)


def test_the_papers_ms_rgcn_has_the_published_size(model):
    architecture, *_ = apply_changes(
        model.card.preprocessing, {"kind": "ms-rgcn", "width": 512}, None
    )
    network = blank_network(architecture, [512], "abcdef")
    assert sum(each.numel() for each in network.parameters()) == 4_239_399


@pytest.mark.parametrize("explainer", EXPLAINER_NAMES)
@pytest.mark.parametrize("name", ["cell-graph", "tissue-graph", "concat"])
def test_one_level_alone_is_explained(name, explainer, untrained):
    network, (graph, _) = untrained(name)
    evidence = list(explain(network, graph, explainer).values())
    assert max(each.regions.max() for each in evidence) > 0
    assert any(each.nuclei.any() for each in evidence) == (name != "tissue-graph")
    assert len(evidence[0].nuclei) == graph["cell"].num_nodes


def test_hand_crafted_features_measure_each_object():
    labels, image = np.zeros((60, 90), np.int32), np.full((60, 90, 3), 200, np.uint8)
    labels[disk((30, 20), 6)], labels[disk((30, 60), 12)] = 1, 2
    image[labels == 1], image[labels == 2] = 140, 80
    image[30, 50:70] = 120
    features = hand_crafted(Segmentation(labels, (30, 45)), image)
    contrast, spread, skewness = features.T[:3]
    assert 30 * contrast == pytest.approx([60, 118], abs=1)
    assert (spread[0], skewness[0]) == (-1.5, 0)
    assert skewness[1] > 1
    assert 25 * np.exp(features[:, 8]) == pytest.approx(np.pi * np.array([9, 36]), rel=0.05)


def test_a_region_gets_the_crops_that_it_covers_and_always_its_middle_one():
    labels = np.zeros((120, 200), np.int32)
    labels[:108, :108], labels[5:9, 150:154] = 1, 2
    labels[:108, :108][:34, :34] = labels[:108, :108][74:, 74:] = 0
    centres = superpixel_crop_centres(Segmentation(labels, (120, 200)))
    assert np.bincount(centres.owners).tolist() == [7, 1]
    assert centres.points_um[-1].tolist() == [7, 152]


def test_the_relational_layer_gives_what_pytorch_geometrics_gives():
    torch.manual_seed(0)
    layer, x = RelationalLayer(7, 5, 3), torch.randn(20, 7)
    edges = torch.randint(20, (2, 70)), torch.randint(3, (70,))
    (theirs := RGCNConv(7, 5, 3)).load_state_dict(layer.state_dict())
    torch.testing.assert_close(layer(x, *edges), theirs(x, *edges))


def test_the_pna_layer_aggregates_as_pytorch_geometric_does():
    torch.manual_seed(0)
    layer, x = PnaLayer(7, 5, "none", smooth_std=False), torch.randn(20, 7)
    # Some nodes hear nothing, and some hear one neighbour, which has no spread.
    sender, receiver = edges = torch.randint(20, (2, 30))
    seen = []
    layer.combine[0].register_forward_pre_hook(lambda _, inputs: seen.append(*inputs))
    layer(x, edges, torch.tensor([20]))
    messages = (layer.sender(x)[sender] + layer.receiver(x)[receiver]).relu()
    theirs = DegreeScalerAggregation(
        ["mean", "max", "min", "std"],
        ["identity", "amplification", "attenuation"],
        deg=torch.tensor([0, 0, 0, 0, 1]),  # A typical node has four neighbours.
    )
    torch.testing.assert_close(seen[0][:, 7:], theirs(messages, receiver, dim_size=20))
