"""ResNet-18 (He et al., 2016) without its classifier, under the names that its weights go by."""

from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = _convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _convolution(width, width, 3), nn.BatchNorm2d(width)
        self.downsample = (
            nn.Sequential(_convolution(inputs, width, 1, stride), nn.BatchNorm2d(width))
            if stride > 1
            else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        own = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return own.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """With its first few `stages`."""

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self._stages = [f"layer{number}" for number in range(1, stages + 1)]
        for index, name in enumerate(self._stages):
            width = 64 * 2**index
            blocks = ResidualBlock(max(64, width // 2), width), ResidualBlock(width, width)
            self.add_module(name, nn.Sequential(*blocks))

    def forward(self, images: Tensor) -> list[Tensor]:
        """The stem's map at a stride of 2, and then each stage's."""
        maps = [self.bn1(self.conv1(images)).relu_()]
        x = self.maxpool(maps[0])
        for name in self._stages:
            maps.append(x := self.get_submodule(name)(x))
        return maps
