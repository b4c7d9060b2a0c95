"""Stand-ins for HoVer-Net's published weights."""

from zlib import crc32

import torch
from torch.nn import functional

from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.backbone.tiling import network_input
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.weights import load_weights


def seeded_state(network):
    """Weights that depend only on each tensor's name and shape, so another code can have them."""
    state = {}
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and "unpool" not in name:
            steps = torch.arange(tensor.numel(), dtype=torch.float64)
            noise = ((steps + crc32(name.encode()) % 1000).sin() * 43758.5453).frac().float()
            spread = (3 / tensor[0].numel()) ** 0.5 if tensor.ndim == 4 else 0.2
            is_gain = name.endswith(("bn.weight", "running_var"))
            state[name] = noise.view(tensor.shape) * spread + is_gain
    return state


def imitation():
    """A `forward` that answers with the small network's nuclei. Dark ones are of type 2."""
    small = load_weights(NucleiNet(typed=True), BUNDLED / "nuclei.safetensors", torch.device("cpu"))

    def forward(self, windows):
        halved = functional.avg_pool2d(windows.float().cpu(), 2)
        with torch.autocast("cpu", enabled=False):
            maps, _ = small(network_input(255 * halved.permute(0, 2, 3, 1), halved.device))
        is_dark = (halved[:, :1] < 0.43).float()
        maps = functional.interpolate(
            torch.hstack([maps, is_dark]), scale_factor=2, mode="bilinear"
        )
        logit, vertical, horizontal, dark = maps[..., 46:-46, 46:-46].split(1, dim=1)
        return {
            "np": torch.hstack([0 * logit, logit]),
            "hv": torch.hstack([horizontal, vertical]),
            "tp": torch.hstack([0 * dark, 1 - dark, dark, *[0 * dark] * 3]),
        }

    return forward
