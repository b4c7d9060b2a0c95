import json
import shutil
import socket

import pytest
import timm
import torch
import transformers
from commands import command, rows_of
from PIL import Image

import napari_hact
from napari_hact.runtime.errors import HactError
from napari_hact.spec.folder import second_opinion
from napari_hact.training.evaluation.scores import gain
from napari_hact.training.features.pretrained import fetch_encoder
from napari_hact.training.papers import comparison

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def few(tiles, tmp_path_factory):
    """Three small crops of each class, as the papers' settings are slow."""
    folder = tmp_path_factory.mktemp("few")
    for label, pieces in tiles.items():
        (folder / label).mkdir()
        for number, piece in enumerate(pieces[:3]):
            Image.fromarray(piece).save(folder / label / f"{number}.png")
    return folder


def trained_and_checked(cases, folder, **options):
    """Train briefly, and check that the folder classifies as the model was scored, offline."""
    training = napari_hact.train(cases, folder, mpp=0.5, epochs=1, **options)
    outcome = training.held_out.outcomes[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "socket", None)
        analysis = napari_hact.classify(outcome.case.path, 0.5, model=folder)
    assert analysis.probabilities == pytest.approx(outcome.probabilities, abs=1e-4)
    return analysis


@pytest.mark.parametrize("arch", ["hact-hand-crafted", "encoder"])
def test_a_variant_makes_a_model_that_gives_no_second_opinion(arch, few, home):
    options = {"arch": arch, "fine_tune": False, "organ": "skin"}
    card = trained_and_checked(few, home / "models" / arch, **options).card
    assert card.weights.encoder == napari_hact.load_model().card.weights.encoder
    other = napari_hact.load_model("breast-ms-rgcn").card.architecture
    assert second_opinion("", card.model_copy(update={"architecture": other})) is None


def test_the_hact_papers_profile(hub, few, tmp_path):
    analysis = trained_and_checked(few, tmp_path / "m", profile="paper")
    assert analysis.card.preprocessing.encoder.architecture == "resnet34"
    assert [x.shape[1] for x in analysis.graph.x_dict.values()] == [514, 514]
    assert analysis.normalised.pixels.shape == (352, 352, 3)


def test_the_ms_rgcn_papers_profile_has_an_encoder_for_each_scale(hub, few, tmp_path):
    analysis = trained_and_checked(few, tmp_path / "m", arch="ms-rgcn", profile="paper")
    encoder = napari_hact.load_model(tmp_path / "m").encoder
    filters = {
        float(encoder.at_scale(n).trunk.layer4[0].conv1.weight.double().sum()) for n in range(3)
    }
    assert (len(filters), round(analysis.tiles.tile_um / 0.43)) == (3, 256)


def test_a_model_keeps_its_encoder_and_hover_net_when_their_files_are_gone(
    few, hover_net, tmp_path
):
    trunk = timm.create_model("test_vit", img_size=64)
    timm.models.save_for_hf(trunk, tmp_path / "secret/vit", model_args={"img_size": 64})
    options = {"encoder": tmp_path / "secret/vit", "nuclei": hover_net}
    analysis = trained_and_checked(few, tmp_path / "m", **options)
    shutil.rmtree(tmp_path / "secret")
    assert "secret" not in (tmp_path / "m/card.json").read_text("utf-8")
    assert "neoplastic" in analysis.nuclei.types.names
    again = trained_and_checked(few, tmp_path / "n", start=tmp_path / "m", arch="ms-rgcn")
    assert again.card.weights.encoder == analysis.card.weights.encoder


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "swin_tiny_patch4_window7_224", "hf"])
def test_an_encoders_maps_lie_where_their_pixels_do(name, tmp_path):
    if name == "hf":
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
        config = transformers.ViTConfig(**sizes, num_hidden_layers=1, image_size=64)
        transformers.ViTModel(config).save_pretrained(tmp_path)
        transformers.ViTImageProcessor().save_pretrained(tmp_path)
    else:
        timm.models.save_for_hf(timm.create_model(name), tmp_path)
    encoder = fetch_encoder(str(tmp_path), {})
    side, cells, width = encoder.window, encoder.settings.cells, encoder.settings.width
    image = torch.randint(255, (1, side + 5, 2 * side, 3), dtype=torch.uint8)
    (maps,) = encoder.maps(image)
    assert maps.shape == (1, 2 * cells, 2 * cells, width)
    alone = encoder.window_maps(image[:, :side, side:])
    assert torch.cosine_similarity(maps[:, :cells, cells:], alone, dim=3).min() > 0.99
    assert encoder.embed(image[:, :side, :side]).shape == (1, width)


