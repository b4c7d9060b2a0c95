from copy import deepcopy

import numpy as np
import pytest
import torch

from napari_hact.backbone.int8 import in_int8
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.entities import nuclei
from napari_hact.entities.stain import normalise
from napari_hact.images.picture import Picture
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.weights import load_weights
from napari_hact.spec.preprocessing import NucleiSettings, StainSettings
from napari_hact.training.evaluation.scores import instance_scores
from napari_hact.training.fit.equalising import equalise


@pytest.fixture
def exact():
    return load_weights(NucleiNet(typed=True), BUNDLED / "nuclei.safetensors", torch.device("cpu"))


def found(pixels, network):
    region = Picture(normalise(pixels, StainSettings())).region(0.5)
    return nuclei.find_nuclei(region, np.ones((1, 1), bool), network, NucleiSettings())


@pytest.mark.parametrize("shape", [(401, 473), (199, 250)])
def test_integers_find_the_nuclei_that_floats_do(shape, exact, skin):
    pixels = skin[-shape[0] :, -shape[1] :]
    ours, theirs = found(pixels, in_int8(deepcopy(exact))), found(pixels, exact)
    assert len(theirs) > 30
    assert min(instance_scores(theirs.labels, ours.labels)) > 0.9
    assert np.mean(ours.typed_like(theirs).types.names == ours.types.names) > 0.93


@pytest.mark.parametrize("shape", [(1, 1), (3, 90), (90, 17)])
def test_a_sliver_has_maps_of_its_own_shape(shape, exact, skin):
    assert in_int8(exact).maps(skin[: shape[0], : shape[1]]).logit.shape == shape


def test_equalising_changes_the_weights_and_no_output(exact, skin):
    before, weight = exact.maps(skin[:96, :96]), exact.trunk.bn1.weight.clone()
    equalise(exact, [skin[100:164, 200:264]])
    after = exact.maps(skin[:96, :96])
    assert not torch.allclose(weight, exact.trunk.bn1.weight, rtol=0.05)
    for name in ("logit", "vertical", "type_logits"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=0.02)


def test_strips_leave_no_seams(model, skin, monkeypatch):
    whole = found(skin, model.nuclei)
    monkeypatch.setattr(nuclei, "_STRIP_PIXELS", 1)
    assert min(instance_scores(whole.labels, found(skin, model.nuclei).labels)) > 0.995
