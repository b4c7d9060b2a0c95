import json
from functools import partial

import pytest
import torch
from torch_geometric.data import Batch

import napari_hact
from napari_hact.analysis.stages import Stages
from napari_hact.entities.nuclei_net import NucleiNet
from napari_hact.graphs.features import hact_graph, multiscale_graph
from napari_hact.graphs.multiscale import build_tile_grid
from napari_hact.images.picture import Picture
from napari_hact.images.tiling import network_input
from napari_hact.models.hact_net import HactNet, HactSettings, PnaLayer
from napari_hact.models.ms_rgcn import MsRgcn, MsRgcnSettings
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import HactError, ModelError
from napari_hact.runtime.weights import load_weights
from napari_hact.training.classifier import Example, train_classifier
from napari_hact.training.encoding import Encoded
from napari_hact.training.loop import Schedule, Watch


@pytest.fixture
def folder(model, tmp_path):
    model.copy_to(tmp_path / "mine")
    return tmp_path / "mine"


@pytest.fixture(scope="module", params=["hact", "ms-rgcn"])
def untrained(request, skin, model):
    """A network, and a graph for it from each of two different pieces of tissue."""
    graphs, settings = [], model.card.preprocessing
    for pixels in (skin[:200, 200:], skin[220:, :200]):
        stages = Stages(Picture(pixels).region(0.5))
        pyramid = stages.pyramid(settings, model.encoder)
        grid = build_tile_grid(stages.tissue(), stages.region.size_um, 32)
        hierarchy = stages.hierarchy(settings, model.nuclei)
        is_hact = request.param == "hact"
        graphs.append(
            hact_graph(hierarchy, pyramid) if is_hact else multiscale_graph(grid, pyramid)
        )
    torch.manual_seed(0)
    return (HactNet(HactSettings(), 2) if is_hact else MsRgcn(MsRgcnSettings(), 2)), graphs


def edit_card(folder, **changes):
    path = folder / "card.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_a_copied_model_is_whole_and_is_never_overwritten(folder, model, skin, skin_analysis):
    assert len(list(folder.glob("*.safetensors"))) == 4
    copy = napari_hact.classify(skin, 0.5, model=folder, device="cpu")
    assert copy.probabilities == skin_analysis.probabilities
    with pytest.raises(HactError, match="exists already"):
        model.copy_to(folder)


def test_the_card_decides_the_preprocessing(folder, model, skin, skin_analysis):
    settings = model.card.preprocessing.model_dump()
    settings["nuclei"]["min_area_um2"] = 30
    edit_card(folder, preprocessing=settings)
    assert napari_hact.classify(skin, 0.5, model=folder).n_nuclei < 0.8 * skin_analysis.n_nuclei


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda folder: (folder / "encoder.safetensors").write_text("<html>"), "not the file"),
        (lambda folder: (folder / "nuclei.safetensors").unlink(), "lacks nuclei"),
        (lambda folder: (folder / "card.json").unlink(), "breast-hact"),
        (lambda folder: (folder / "card.json").write_text("[1"), "not a model card"),
        (lambda folder: edit_card(folder, format_version=2), "Update napari-hact"),
        (lambda folder: edit_card(folder, weights={"nuclei": "../x"}), "weights.nuclei"),
        (lambda folder: edit_card(folder, classes={"a": "A", "b": "B"}), "Cannot load"),
    ],
)
def test_a_damaged_model_says_what_is_wrong(damage, reason, folder):
    damage(folder)
    with pytest.raises(ModelError, match=reason):
        napari_hact.load_model(folder)


def test_an_absent_device_lists_the_present_ones():
    with pytest.raises(HactError, match="cpu"):
        napari_hact.load_model(device="cuda:99")


def test_the_fast_network_computes_what_the_plain_one_does(model, skin):
    plain = load_weights(NucleiNet(), BUNDLED / "nuclei.safetensors", model.device)
    batch = network_input(skin[None], model.device)
    fast = model.nuclei(batch.to(next(model.nuclei.parameters()).dtype))
    assert ((fast[:, 0] > 0) == (plain(batch)[:, 0] > 0)).float().mean() > 0.998


def test_pna_follows_its_formula():
    torch.manual_seed(0)
    layer, x = PnaLayer(3, 4), torch.randn(4, 3)
    messages = (layer.sender(x[1:3]) + layer.receiver(x[0])).relu()
    summary = [messages.mean(0), messages.amax(0), messages.amin(0), messages.std(0, correction=0)]
    heard, scale = torch.cat(summary), torch.tensor(3.0).log() / torch.tensor(5.0).log()
    result = layer(x, torch.tensor([[1, 2], [0, 0]]))
    expected = layer.combine(torch.cat([x[0], heard, heard * scale, heard / scale]))
    torch.testing.assert_close(result[0], expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(result[3], layer.combine(torch.cat([x[3], torch.zeros(48)])))


def test_a_batch_gives_what_its_graphs_give_alone(untrained):
    network, graphs = untrained
    alone = torch.vstack([network(graph).logits for graph in graphs])
    torch.testing.assert_close(
        network(Batch.from_data_list(graphs)).logits, alone, atol=1e-4, rtol=0
    )


def test_training_tells_two_regions_apart(untrained):
    network, graphs = untrained
    examples = [Example(partial(Encoded, graph), label) for label, graph in enumerate(graphs)]
    schedule = Schedule(steps=40, batch_size=4, learning_rate=1e-3)
    train_classifier(network, examples, [], schedule, Watch(), smallest_share=0.5)
    assert [network(graph).logits.argmax() for graph in graphs] == [0, 1]
