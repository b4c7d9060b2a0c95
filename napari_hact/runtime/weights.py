"""Weight files: half-precision safetensors, which cannot run code."""

import hashlib
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from napari_hact.runtime.errors import ModelError

Network = TypeVar("Network", bound=nn.Module)


def save_weights(network: nn.Module, path: Path) -> None:
    state = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous().cpu()
        for name, tensor in network.state_dict().items()
    }
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise ModelError(f"The weights for {path.name} do not fit half precision.")
    save_file(state, path)


def load_weights(network: Network, path: Path, device: torch.device) -> Network:
    """Fill `network` from `path` and make it ready to predict on `device`."""
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"Cannot load the weights in {path.name}: {error}") from error
    return network.to(device).eval().requires_grad_(False)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
