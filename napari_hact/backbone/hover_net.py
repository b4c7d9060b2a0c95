"""The full HoVer-Net (Graham et al., 2019), and fetching its published weights."""

from collections import OrderedDict
from collections.abc import Mapping
from itertools import product
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.nuclei_net import NucleusMaps
from napari_hact.images.grids import RGB
from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import ModelError, explaining
from napari_hact.runtime.files import cache_folder, replacing, sha256
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.weights import Foreign, fill_from_checkpoint, read_checkpoint, save_weights
from napari_hact.spec.preprocessing import HOVER_MPP, HoverSettings

# For each mode: the decoder's kernel, and the side of a window and of its output.
_MODES = {"fast": (3, 256, 164), "original": (5, 270, 80)}
_GROWTH = 32
REPOSITORY = "TIACentre/TIAToolbox_pretrained_weights"
PUBLISHED = {
    "hovernet_fast-pannuke": "CC BY-NC-SA 4.0",
    "hovernet_fast-monusac": "CC BY-NC-SA 4.0",
    "hovernet_original-consep": "Apache-2.0",
    "hovernet_original-kumar": "CC BY-NC-SA 4.0",
}

_TYPES = {
    "pannuke": ("neoplastic", "inflammatory", "connective", "dead", "non-neoplastic epithelial"),
    "monusac": ("epithelial", "lymphocyte", "macrophage", "neutrophil"),
    "consep": ("epithelial", "inflammatory", "spindle-shaped", "miscellaneous"),
}


def _named(modules: Mapping[str, nn.Module]) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _conv(inputs: int, outputs: int, kernel: int = 1, **more: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, bias=False, **more)  # type: ignore[arg-type]


def _activated(name: str, width: int) -> dict[str, nn.Module]:
    return {f"{name}bn": nn.BatchNorm2d(width), f"{name}relu": nn.ReLU(inplace=True)}


def _middle(x: Tensor, like: Tensor) -> Tensor:
    margin = (x.shape[-1] - like.shape[-1]) // 2
    return x[..., margin : margin + like.shape[-1], margin : margin + like.shape[-1]]


