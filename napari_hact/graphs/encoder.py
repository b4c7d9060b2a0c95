"""The convolutional encoder, run once over a whole region instead of once per node."""

import torch
from torch import Tensor, nn
from torchvision.models import resnet18

from napari_hact.images.tiling import TiledNetwork
from napari_hact.runtime.progress import Progress, silent


class Encoder(nn.Module):
    """ResNet-18, giving the maps of its last three stages."""

    STRIDES = (8, 16, 32)
    WIDTHS = (128, 256, 512)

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
        return tiled.maps(images, 1536, lambda done: progress("Describing the tissue", done))
