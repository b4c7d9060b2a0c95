"""DINOv2's small vision transformer (Oquab et al., 2024), with a dense head for each task."""

from collections.abc import Sequence
from itertools import product
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.encoder import DESCRIBING, Spacing, TunedEncoder
from napari_hact.runtime.device import has_onednn
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.encoders import Head, VitSettings

PATCH = 14
WIDTH = VitSettings().widths[-1]
POSITIONS = 18
"""Along the side of the largest window, in patches."""

_DEPTH, _ATTENTION_HEADS = 12, 6
_FROZEN_BLOCKS = 4
_PATCHES_AT_ONCE = {"cpu": 2_000, "gpu": 64_000}
# Without a floor, the noise of bare glass would be stretched into texture.
_MIN_VARIANCE = 6.0**2


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        # In float32 torch would call MKL, which runs at half this speed on AMD's processors.
        is_plain = input.dtype == self.weight.dtype == torch.float32
        if (
            is_plain
            and not torch.is_grad_enabled()
            and not torch.is_autocast_enabled("cpu")
            and has_onednn(input.device)
        ):
            return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return super().forward(input)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6), nn.LayerNorm(WIDTH, eps=1e-6)
        self.qkv, self.proj = Linear(WIDTH, 3 * WIDTH), Linear(WIDTH, WIDTH)
        self.fc1, self.fc2 = Linear(WIDTH, 4 * WIDTH), Linear(4 * WIDTH, WIDTH)
        self.ls1, self.ls2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(x)).unflatten(2, (3, _ATTENTION_HEADS, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        # On a CPU, for windows this small, two products beat the fused kernel.
        weights = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1)
        x = x.addcmul(self.ls1, self.proj((weights @ value).transpose(1, 2).flatten(2)))
        return x.addcmul(self.ls2, self.fc2(functional.gelu(self.fc1(self.norm2(x)))))


class VitEncoder(TunedEncoder):
    """It reads an image in windows, and standardises the colours of each by itself."""

    window = 14 * PATCH
    spacings = (Spacing(PATCH, (PATCH - 1) / 2),) * 2
    width = WIDTH

    def __init__(self, heads: Sequence[Head] = ()) -> None:
        super().__init__()
        self.patch_embed = nn.Linear(3 * PATCH**2, WIDTH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, WIDTH, POSITIONS, POSITIONS))
        self.blocks = nn.ModuleList(Block() for _ in range(_DEPTH))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.set_heads(heads)

    def forward(self, windows: Tensor) -> list[Tensor]:
        """The maps of the last frozen block and of the last block. Sides are whole patches."""
        grid = windows.shape[1] // PATCH, windows.shape[2] // PATCH
        patches = _standardised(windows).unflatten(1, (-1, PATCH)).unflatten(3, (-1, PATCH))
        patches = patches.transpose(2, 3).flatten(3).flatten(1, 2).to(self.cls_token.dtype)
        positions = functional.interpolate(self.pos_embed.float(), grid, mode="bicubic")
        x = self.patch_embed(patches) + positions.flatten(2).mT.to(patches.dtype)
        x, maps = torch.hstack([self.cls_token.expand(len(x), -1, -1), x]), []
        for done, block in enumerate(self.blocks, start=1):
            x = block(x)
            if done == _FROZEN_BLOCKS:
                maps.append(functional.layer_norm(x, (WIDTH,)))
        return [each[:, 1:].unflatten(1, grid) for each in (*maps, self.norm(x))]

    def deepest(self, crops: Tensor) -> Tensor:
        return self(crops)[-1]

    def unfreeze(self) -> None:
        self.requires_grad_(False)
        for module in (self.blocks[_FROZEN_BLOCKS:], self.norm, self.head):
            module.requires_grad_()

    @torch.no_grad()
    def maps(self, images: Tensor, progress: Progress = silent) -> list[Tensor]:
        count, height, width, _ = images.shape
        padded = functional.pad(images, (0, 0, 0, -width % PATCH, 0, -height % PATCH), value=255)
        grid = ceil(height / PATCH), ceil(width / PATCH)
        (rows, tops), (columns, lefts) = map(_windows, grid)
        places = [
            (n, slice(top, top + rows), slice(left, left + columns))
            for n, top, left in product(range(count), tops, lefts)
        ]
        patches = padded.unflatten(1, (-1, PATCH)).unflatten(3, (-1, PATCH))
        sums = torch.zeros(2, count, *grid, WIDTH, device=images.device)
        seen = torch.zeros(count, *grid, 1, device=images.device)
        step = _PATCHES_AT_ONCE["cpu" if images.is_cpu else "gpu"] // (rows * columns)
        for done in range(0, len(places), step):
            progress(DESCRIBING, done / len(places))
            some = places[done : done + step]
            windows = torch.stack([patches[n, down, :, across] for n, down, across in some])
            found = torch.stack(self(windows.flatten(3, 4).flatten(1, 2)), dim=1)
            for place, each in zip(some, found, strict=True):
                sums[:, *place] += each
                seen[place] += 1
        return list(sums.div_(seen))

    @torch.no_grad()
    def embed(self, crops: Tensor) -> Tensor:
        return self.deepest(crops.to(self.cls_token.device)).float().mean(dim=(1, 2))


def _windows(length: int) -> tuple[int, list[int]]:
    """The size and the starts of the fewest equal windows that cover `length` patches."""
    count = ceil(length / POSITIONS)
    size = ceil(length / count)
    return size, np.linspace(0, length - size, count).round().astype(int).tolist()


def _standardised(windows: Tensor) -> Tensor:
    """Pure white is what an outline or a scanner left out, so it has no say."""
    pixels = windows.float()
    sample = pixels[:, ::3, ::3].flatten(1, 2)
    counted = (sample.sum(dim=2) < 3 * 255).float()[:, None] + 1e-6
    counted /= counted.sum(dim=2, keepdim=True)
    with torch.autocast(windows.device.type, enabled=False):
        mean = counted @ sample
        spread = (counted @ (sample - mean).square() + _MIN_VARIANCE).sqrt()
    # Whole rows at a time: a broadcast over three channels is several times slower.
    mean, spread = (each.repeat(1, 1, windows.shape[2]) for each in (mean, spread))
    return ((pixels.flatten(2) - mean) / spread).clamp_(-4, 4).view(windows.shape)


def weights_from_timm(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm's DINOv2-S under the names used here, with positions for the largest window."""
    for part in (".attn", ".mlp", ".gamma"):
        state = {name.replace(part, ""): tensor for name, tensor in state.items()}
    first, grid = state["pos_embed"][:, :1], state["pos_embed"][:, 1:].mT
    grid = grid.unflatten(2, (round(grid.shape[2] ** 0.5), -1))
    return state | {
        "cls_token": state["cls_token"] + first,
        "pos_embed": functional.interpolate(grid, POSITIONS, mode="bicubic", antialias=True),
        "patch_embed.weight": state.pop("patch_embed.proj.weight").permute(0, 2, 3, 1).flatten(1),
        "patch_embed.bias": state.pop("patch_embed.proj.bias"),
    }