class _Stage(nn.Module):
    """Pre-activation bottlenecks."""

    def __init__(self, inputs: int, inner: int, depth: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * inner

        def unit(is_first: bool) -> nn.Sequential:
            step = stride if is_first else 1
            # As TensorFlow pads an even size for a stride of two.
            padding = nn.ZeroPad2d(1 if step == 1 else (0, 1, 0, 1))
            return _named(
                ({} if is_first else _activated("preact/", outputs))
                | {"conv1": _conv(inputs if is_first else outputs, inner)}
                | _activated("conv1/", inner)
                | {"pad": padding, "conv2": _conv(inner, inner, 3, stride=step)}
                | _activated("conv2/", inner)
                | {"conv3": _conv(inner, outputs)}
            )

        self.units = nn.ModuleList(unit(number == 0) for number in range(depth))
        self.shortcut = _conv(inputs, outputs, stride=stride)
        self.blk_bna = _named(_activated("", outputs))

    def forward(self, x: Tensor) -> Tensor:
        total = self.shortcut(x)
        for unit in self.units:
            x = total = total + unit(x)
        return self.blk_bna(x)


class _Dense(nn.Module):
    def __init__(self, inputs: int, depth: int, kernel: int) -> None:
        super().__init__()
        self.units = nn.ModuleList(
            _named(
                _activated("preact_bna/", width)
                | {"conv1": _conv(width, 128)}
                | _activated("conv1/", 128)
                | {"conv2": _conv(128, _GROWTH, kernel, groups=4)}
            )
            for width in range(inputs, inputs + depth * _GROWTH, _GROWTH)
        )
        self.blk_bna = _named(_activated("", inputs + depth * _GROWTH))

    def forward(self, x: Tensor) -> Tensor:
        for unit in self.units:
            new = unit(x)
            x = torch.cat([_middle(x, new), new], dim=1)
        return self.blk_bna(x)


def _decoder(outputs: int, kernel: int) -> nn.ModuleDict:
    def level(inputs: int, depth: int) -> nn.Sequential:
        return _named(
            {
                "conva": _conv(inputs, inputs // 4, kernel),
                "dense": _Dense(inputs // 4, depth, kernel),
                "convf": _conv(inputs // 2, inputs // 2),
            }
        )

    return nn.ModuleDict(
        {
            "u3": level(1024, 8),
            "u2": level(512, 4),
            "u1": _named({"conva": _conv(256, 64, kernel, padding=kernel // 2)}),
            "u0": _named(_activated("", 64) | {"conv": nn.Conv2d(64, outputs, 1)}),
        }
    )


class HoverNet(Foreign):
    """Its tensors have the names that they have in the published weights."""

    MPP = HOVER_MPP

    def __init__(self, settings: HoverSettings) -> None:
        super().__init__()
        kernel, self.window, self.step = _MODES[settings.mode]
        stem = _conv(3, 64, 7, padding=3 if settings.mode == "fast" else 0)
        self.conv0 = _named({"/": stem} | _activated("", 64))
        self.d0, self.d1 = _Stage(64, 64, 3, 1), _Stage(256, 128, 4, 2)
        self.d2, self.d3 = _Stage(512, 256, 6, 2), _Stage(1024, 512, 3, 2)
        self.conv_bot = _conv(2048, 1024)
        branches = {"np": 2, "hv": 2} | ({"tp": 1 + len(settings.types)} if settings.types else {})
        self.decoder = nn.ModuleDict({name: _decoder(n, kernel) for name, n in branches.items()})
        self.to(memory_format=torch.channels_last)

    def forward(self, windows: Tensor) -> dict[str, Tensor]:
        """Each branch's output, from RGB between 0 and 1."""
        skips = [self.d0(self.conv0(windows))]
        skips += [self.d1(skips[-1])]
        skips += [self.d2(skips[-1])]
        bottom, outputs = self.conv_bot(self.d3(skips[-1])), {}
        for name, branch in self.decoder.items():
            *levels, last = branch.children()
            x = bottom
            for level, skip in zip(levels, reversed(skips), strict=True):
                x = functional.interpolate(x, scale_factor=2.0)
                x = level(x + _middle(skip, x))
            outputs[name] = last(x)
        return outputs

    @torch.no_grad()
    def maps(self, image: RGB, progress: Progress = silent) -> NucleusMaps:
        step, margin = self.step, (self.window - self.step) // 2
        shape = [ceil(side / step) * step for side in image.shape[:2]]
        ends = [
            (margin, margin + all_ - own) for all_, own in zip(shape, image.shape, strict=False)
        ]
        padded = np.pad(image, [*ends, (0, 0)], mode="reflect")
        maps, types = np.zeros((3, *shape), np.float32), np.zeros(shape, np.uint8)
        corners = list(product(*(range(0, side, step) for side in shape)))
        for done, (y, x) in enumerate(corners):
            progress("Finding nuclei", done / len(corners))
            window = torch.tensor(padded[None, y : y + self.window, x : x + self.window])
            with self.reduced_precision():
                outputs = self(window.to(device_of(self)).permute(0, 3, 1, 2) / 255)
            found = {name: each[0].float().cpu().numpy() for name, each in outputs.items()}
            (outside, inside), (horizontal, vertical) = found["np"], found["hv"]
            maps[:, y : y + step, x : x + step] = inside - outside, vertical, horizontal
            if "tp" in found:
                types[y : y + step, x : x + step] = found["tp"].argmax(axis=0)
        rows, columns = image.shape[:2]
        logit, vertical, horizontal = maps[:, :rows, :columns].copy()
        return NucleusMaps(logit, vertical, horizontal, types[:rows, :columns])


class HoverWeights(NamedTuple):
    settings: HoverSettings
    file: Path
    """As safetensors, in the cache."""
    terms: str


def fetch_hover_net(source: str | Path) -> HoverWeights:
    """`source` is a checkpoint, or one of the `PUBLISHED` names."""
    path = _downloaded(str(source)) if source in PUBLISHED else Path(source)
    if not path.is_file():
        raise ModelError(f"'{source}' is neither a file nor one of {', '.join(PUBLISHED)}.")
    state = read_checkpoint(path)
    state.pop("upsample2x.unpool_mat", None)
    if (first := state.get("decoder.np.u3.conva.weight")) is None:
        raise ModelError(f"{path.name} does not hold HoVer-Net's weights.")
    count = len(state.get("decoder.tp.u0.conv.weight", [0])) - 1
    # The tensors give only the number of types, and two of the sets have the same number.
    named = [
        each for key, each in _TYPES.items() if key in path.name.lower() and len(each) == count
    ]
    settings = HoverSettings.checked(
        {
            "mode": "fast" if first.shape[-1:] == (3,) else "original",
            "types": named[0] if named else [f"type {n}" for n in range(1, count + 1)],
        }
    )
    file = cache_folder() / "networks" / f"{sha256(path)}.safetensors"
    if not file.exists():
        network = fill_from_checkpoint(HoverNet(settings), state, path.name)
        with replacing(file) as draft:
            save_weights(network, draft)
    licence = PUBLISHED.get(path.stem, "under their own terms")
    return HoverWeights(settings, file, f"HoVer-Net's weights are {licence}.")


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    def failure(error: Exception) -> ModelError:
        return ModelError(
            f"{name}.pth could not be downloaded from {REPOSITORY} ({error}). Fetch it another "
            "way, and give the file's path."
        )

    with explaining(failure):
        return Path(hf_hub_download(REPOSITORY, f"{name}.pth"))
