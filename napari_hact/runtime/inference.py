"""Making a convolutional network fast, once it will train no more."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_hact.runtime.device import device_of, prefers_bfloat16
from napari_hact.runtime.weights import Network


def for_inference(network: Network) -> Network:
    """Fold each batch norm into the convolution declared before it, and use bfloat16 if native."""
    for parent in list(network.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    native = prefers_bfloat16(device_of(network))
    return network.to(torch.bfloat16 if native else torch.float32).requires_grad_(False)
