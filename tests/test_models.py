import json

import pytest

import napari_hact
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.backbone.tiling import network_input
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import HactError, ModelError
from napari_hact.runtime.weights import load_weights


@pytest.fixture
def folder(model, tmp_path):
    model.copy_to(tmp_path / "mine")
    return tmp_path / "mine"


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
        (lambda folder: edit_card(folder, format_version=99), "Update napari-hact"),
        (lambda folder: edit_card(folder, weights={"nuclei": "../x"}), "weights.nuclei"),
        (
            lambda folder: edit_card(folder, classes={"a": "A", "b": "B"}, groups={}, aliases={}),
            "Cannot load",
        ),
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
    plain = load_weights(NucleiNet(typed=True), BUNDLED / "nuclei.safetensors", model.device)
    batch = network_input(skin[None], model.device)
    fast, fast_types = model.nuclei(batch.to(next(model.nuclei.parameters()).dtype))
    maps, types = plain(batch)
    assert ((fast[:, 0] > 0) == (maps[:, 0] > 0)).float().mean() > 0.996
    assert (fast_types.argmax(dim=1) == types.argmax(dim=1)).float().mean() > 0.98
