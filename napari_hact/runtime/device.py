"""Choosing where the networks run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from typing import NamedTuple

import torch

from napari_hact.runtime.errors import InputError

_SWITCH = RLock()


class Devices(NamedTuple):
    usable: list[str]
    """Best first. The CPU is always the last."""
    reason: str
    """Why a graphics card is missing from them. Empty if none is."""


def list_devices() -> Devices:
    """It starts every card, which takes some of its memory."""
    faults = {name: _fault(name) for name in _present()}
    usable = [name for name, fault in faults.items() if not fault]
    return Devices(usable, " ".join(filter(None, faults.values())))


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device, or for `auto` the first that works of CUDA, MPS and the CPU."""
    present = _present()
    if name == "auto":
        name = next(each for each in present if not _fault(each))
        if name != present[0]:
            warnings.warn(f"{_fault(present[0])} Running on {name} instead.", stacklevel=1)
    elif (numbered := "cuda:0" if name == "cuda" else name) not in present:
        choices = ", ".join(list_devices().usable)
        raise InputError(f"There is no device '{name}' here. Choose auto, {choices}.")
    elif fault := _fault(numbered):
        raise InputError(f"{fault} Choose auto or cpu.")
    return torch.device(name)


def _present() -> list[str]:
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*cards, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


@cache
def _fault(name: str) -> str:
    """A card is counted even if its driver is too old, or torch has no code for it."""
    if not name.startswith("cuda"):
        return ""
    try:
        torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch cannot use the NVIDIA card {name}: {cause}."
    return ""


def arithmetic(device: torch.device) -> tuple[str, str, bool]:
    """The backend and the precision, each of which changes a network's output a little."""
    return device.type, str(inference_precision(device)), has_onednn(device)


def device_of(network: torch.nn.Module) -> torch.device:
    return next(network.parameters()).device


def prefers_bfloat16(device: torch.device) -> bool:
    """Processors with bfloat16 instructions convolve much faster in it."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def inference_precision(device: torch.device) -> torch.dtype:
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if prefers_bfloat16(device) else torch.float32


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN's own operations can be called, as they can on x86 processors."""
    is_x86 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx2")
    return bool(is_x86 and torch.backends.mkldnn.is_available())


@contextmanager
def without_onednn() -> Iterator[None]:
    # The switch is the whole process's, and two threads at once could leave it off.
    with _SWITCH, torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None):
        yield
