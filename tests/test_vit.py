import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_hact.backbone import vit
from napari_hact.backbone.building import blank_encoder
from napari_hact.backbone.pretrained import timm_model
from napari_hact.runtime.weights import load_weights
from napari_hact.spec.encoders import Head


@pytest.fixture(scope="module")
def encoder(model):
    """In full precision."""
    blank = blank_encoder(model.card.preprocessing.encoder)
    return load_weights(blank, model.file("encoder"), torch.device("cpu"))


def test_it_computes_what_timms_dinov2_does(hub, skin):
    name, side = "vit_small_patch14_dinov2.lvd142m", vit.POSITIONS * vit.PATCH
    ours = vit.VitEncoder()
    ours.load_state_dict(vit.weights_from_timm(timm_model(name, {}, pretrained=True).state_dict()))
    theirs = timm_model(name, {"img_size": side}, pretrained=True).eval()
    window = torch.tensor(skin[None, :side, :side])
    with torch.no_grad():
        expected = theirs.forward_features(vit._standardised(window).permute(0, 3, 1, 2))[:, 1:]
        assert torch.allclose(ours.deepest(window).flatten(1, 2), expected, atol=1e-3)


@given(st.integers(1, 2000))
def test_windows_cover_every_patch_and_hardly_overlap(length):
    size, starts = vit._windows(length)
    covered = np.bincount(np.add.outer(starts, range(size)).ravel())
    assert size <= vit.POSITIONS
    assert (len(covered), covered.min()) == (length, 1)
    assert covered.sum() - length < len(starts)


def test_each_window_lands_in_its_own_place(encoder, skin):
    images = torch.tensor(np.stack([skin[:140, :448], skin[200:340, :448]]))
    _, deep = encoder.maps(images)
    assert deep.shape == (2, 10, 32, vit.WIDTH)
    assert torch.allclose(deep[1, :, 16:], encoder.deepest(images[1:, :, 224:])[0], atol=1e-3)
    assert encoder.maps(images[:1, :5, :29])[0].shape == (1, 1, 3, vit.WIDTH)


def test_a_colour_cast_changes_nothing(encoder, skin):
    plain = skin[None, :196, :196].clip(max=254)
    tinted = np.uint8(np.rint(plain * [0.9, 1.0, 0.75]))
    first, second = (encoder.embed(torch.tensor(each)) for each in (plain, tinted))
    assert torch.cosine_similarity(first, second) > 0.995


def test_a_head_keeps_its_weights_only_for_the_same_classes():
    same, other = (Head(name="diagnosis", classes=names) for names in (("A", "B"), ("A", "C")))
    encoder = vit.VitEncoder([same, Head(name="organ", classes=("skin", "breast"))])
    torch.nn.init.ones_(encoder.head["diagnosis"].weight)
    encoder.set_heads([same])
    assert list(encoder.head) == ["diagnosis"]
    assert encoder.head["diagnosis"].weight.all()
    encoder.set_heads([other])
    assert not encoder.head["diagnosis"].weight.any()
