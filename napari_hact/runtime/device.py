"""Choosing where the networks run."""

from contextlib import AbstractContextManager

import torch

from napari_hact.runtime.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device, or for `auto` the first of CUDA, Apple's MPS and the CPU."""
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if available:
        available.insert(0, "cuda")
    if torch.backends.mps.is_available():
        available.append("mps")
    available.append("cpu")
    if name == "auto":
        return torch.device(available[0])
    if name not in available:
        raise InputError(f"There is no device '{name}' here. Choose auto, {', '.join(available)}.")
    return torch.device(name)


def device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


def prefers_bfloat16(device: torch.device) -> bool:
    """Processors with bfloat16 instructions convolve much faster in it."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def inference_precision(device: torch.device) -> torch.dtype:
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if prefers_bfloat16(device) else torch.float32


def without_onednn() -> AbstractContextManager[None]:
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)
