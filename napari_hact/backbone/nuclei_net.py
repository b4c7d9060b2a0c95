"""A small HoVer-style network (Graham et al., 2019) on three stages of ResNet-18."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.resnet import ResNet18
from napari_hact.backbone.tiling import TiledNetwork
from napari_hact.images.grids import RGB, Floats
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.preprocessing import NUCLEUS_TYPES


class NucleusMaps(NamedTuple):
    logit: Floats
    vertical: Floats
    horizontal: Floats
    types: NDArray[np.uint8] | None = None
    """HoVer-Net's, for each pixel."""
    type_logits: Floats | None = None
    """The small network's, on a coarser grid."""


def _conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _enlarge_onto(coarse: Tensor, fine: Tensor) -> Tensor:
    enlarged = functional.interpolate(coarse, scale_factor=2.0)
    return _add(enlarged[..., : fine.shape[-2], : fine.shape[-1]], fine)


def _add(one: Tensor, other: Tensor) -> Tensor:
    """8-bit maps stop at 255, instead of wrapping around."""
    return one + other if one.is_floating_point() else (~one).minimum(other).add_(one)


class TypeBranch(nn.Module):
    """The tissue around a nucleus decides much of its type, so this looks further than the rest."""

    STRIDE = 4

    def __init__(self) -> None:
        super().__init__()
        self.from_16 = _conv(256, 96, kernel=1)
        self.context = _conv(96, 96, dilation=2)
        self.from_8 = _conv(128, 96, kernel=1)
        self.at_8 = _conv(96, 32)
        self.at_4 = _conv(32, 32)
        self.head = nn.Conv2d(32, len(NUCLEUS_TYPES), 1)

    def forward(self, stride_16: Tensor, stride_8: Tensor, decoded_4: Tensor) -> Tensor:
        own = self.from_16(stride_16)
        joined = self.at_8(_enlarge_onto(_add(own, self.context(own)), self.from_8(stride_8)))
        return self.head(self.at_4(_enlarge_onto(joined, decoded_4)))


class NucleiNet(nn.Module):
    """Gives each pixel a nucleus logit and its vertical and horizontal place in that nucleus."""

    MPP = 0.5

    def __init__(self, *, typed: bool = False) -> None:
        super().__init__()
        self.trunk = ResNet18(stages=3)
        self.from_16 = _conv(256, 128, kernel=1)
        self.at_8 = _conv(128, 64)
        self.at_4 = nn.Sequential(_conv(64, 64), _conv(64, 32))
        self.from_stem = _conv(64, 32, kernel=1)
        self.at_2 = nn.Sequential(_conv(32, 32), _conv(32, 32))
        self.head = nn.Sequential(nn.Conv2d(32, 3 * 4, 3, padding=1), nn.PixelShuffle(2))
        self.types = TypeBranch() if typed else None
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The three maps, and then the types' logits if it has that branch."""
        stem, stride_4, stride_8, stride_16 = self.trunk(images)
        decoded_8 = self.at_8(_enlarge_onto(self.from_16(stride_16), stride_8))
        decoded_4 = self.at_4(_enlarge_onto(decoded_8, stride_4))
        decoded_2 = self.at_2(_enlarge_onto(decoded_4, self.from_stem(stem)))
        maps = self.head(decoded_2)[..., : images.shape[-2], : images.shape[-1]]
        return [maps, self.types(stride_16, stride_8, decoded_4)] if self.types else [maps]

    @torch.no_grad()
    def maps(self, image: RGB, progress: Progress = silent, tile_size: int = 1280) -> NucleusMaps:
        strides = [1, TypeBranch.STRIDE] if self.types else [1]
        tiled = TiledNetwork(self, next(self.parameters()), strides, 96, 16, torch.float16)
        on_tile = partial(progress, "Finding nuclei")
        maps, *types = tiled.maps(torch.tensor(image)[None], tile_size, on_tile)
        logit, vertical, horizontal = maps[0].permute(2, 0, 1).cpu().numpy()
        logits = types[0][0].float().cpu().numpy() if types else None
        return NucleusMaps(logit, vertical, horizontal, type_logits=logits)
