"""Running a convolutional network over an image of any size in bounded memory."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from math import ceil, prod

import torch
from torch import Tensor

from napari_hact.images.grids import RGB
from napari_hact.images.tiling import tiles
from napari_hact.runtime.device import without_onednn
from napari_hact.runtime.errors import HactError

_BATCH_PIXELS = {"cpu": 1_000_000, "gpu": 16_000_000}
_SMALLEST_TILE = 256
_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)


def network_input(images: RGB | Tensor, device: torch.device) -> Tensor:
    """Turn a stack of RGB images into a standardised, channels-last batch."""
    batch = (images if isinstance(images, Tensor) else torch.tensor(images)).to(device).float()
    # Whole rows at a time: a broadcast over three channels is several times slower.
    rows, width = batch.contiguous().flatten(2), batch.shape[2]
    rows -= rows.new_tensor(_IMAGENET_MEAN).repeat(width)
    rows /= rows.new_tensor(_IMAGENET_STD).repeat(width)
    return rows.view(batch.shape).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class TiledNetwork:
    network: Callable[[Tensor], Sequence[Tensor]]
    like: Tensor
    """The network's input gets its device and precision."""
    strides: Sequence[int]
    halo: int
    align: int
    precision: torch.dtype = torch.float32
    """Of the stitched maps."""

    def maps(self, images: Tensor, size: int, on_tile: Callable[[float], None]) -> list[Tensor]:
        """For each stride, maps by image, row, column and channel.

        When the device runs out of memory, the batches shrink, and then the tiles.
        """
        pixels = _BATCH_PIXELS["cpu" if self.like.device.type == "cpu" else "gpu"]
        batch = min(len(images), max(1, pixels // prod(min(n, size) for n in images.shape[1:3])))
        while True:
            try:
                return self._stitched(images, size, batch, on_tile)
            except RuntimeError as error:
                # Only CUDA has an error type for it.
                if "out of memory" not in str(error):
                    raise
                if batch == 1 and size <= _SMALLEST_TILE:
                    raise HactError(
                        "The graphics card is out of memory. Outline less, or use the device cpu."
                    ) from error
            batch, size = (batch // 2, size) if batch > 1 else (1, size // 2)

    def _stitched(
        self, images: Tensor, size: int, batch: int, on_tile: Callable[[float], None]
    ) -> list[Tensor]:
        count, height, width, _ = images.shape
        layout = tiles((height, width), size=size, halo=self.halo, align=self.align)
        steps = list(product(layout, (slice(n, n + batch) for n in range(0, count, batch))))
        maps: list[Tensor] = []
        for done, (tile, some) in enumerate(steps):
            on_tile(done / len(steps))
            seen = network_input(images[some, *tile.context], self.like.device)
            outputs = [each.permute(0, 2, 3, 1) for each in self._run(seen)]
            maps = maps or [
                seen.new_empty(
                    count, ceil(height / s), ceil(width / s), output.shape[3], dtype=self.precision
                )
                for output, s in zip(outputs, self.strides, strict=True)
            ]
            for whole, output, stride in zip(maps, outputs, self.strides, strict=True):
                core = [slice(span.start // stride, ceil(span.stop / stride)) for span in tile.core]
                rows, columns = (
                    slice(span.start - around.start // stride, span.stop - around.start // stride)
                    for span, around in zip(core, tile.context, strict=True)
                )
                whole[some, core[0], core[1]] = output[:, rows, columns]
        return maps

    def _run(self, batch: Tensor) -> Sequence[Tensor]:
        # On some Xeons, oneDNN's bfloat16 is unreliable for maps that shrink to one cell across.
        is_thin = self.like.dtype == torch.bfloat16 and min(batch.shape[2:]) <= self.align
        with without_onednn() if is_thin else nullcontext():
            return self.network(batch.to(self.like.dtype))
