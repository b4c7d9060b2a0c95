"""The encoder that is trained here, and what any encoder offers."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models import resnet18

from napari_hact.graphs.multiscale import N_SCALES
from napari_hact.images.tiling import TiledNetwork, network_input
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.settings import Settings

DESCRIBING = "Describing the tissue"


class Spacing(NamedTuple):
    """Where a map's cells lie among the image's pixels."""

    stride: float
    first_centre: float


class Encoder(nn.Module):
    """It takes stacks of 8-bit RGB images."""

    window: int
    """The side of a crop."""
    spacings: Sequence[Spacing]

    def maps(self, images: Tensor, progress: Progress = silent) -> list[Tensor]:
        """Shallowest first, by image, row, column and channel."""
        raise NotImplementedError

    def embed(self, crops: Tensor) -> Tensor:
        """One vector for each crop."""
        raise NotImplementedError

    def at_scale(self, index: int) -> "Encoder":
        return self


class ResNetEncoder(Encoder):
    """ResNet-18, giving the maps of its last three stages."""

    STRIDES = (8, 16, 32)
    WIDTHS = (128, 256, 512)
    window = 256
    spacings = tuple(Spacing(stride, 0) for stride in STRIDES)

    def __init__(self) -> None:
        super().__init__()
        self.trunk = resnet18()
        del self.trunk.fc
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> list[Tensor]:
        trunk = self.trunk
        stem = trunk.maxpool(trunk.relu(trunk.bn1(trunk.conv1(images))))
        stride_8 = trunk.layer2(trunk.layer1(stem))
        stride_16 = trunk.layer3(stride_8)
        return [stride_8, stride_16, trunk.layer4(stride_16)]

    @torch.no_grad()
    def maps(self, images: Tensor, progress: Progress = silent) -> list[Tensor]:
        tiled = TiledNetwork(self, next(self.parameters()), self.STRIDES, halo=128, align=32)
        return tiled.maps(images, 1536, lambda done: progress(DESCRIBING, done))

    @torch.no_grad()
    def embed(self, crops: Tensor) -> Tensor:
        like = next(self.parameters())
        return self(network_input(crops, like.device).to(like.dtype))[-1].float().mean(dim=(2, 3))


class PerScale(Encoder):
    def __init__(self, encoders: Sequence[Encoder]) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)

    def at_scale(self, index: int) -> Encoder:
        encoder = self.encoders[index]
        assert isinstance(encoder, Encoder)
        return encoder


class ResNetSettings(Settings):
    kind: Literal["resnet18"] = "resnet18"
    per_scale: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        return ResNetEncoder.WIDTHS

    def blank(self) -> Encoder:
        if self.per_scale:
            return PerScale([ResNetEncoder() for _ in range(N_SCALES)])
        return ResNetEncoder()
