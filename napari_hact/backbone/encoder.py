"""What any encoder offers, and the ResNet that `--start imagenet` trains."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.resnet import ResNet18
from napari_hact.backbone.tiling import TiledNetwork, network_input
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.encoders import Head, ResNetSettings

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


class TunedEncoder(Encoder):
    """One that can be fine-tuned here."""

    width: int
    """Of the deepest map."""
    heads: Sequence[Head] = ()
    head: nn.Module

    def deepest(self, crops: Tensor) -> Tensor:
        """The last of `maps`, for crops that need no tiling. Differentiable."""
        raise NotImplementedError

    def unfreeze(self) -> None:
        """Let what is worth training train. The first layers are generic, and the dearest."""
        raise NotImplementedError

    def set_heads(self, heads: Sequence[Head]) -> None:
        """A head that it has already keeps its weights."""
        had = {each: self.head.get_submodule(each.name) for each in self.heads}
        layers = {each.name: had.get(each) or _blank_head(self.width, each) for each in heads}
        self.heads, self.head = tuple(heads), nn.ModuleDict(layers)

    def logits(self, features: Tensor) -> dict[str, Tensor]:
        """From the deepest map's features, or from means of them."""
        return {
            name: functional.linear(features.float(), *(each.float() for each in head.parameters()))
            for name, head in self.head.named_children()
        }


def _blank_head(width: int, head: Head) -> nn.Linear:
    layer = nn.Linear(width, len(head.classes))
    # A head of zeros sends no noise into the pretrained layers.
    nn.init.zeros_(layer.weight)
    return layer


class ResNetEncoder(TunedEncoder):
    """ResNet-18, giving the maps of its last three stages."""

    STRIDES = (8, 16, 32)
    window = 256
    width = ResNetSettings().widths[-1]
    spacings = tuple(Spacing(stride, 0) for stride in STRIDES)

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNet18()
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.trunk(images)[2:]

    def deepest(self, crops: Tensor) -> Tensor:
        like = next(self.parameters())
        return self(network_input(crops, like.device).to(like.dtype))[-1].permute(0, 2, 3, 1)

    def unfreeze(self) -> None:
        self.requires_grad_()
        nn.ModuleList([self.trunk.conv1, self.trunk.bn1]).requires_grad_(False)

    @torch.no_grad()
    def maps(self, images: Tensor, progress: Progress = silent) -> list[Tensor]:
        tiled = TiledNetwork(self, next(self.parameters()), self.STRIDES, halo=128, align=32)
        return tiled.maps(images, 1536, lambda done: progress(DESCRIBING, done))

    @torch.no_grad()
    def embed(self, crops: Tensor) -> Tensor:
        return self.deepest(crops).float().mean(dim=(1, 2))


class PerScale(Encoder):
    def __init__(self, encoders: Sequence[Encoder]) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)

    def at_scale(self, index: int) -> Encoder:
        encoder = self.encoders[index]
        assert isinstance(encoder, Encoder)
        return encoder
