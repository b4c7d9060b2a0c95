"""Making a convolutional network fast, once it will train no more."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_hact.runtime.device import choose_device, device_of, inference_precision
from napari_hact.runtime.memory import reuse_freed_memory
from napari_hact.runtime.weights import Network, load_weights


def for_inference(network: Network) -> Network:
    """Fold each batch norm into the convolution declared before it, and halve the precision."""
    for parent in list(network.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    reuse_freed_memory()
    return network.to(inference_precision(device_of(network))).requires_grad_(False)


@lru_cache(maxsize=4)
def loaded_for_inference(
    kind: Callable[[], Network], path: Path, _sha256: str, device: str
) -> Network:
    """For a worker, which is sent a file's name in place of its weights."""
    return for_inference(load_weights(kind(), path, choose_device(device)))