def test_a_foundation_model_comes_by_name_with_its_arguments(hub, skin):
    encoder = fetch_encoder("timm/vit_small_patch14_dinov2.lvd142m", {"img_size": 112})
    assert (encoder.window, encoder.settings.cells, encoder.settings.width) == (112, 8, 384)
    crops = torch.tensor(skin[None, :112, :112])
    theirs = timm.create_model("vit_small_patch14_dinov2.lvd142m", True, img_size=112).eval()
    transform = timm.data.create_transform(112, crop_pct=1, use_prefetcher=False)
    expected = theirs(transform(Image.fromarray(skin[:112, :112]))[None])
    assert torch.cosine_similarity(encoder.embed(crops), expected) > 0.99


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"arch": "gcn"}, "not one of hact, cell-graph"),
        ({"settings": ["layer"]}, "not NAME=VALUE"),
        ({"settings": ["layer=gat"]}, "'pna' or 'gin'"),
        ({"settings": ["cells.kk=3"]}, "cells.kk"),
        ({"settings": ["encoder.per_scale=true"]}, "--start imagenet"),
        ({"encoder": "no_such_net"}, "could not be fetched"),
        ({"encoder": "test_vit", "quick": True}, "Quick training"),
        ({"profile": "paper", "start": "breast-hact"}, "starts afresh"),
    ],
)
def test_a_wrong_choice_is_named_before_any_work(options, reason, few, tmp_path):
    with pytest.raises(HactError, match=reason):
        napari_hact.train(few, tmp_path / "m", mpp=0.5, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        {"architecture": "hf-hub:someone/else"},
        {"arguments": [["checkpoint_path", "other"]]},
        {"arguments": [["act_layer", "../x"]]},
    ],
)
def test_a_card_cannot_point_an_encoder_elsewhere(change, model, tmp_path):
    model.copy_to(tmp_path / "m")
    card = json.loads((tmp_path / "m/card.json").read_bytes())
    colours = dict.fromkeys(("mean", "std"), (1, 1, 1))
    encoder = {"kind": "timm", "name": "", "architecture": "test_vit", "window": 160, **colours}
    card["preprocessing"]["encoder"] = encoder | change
    (tmp_path / "m/card.json").write_text(json.dumps(card))
    with pytest.raises(HactError, match="not a valid model card"):
        napari_hact.load_model(tmp_path / "m")


def test_a_comparison_scores_each_case_once_a_seed_and_resumes(
    hub, class_folders, tmp_path, monkeypatch
):
    words = "compare", class_folders, "--mpp", 0.5, "--folds", 2, "--seeds", 2, "--epochs", 1
    words += "--arch", "tissue-graph", "--arch", "attention-mil", "--arch", "encoder"
    command(*words, "--out", tmp_path / "a")
    rows, predictions = (
        rows_of(tmp_path / f"a/{name}.csv") for name in ("comparison", "predictions")
    )
    assert len({(r["arch"], r["seed"], r["image"]) for r in predictions}) == len(predictions) == 96
    assert len({(r["image"], r["fold"]) for r in predictions}) == 16
    for row in rows:
        own = [each for each in predictions if each["arch"] == row["arch"]]
        right = sum(float(each[f"p_{each['label']}"]) > 0.5 for each in own)
        assert float(row["balanced_accuracy"]) == pytest.approx(right / 32, abs=1e-4)
    gained = float(rows[2]["balanced_accuracy"]) - float(rows[1]["balanced_accuracy"])
    assert (rows[2]["gain_on"], float(rows[2]["gain"])) == (
        "attention-mil",
        pytest.approx(gained, abs=1e-3),
    )
    monkeypatch.setattr(comparison, "train_classifier", None)
    assert (tmp_path / "a/comparison.md").read_text("utf-8") in command(
        *words, "--out", tmp_path / "b"
    ).output


def test_a_tables_folds_keep_a_patient_and_a_tuned_encoder_off_the_test_split(
    hub, few, tmp_path, monkeypatch
):
    paths = sorted(few.glob("*/*.png"))
    lines = [f"{p},{p.parent.name},{n},{p.stem}" for p, n in zip(paths, "abcdae", strict=True)]
    (tmp_path / "t.csv").write_text("\n".join(["image,label,patient,fold", *lines]))
    met, fine_tune = [], comparison.fine_tune

    def watched(encoder, config, partition, monitor):
        met.append({case.patient for case in partition.training.cases})
        fine_tune(encoder, config, partition, monitor)

    monkeypatch.setattr(comparison, "fine_tune", watched)
    options = {"archs": ["encoder", "encoder-fine"], "fine_tune": True, "epochs": 1, "mpp": 0.5}
    result = napari_hact.compare(tmp_path / "t.csv", **options)
    assert met == [set("bce"), set("cde"), set("abd")]
    assert [each.cases.tolist() for each in result.trials[:3]] == [[0, 3], [1, 4], [2, 5]]


def test_a_gain_is_paired():
    truth, groups = torch.arange(40).numpy() % 2, torch.arange(40).numpy()
    ours = (truth + (groups < 20)) % 2
    assert gain(truth, ours, ours, groups) == (0, 0, 0)
    value, low, high = gain(truth, truth, ours, groups)
    assert 0.3 < low < value == 0.5 < high < 0.7
