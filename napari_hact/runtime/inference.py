"""Loading a network once, and making it fast when it will train no more."""

from collections import deque
from collections.abc import Callable, Hashable
from itertools import pairwise
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_hact.runtime.device import device_of, inference_precision
from napari_hact.runtime.weights import Network, load_weights, no_larger_than

# Models with the same weights share one network, and with it a region's kept stages.
_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_recent: deque[nn.Module] = deque(maxlen=8)


class Foreign(nn.Module):
    """A network laid out by others. A norm may precede its convolution, so none is folded."""

    def reduced_precision(self) -> torch.autocast:
        precision = inference_precision(device := device_of(self))
        return torch.autocast(device.type, precision, enabled=precision != torch.float32)


def for_inference(network: Network) -> Network:
    """Fold each batch norm into the convolution declared before it, and halve the precision."""
    if isinstance(network.eval().requires_grad_(False), Foreign):
        return network
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return network.to(inference_precision(device_of(network))).requires_grad_(False)


def shared_network(
    blank: Callable[..., Network],
    shape: tuple[Hashable, ...],
    path: Path,
    sha256: str,
    device: torch.device,
    finish: Callable[[Network], Network] = for_inference,
) -> Network:
    """`blank(*shape)` with the weights in `path`. The last few stay loaded for the next call."""
    key = blank, shape, sha256, device
    network: Network | None = _in_use.get(key)
    if network is None:
        with no_larger_than(path):
            network = blank(*shape)
        network = _in_use[key] = finish(load_weights(network, path, device))
        _recent.append(network)
    return network
