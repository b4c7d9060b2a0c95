"""A small HoVer-style network (Graham et al., 2019) on three stages of ResNet-18."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.tiling import TiledNetwork
from napari_hact.images.grids import RGB, Floats
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.torch_libraries import resnet18


class NucleusMaps(NamedTuple):
    logit: Floats
    vertical: Floats
    horizontal: Floats
    types: NDArray[np.uint8] | None = None


def _conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _enlarge_onto(coarse: Tensor, fine: Tensor) -> Tensor:
    enlarged = functional.interpolate(coarse, scale_factor=2.0)
    return fine + enlarged[..., : fine.shape[-2], : fine.shape[-1]]


class NucleiNet(nn.Module):
    """Gives each pixel a nucleus logit and its vertical and horizontal place in that nucleus."""

    MPP = 0.5

    def __init__(self) -> None:
        super().__init__()
        self.trunk = resnet18()
        del self.trunk.layer4, self.trunk.fc
        self.from_16 = _conv(256, 128, kernel=1)
        self.at_8 = _conv(128, 64)
        self.at_4 = nn.Sequential(_conv(64, 64), _conv(64, 32))
        self.from_stem = _conv(64, 32, kernel=1)
        self.at_2 = nn.Sequential(_conv(32, 32), _conv(32, 32))
        self.head = nn.Sequential(nn.Conv2d(32, 3 * 4, 3, padding=1), nn.PixelShuffle(2))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        trunk = self.trunk
        stem = trunk.relu(trunk.bn1(trunk.conv1(images)))
        stride_4 = trunk.layer1(trunk.maxpool(stem))
        stride_8 = trunk.layer2(stride_4)
        decoded = self.from_16(trunk.layer3(stride_8))
        decoded = self.at_8(_enlarge_onto(decoded, stride_8))
        decoded = self.at_4(_enlarge_onto(decoded, stride_4))
        decoded = self.at_2(_enlarge_onto(decoded, self.from_stem(stem)))
        maps: Tensor = self.head(decoded)
        return maps[..., : images.shape[-2], : images.shape[-1]]

    @torch.no_grad()
    def maps(self, image: RGB, progress: Progress = silent, tile_size: int = 1280) -> NucleusMaps:
        tiled = TiledNetwork(lambda x: [self(x)], next(self.parameters()), [1], halo=96, align=16)
        on_tile = partial(progress, "Finding nuclei")
        (maps,) = tiled.maps(torch.tensor(image)[None], tile_size, on_tile)
        return NucleusMaps(*maps[0].permute(2, 0, 1).contiguous().cpu().numpy())
