"""Small imitations with random weights stand in for the published encoders."""

import json

import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from timm.layers import SwiGLUPacked

import napari_hact
from napari_hact.runtime import weights
from napari_hact.runtime.errors import HactError
from napari_hact.training.features import pretrained
from napari_hact.training.features.pretrained import fetch_encoder

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
SMALL = {"embed_dim": 32, "depth": 1, "num_heads": 2}
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
SCALED = {"init_values": 1e-5, "dynamic_img_size": True}
VIRCHOW = SCALED | {"img_size": 224, "num_classes": 0, "mlp_ratio": 5.3375, "global_pool": ""}
VIRCHOW_2 = VIRCHOW | {"reg_tokens": 4}
UNI_2 = SCALED | SWIGLU | {"mlp_ratio": 2.66667 * 2, "no_embed_class": True, "reg_tokens": 8}


@pytest.fixture(autouse=True)
def _in_an_empty_folder_at_full_precision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(weights, "inference_precision", lambda _: torch.float32)


@torch.no_grad()
def randomised(network):
    generator = torch.Generator().manual_seed(0)
    for each in network.parameters():
        each.normal_(0, 0.3, generator=generator)
    return network.eval()


def timm_repository(folder, architecture, stored, on_the_page, colours=IMAGENET, **top):
    arguments = {"img_size": 224, "num_classes": 0} | SMALL | stored | on_the_page
    network = randomised(timm.create_model(architecture, **arguments))
    folder.mkdir(parents=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    about = {"input_size": [3, 224, 224], "fixed_input_size": True, "classifier": "head"}
    about |= dict(zip(("mean", "std"), colours, strict=False))
    config = {"architecture": architecture, "model_args": SMALL | stored, "pretrained_cfg": about}
    (folder / "config.json").write_text(json.dumps(config | top))
    return network


def transformers_repository(folder, kind, **more):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.AutoConfig.for_model(kind, **sizes, **more)
    network = randomised(transformers.AutoModel.from_config(config))
    network.save_pretrained(folder)
    return lambda images: network(images)[0]


def assert_agrees(encoder, tokens_of, colours, skin):
    crops, (mean, std) = torch.tensor(skin[None, :224, :224]), map(torch.tensor, colours)
    tokens = tokens_of(((crops / 255 - mean) / std).permute(0, 3, 1, 2))
    patches = encoder.window_maps(crops).flatten(1, 2)
    torch.testing.assert_close(patches, tokens[:, -patches.shape[1] :])
    torch.testing.assert_close(encoder.embed(crops), tokens[:, 0])


@pytest.mark.parametrize(
    ("repository", "architecture", "stored", "on_the_page", "colours"),
    [
        ("MahmoodLab/UNI", "vit_large_patch16_224", {}, SCALED, IMAGENET),
        ("MahmoodLab/UNI2-h", "vit_giant_patch14_224", {}, UNI_2, IMAGENET),
        ("paige-ai/Virchow", "vit_huge_patch14_224", VIRCHOW, SWIGLU, IMAGENET),
        ("paige-ai/Virchow2", "vit_huge_patch14_224", VIRCHOW_2, SWIGLU, IMAGENET),
        ("bioptimus/H-optimus-0", "vit_giant_patch14_reg4_dinov2", {}, {}, H_OPTIMUS),
    ],
)
def test_a_named_timm_encoder_is_built_as_its_page_says(
    repository, architecture, stored, on_the_page, colours, skin, tmp_path
):
    theirs = timm_repository(tmp_path / repository, architecture, stored, on_the_page, colours)
    encoder = fetch_encoder(repository.split("/")[1].lower(), SMALL)
    assert_agrees(encoder, theirs.forward_features, colours, skin)


@pytest.mark.parametrize(
    ("repository", "kind", "more", "colours"),
    [
        ("owkin/phikon", "vit", {"intermediate_size": 32}, IMAGENET),
        ("owkin/phikon-v2", "dinov2", {"patch_size": 16}, IMAGENET),
        ("kaiko-ai/midnight", "dinov2", {"use_swiglu_ffn": True, "image_size": 518}, [[0.5]] * 2),
    ],
)
def test_a_named_transformers_encoder_is_built_as_its_page_says(
    repository, kind, more, colours, skin, tmp_path
):
    theirs = transformers_repository(tmp_path / repository, kind, **more)
    assert_agrees(fetch_encoder(repository.split("/")[1], {}), theirs, colours, skin)


@pytest.mark.parametrize(
    "given",
    [
        {"mlp_layer": "SwiGLUPacked"},
        {"mlp_layer": "timm.layers.SwiGLUPacked", "act_layer": "torch.nn.SiLU"},
    ],
)
def test_a_copy_of_virchow_gets_silu(given, skin, tmp_path):
    theirs = timm_repository(tmp_path / "copy", "vit_huge_patch14_224", VIRCHOW_2, SWIGLU)
    assert_agrees(fetch_encoder("copy", given), theirs.forward_features, IMAGENET, skin)


@pytest.mark.parametrize(
    ("on_the_page", "given", "weight"),
    [
        ({"reg_tokens": 4, "no_embed_class": True}, {"no_embed_class": True}, "reg_token"),
        ({"init_values": 1e-5}, {"num_classes": 0}, "ls1.gamma"),
        ({}, {"init_values": 1e-5}, "ls1.gamma"),
    ],
)
def test_a_spare_or_missing_timm_weight_is_refused(on_the_page, given, weight, tmp_path):
    page = on_the_page | {"num_classes": 5}
    timm_repository(tmp_path / "a", "vit_base_patch16_224", {}, page, num_classes=5)
    with pytest.raises(HactError, match=weight):
        fetch_encoder("a", given)


@pytest.mark.parametrize("fault", ["register_tokens", "layernorm.weight"])
def test_a_spare_or_missing_transformers_weight_is_refused(fault, tmp_path):
    transformers_repository(tmp_path, "dinov2")
    weights = load_file(tmp_path / "model.safetensors")
    if weights.pop(fault, None) is None:
        weights[f"embeddings.{fault}"] = torch.ones(1, 4, 32)
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(HactError, match=fault):
        fetch_encoder(str(tmp_path), {"mean": IMAGENET[0], "std": IMAGENET[1]})


def test_an_encoders_colours_are_never_guessed(skin, tmp_path):
    timm_repository(tmp_path / "a", "vit_base_patch16_224", {}, {}, colours=())
    theirs = transformers_repository(tmp_path / "b", "dinov2")
    for folder in "ab":
        with pytest.raises(HactError, match=r"encoder\.mean"):
            fetch_encoder(folder, {})
    stated = {"image_mean": H_OPTIMUS[0], "image_std": H_OPTIMUS[1]}
    (tmp_path / "b/preprocessor_config.json").write_text(json.dumps(stated))
    assert_agrees(fetch_encoder("b", {}), theirs, H_OPTIMUS, skin)
    with pytest.raises(HactError, match="depth cannot be set"):
        fetch_encoder("b", {"depth": 2})


def test_a_setting_that_the_card_would_lose_is_refused(tmp_path, monkeypatch):
    transformers_repository(tmp_path / "owkin/phikon", "vit", hidden_act="relu")
    blank = pretrained.blank_encoder

    def forgetful(settings):
        kept = tuple(pair for pair in settings.arguments if pair[0] != "hidden_act")
        return blank(settings.model_copy(update={"arguments": kept}))

    monkeypatch.setattr(pretrained, "blank_encoder", forgetful)
    with pytest.raises(HactError, match="cannot keep"):
        fetch_encoder("Phikon", {})


def test_a_model_on_a_named_encoder_carries_its_licence(class_folders, skin, tmp_path):
    timm_repository(tmp_path / "paige-ai/Virchow2", "vit_huge_patch14_224", VIRCHOW_2, SWIGLU)
    options = {"mpp": 0.5, "arch": "encoder-fine", "epochs": 1, "encoder": "Virchow2"}
    folder = napari_hact.train(class_folders, tmp_path / "m", **options).folder
    analysis = napari_hact.classify(skin[:200, :200], 0.5, model=folder)
    assert "Virchow2: CC BY-NC-ND 4.0" in analysis.card.licence
    assert sum(analysis.probabilities.values()) == pytest.approx(1)
