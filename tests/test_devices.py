"""None of these needs napari. Those without a GPU stand in for one as far as they can."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_hact
from napari_hact.backbone.encoder import ResNetEncoder
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.backbone.tiling import TiledNetwork
from napari_hact.graphs.pooling import ORIENTATIONS, encode, pool
from napari_hact.graphs.structure import Footprints
from napari_hact.runtime import device as devices
from napari_hact.runtime.bundled import BUNDLED_MODELS
from napari_hact.runtime.device import choose_device, inference_precision, list_devices
from napari_hact.runtime.errors import HactError
from napari_hact.runtime.weights import for_inference, load_weights


@pytest.mark.skipif(choose_device().type == "cpu", reason="needs a GPU")
@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_a_gpu_agrees_with_the_cpu(name, skin):
    gpu, cpu = (napari_hact.classify(skin, 0.5, model=name, device=d) for d in ("auto", "cpu"))
    assert gpu.probabilities == pytest.approx(cpu.probabilities, abs=0.05)
    assert gpu.n_nuclei == pytest.approx(cpu.n_nuclei, rel=0.02)


@pytest.fixture
def cards(monkeypatch):
    """Stand in for NVIDIA cards, each with the error that using it raises, or None."""
    ones = torch.ones

    def install(errors, mps=False):
        def ones_on_a_card(*shape, device=None, **options):
            if str(device).startswith("cuda") and (error := errors[torch.device(device).index]):
                raise RuntimeError(error)
            return ones(*shape, **options)

        monkeypatch.setattr(torch, "ones", ones_on_a_card)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        devices._fault.cache_clear()

    yield install
    devices._fault.cache_clear()


def test_an_unusable_card_leaves_the_work_to_the_cpu_and_says_why(cards, skin):
    cards(["The NVIDIA driver on your system is too old.\nA long trace follows."])
    reason = "torch cannot use the NVIDIA card cuda:0: The NVIDIA driver on your system is too old."
    assert list_devices() == (["cpu"], reason)
    with pytest.warns(UserWarning, match="too old. Running on cpu"):
        assert napari_hact.classify(skin[:200, :240], 0.5).n_nuclei > 0
    with pytest.raises(HactError, match="too old"):
        choose_device("cuda")


def test_a_card_that_works_is_chosen_over_one_that_does_not(cards):
    cards(["CUDA error: no kernel image is available", None])
    assert list_devices().usable == ["cuda:1", "cpu"]
    with pytest.warns(UserWarning, match="no kernel image"):
        assert choose_device() == torch.device("cuda:1")


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(1, True, "cuda"), (0, True, "mps")])
def test_a_gpu_is_chosen_and_gets_half_precision(cuda, mps, chosen, cards):
    cards([None] * cuda, mps)
    assert (choose_device().type, inference_precision(choose_device())) == (chosen, torch.float16)


def test_half_precision_gives_the_same_answer(model, skin):
    nuclei = load_weights(NucleiNet(typed=True), model.file("nuclei"), model.device)
    networks = {"nuclei": for_inference(nuclei).half(), "encoder": deepcopy(model.encoder).half()}
    half, usual = (
        napari_hact.classify(skin[:200, :240], 0.5, model=each)
        for each in (replace(model, **networks), model)
    )
    assert half.probabilities == pytest.approx(usual.probabilities, abs=0.05)
    assert half.n_nuclei == pytest.approx(usual.n_nuclei, abs=2)


@pytest.mark.parametrize("shape", [(4, 296), (296, 4), (22, 22), (33, 64)])
def test_reduced_precision_holds_for_thin_images(shape, model, skin):
    images = torch.tensor(skin[: shape[0], : shape[1]]).expand(4, -1, -1, -1)
    torch.manual_seed(0)
    # The transformer's rounding error is about 0.035 on images of any shape.
    for encoder, limit in ((for_inference(ResNetEncoder()), 0.05), (model.encoder, 0.08)):
        reduced, full = (each.maps(images)[-1] for each in (encoder, deepcopy(encoder).float()))
        assert (reduced - full).norm() < limit * full.norm()


def test_encoding_and_pooling_never_leave_the_device(skin):
    """A meta tensor holds no values, so copying one back to the CPU would raise."""
    views = encode(skin, (200, 236), ResNetEncoder().eval().half().to("meta"), ORIENTATIONS)
    features = pool(views, -1, Footprints(np.ones((3, 2)), np.array([0, 1, 1]), 2))
    assert (features.device.type, features.shape) == ("meta", (2, ResNetEncoder.width))


@pytest.mark.parametrize("room", [10**9, 600_000, 100_000, 10])
def test_too_little_memory_shrinks_the_batch_and_then_the_tiles(room, skin):
    def run(room):
        def network(batch):
            if batch[:, 0].numel() > room:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return [torch.nn.functional.avg_pool2d(batch, 9, 8, 4)]

        images = torch.tensor(np.stack([skin, skin[::-1]] * 2))
        return TiledNetwork(network, torch.ones(1), [8], halo=8, align=8).maps(images, 1024, float)

    if room > 10:
        torch.testing.assert_close(run(room), run(10**9))
    else:
        with pytest.raises(HactError, match="out of memory"):
            run(room)
