"""Networks' weights: files that cannot run code, and loading each once, ready to predict."""

import zipfile
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from threading import get_ident
from typing import Any
from weakref import WeakValueDictionary

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_hact.runtime.device import device_of, inference_precision
from napari_hact.runtime.errors import ModelError
from napari_hact.runtime.files import replacing

MAX_CHECKPOINT_BYTES = 2_000_000_000
# Room for the layers that are cut off a backbone, and the cost of a tensor however small.
_DISCARDED_WEIGHTS, _PER_TENSOR = 50_000_000, 5000
_WRAPPERS = "desc", "state_dict", "model_state_dict", "model"
# Models with the same weights share one network, and with it a region's kept stages.
_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_recent: deque[nn.Module] = deque(maxlen=8)


def save_weights(network: nn.Module, path: Path, *, exact: bool = False) -> None:
    """In half precision, unless they must be `exact` or a tensor does not fit it."""
    state = {}
    for name, tensor in network.state_dict().items():
        if not tensor.isfinite().all():
            raise ModelError(f"The weights for {path.name} are not numbers.")
        is_halved = not exact and tensor.is_floating_point() and tensor.half().isfinite().all()
        state[name] = (tensor.half() if is_halved else tensor.clone()).contiguous().cpu()
    write_tensors(state, path)


def write_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    # safetensors' own writer makes a file that colleagues cannot read, and hides a full disk.
    with replacing(path) as draft:
        draft.write_bytes(save(tensors))


def load_weights[Network: nn.Module](network: Network, path: Path, device: torch.device) -> Network:
    """Fill `network` from `path` and make it ready to predict on `device`."""
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"Cannot load the weights in {path.name}: {error}") from error
    return network.to(device).eval().requires_grad_(False)


@contextmanager
def no_larger_than(path: Path) -> Iterator[None]:
    """Stop building a network that `path` cannot fill, before a wrong card exhausts the memory."""
    thread, room = get_ident(), path.stat().st_size // 2 + _DISCARDED_WEIGHTS
    refusal = ModelError(f"Cannot load {path.name}: the card describes a far larger network.")

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal room
        if get_ident() == thread and (room := room - parameter.numel() - _PER_TENSOR) < 0:
            raise refusal

    with nn.modules.module.register_module_parameter_registration_hook(count):
        try:
            yield
        except RuntimeError as error:
            raise refusal from error


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The state dict in a file of torch's, out of the wrappers that training scripts add."""
    if not path.is_file():
        raise ModelError(f"There is no file {path}.")
    if _unpacked_bytes(path) > MAX_CHECKPOINT_BYTES:
        raise ModelError(f"{path.name} is over the limit of {MAX_CHECKPOINT_BYTES:,} bytes.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A file that is no pickle fails in many ways.
        raise ModelError(
            f"{path.name} cannot be loaded as weights alone: {_unsafe_part(error)} Only a state "
            "dict is read, as torch.save(model.state_dict(), path) writes it."
        ) from error
    if isinstance(state, Mapping):
        state = next((state[key] for key in _WRAPPERS if key in state), state)
    if not (isinstance(state, Mapping) and all(isinstance(x, Tensor) for x in state.values())):
        raise ModelError(f"{path.name} does not hold a state dict.")
    return {str(name).removeprefix("module."): tensor for name, tensor in state.items()}


def fill_from_checkpoint[Network: nn.Module](
    network: Network, state: Mapping[str, Tensor], name: str
) -> Network:
    """Every tensor must have its place. The error names the first that does not."""
    wanted, given = (
        {key: value.shape for key, value in each.items() if "num_batches_tracked" not in key}
        for each in (network.state_dict(), state)
    )
    if odd := [key for key in given | wanted if given.get(key) != wanted.get(key)]:
        raise ModelError(f"{name} is of a form that is not built here: {odd[0]} does not fit.")
    network.load_state_dict(state, strict=False)
    return network.eval()


def _unpacked_bytes(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(each.file_size for each in archive.infolist())
    except zipfile.BadZipFile:
        return path.stat().st_size


def _unsafe_part(error: Exception) -> str:
    """torch's own message advises turning the safeguard off."""
    _, named, rest = str(error).partition("GLOBAL ")
    if named:
        return f"it holds a pickled {rest.split()[0]}, and loading that could run code."
    return "it is damaged, or not a checkpoint."


class Foreign(nn.Module):
    """A network laid out by others. A norm may precede its convolution, so none is folded."""

    def reduced_precision(self) -> torch.autocast:
        precision = inference_precision(device := device_of(self))
        return torch.autocast(device.type, precision, enabled=precision != torch.float32)


def for_inference[Network: nn.Module](network: Network) -> Network:
    """Without batch norms, and in half the precision where that is faster."""
    if isinstance(network.eval().requires_grad_(False), Foreign):
        return network
    return folded(network).to(inference_precision(device_of(network))).requires_grad_(False)


def folded[Network: nn.Module](network: Network) -> Network:
    """Fold each batch norm into the convolution declared before it."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return network


def shared_network[Network: nn.Module](
    blank: Callable[..., Network],
    shape: tuple[Hashable, ...],
    path: Path,
    sha256: str,
    device: torch.device,
    finish: Callable[[Network], Network] | None = for_inference,
) -> Network:
    """`blank(*shape)` with the weights in `path`. The last few stay loaded for the next call."""
    key = blank, shape, sha256, device, finish
    network: Network | None = _in_use.get(key)
    if network is None:
        with no_larger_than(path):
            network = blank(*shape)
        network = load_weights(network, path, device)
        network = _in_use[key] = finish(network) if finish else network
        _recent.append(network)
    return network
