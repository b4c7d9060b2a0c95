"""Running a convolutional network over an image of any size in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor

from napari_hact.images.grids import RGB, Shape

Window = tuple[slice, slice]

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)


class Tile(NamedTuple):
    core: Window
    """Cores cover the image once."""
    context: Window
    """The core and the halo around it, as far as the image goes."""


def tiles(shape: Shape, *, size: int, halo: int, align: int) -> list[Tile]:
    """Cut `shape` into even tiles of at most `size`, whose edges are multiples of `align`."""

    def spans(length: int) -> Iterator[tuple[slice, slice]]:
        step = ceil(length / ceil(length / size) / align) * align
        for start, stop in pairwise([*range(0, length, step), length]):
            yield slice(start, stop), slice(max(0, start - halo), min(length, stop + halo))

    return [
        Tile((rows[0], columns[0]), (rows[1], columns[1]))
        for rows, columns in product(spans(shape[0]), spans(shape[1]))
    ]


def network_input(images: RGB, device: torch.device) -> Tensor:
    """Turn a stack of RGB images into a standardised, channels-last batch."""
    batch = torch.tensor(images, device=device).float()
    batch -= batch.new_tensor(_IMAGENET_MEAN)
    batch /= batch.new_tensor(_IMAGENET_STD)
    return batch.permute(0, 3, 1, 2)


def run_tiled(
    network: Callable[[Tensor], Sequence[Tensor]],
    image: RGB,
    *,
    strides: Sequence[int],
    layout: Sequence[Tile],
    like: Tensor,
    on_tile: Callable[[float], None],
) -> list[Tensor]:
    """Stitch the network's maps, one (channels, rows, columns) tensor for each of `strides`.

    The network's input gets the device and precision of `like`; the maps are float32.
    """
    maps: list[Tensor] = []
    for done, tile in enumerate(layout):
        on_tile(done / len(layout))
        outputs = network(network_input(image[tile.context][None], like.device).to(like.dtype))
        maps = maps or [
            torch.empty(
                output.shape[1], *(ceil(n / s) for n in image.shape[:2]), device=like.device
            )
            for output, s in zip(outputs, strides, strict=True)
        ]
        for whole, output, stride in zip(maps, outputs, strides, strict=True):
            core = [slice(span.start // stride, ceil(span.stop / stride)) for span in tile.core]
            rows, columns = (
                slice(span.start - seen.start // stride, span.stop - seen.start // stride)
                for span, seen in zip(core, tile.context, strict=True)
            )
            whole[:, core[0], core[1]] = output[0, :, rows, columns]
    return maps
