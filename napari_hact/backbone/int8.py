"""Running the nuclei network in 8-bit integers, on the oneDNN that comes with torch.

Every map between two convolutions is a whole number of `STEP`s from 0 to 255, so storing it is
also its ReLU. Training has scaled each channel to fill that range.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.backbone.resnet import ResidualBlock
from napari_hact.runtime.device import device_of, has_onednn
from napari_hact.runtime.weights import folded, for_inference

STEP = 1 / 64
# With more, two products can overflow on processors that add them in 16 bits.
_LARGEST_WEIGHT = 63
# A step and a zero point. Standardised pixels lie between -2.2 and 2.7.
_UNSIGNED, _SIGNED, _PIXELS = (STEP, 0), (2 * STEP, 128), (0.019, 114)


def in_int8(network: NucleiNet) -> NucleiNet:
    """Only x86 processors have these operations, so other devices keep to floating point."""
    if not has_onednn(device_of(network)):
        return for_inference(network)
    for name, module in reversed(list(folded(network).named_modules())):
        if isinstance(module, ResidualBlock):
            network.set_submodule(name, _Block(module))
        elif isinstance(module, nn.MaxPool2d):
            network.set_submodule(name, _MaxPool())
        elif isinstance(module, nn.Conv2d):
            kind: _Output = "signed" if "downsample" in name else "unsigned"
            network.set_submodule(name, _Convolution(module, "float" if "head" in name else kind))
    return network.requires_grad_(False)


_Output = Literal["unsigned", "signed", "float"]


class _Convolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, output: _Output) -> None:
        super().__init__()
        self.bias, weight = convolution.bias, convolution.weight.contiguous()
        self._geometry = convolution.stride, convolution.padding, convolution.dilation, 1
        self._input = _PIXELS if convolution.in_channels == 3 else _UNSIGNED
        self._output = {
            "unsigned": (*_UNSIGNED, None),
            "signed": (*_SIGNED, None),
            "float": (1.0, 0, torch.float32),
        }[output]
        steps = weight.abs().amax(dim=(1, 2, 3)).clamp(min=1e-9) / _LARGEST_WEIGHT
        whole = (weight / steps[:, None, None, None]).round().to(torch.int8)
        packed = torch.ops.onednn.qconv_prepack(whole, steps, *self._input, *self._geometry)
        self._weight = packed, steps, torch.zeros(len(steps), dtype=torch.long)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_floating_point():
            x = x.div(_PIXELS[0]).add_(_PIXELS[1] + 0.5).to(torch.uint8)
        given = x, *self._input, *self._weight, self.bias, *self._geometry, *self._output
        return torch.ops.onednn.qconv2d_pointwise(*given, "none", [], "")

    def added_to(self, shortcut: Tensor, steps: tuple[float, int], x: Tensor) -> Tensor:
        """It overwrites the `shortcut`."""
        given = x, *self._input, *self._weight, shortcut, self.bias, *self._geometry, *self._output
        return torch.ops.onednn.qconv2d_pointwise.binary(*given, *steps, "sum", 1, "none", [], "")


class _Block(nn.Module):
    def __init__(self, block: ResidualBlock) -> None:
        super().__init__()
        assert isinstance(block.conv2, _Convolution)
        self.first, self.second, self.shortcut = block.conv1, block.conv2, block.downsample
        self._steps = _UNSIGNED if isinstance(self.shortcut, nn.Identity) else _SIGNED

    def forward(self, x: Tensor) -> Tensor:
        inner = self.first(x)
        return self.second.added_to(self.shortcut(x), self._steps, inner)


class _MaxPool(nn.Module):
    """torch's own also finds where each maximum is, which takes longer than a convolution."""

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        x = x[:, :-2:2].maximum(x[:, 1:-1:2]).maximum(x[:, 2::2])
        x = x[:, :, :-2:2].maximum(x[:, :, 1:-1:2]).maximum(x[:, :, 2::2])
        return x.permute(0, 3, 1, 2)
