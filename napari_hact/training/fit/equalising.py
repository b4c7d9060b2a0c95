"""Scaling each channel of the nuclei network to fill the range of its 8-bit maps.

A ReLU passes a positive factor through, so dividing the next weights by it changes no output.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from napari_hact.backbone.int8 import STEP
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.images.grids import RGB

# Norms whose outputs are added together, and the convolutions that read them.
_STREAMS = {
    "trunk.bn1 trunk.layer1.0.bn2 trunk.layer1.1.bn2 at_8.1": (
        "trunk.layer1.0.conv1 trunk.layer1.1.conv1 trunk.layer2.0.conv1 "
        "trunk.layer2.0.downsample.0 from_stem.0 at_4.0.0"
    ),
    "trunk.layer2.0.bn2 trunk.layer2.0.downsample.1 trunk.layer2.1.bn2 from_16.1": (
        "trunk.layer2.1.conv1 trunk.layer3.0.conv1 trunk.layer3.0.downsample.0 at_8.0 "
        "types.from_8.0"
    ),
    "trunk.layer3.0.bn2 trunk.layer3.0.downsample.1 trunk.layer3.1.bn2": (
        "trunk.layer3.1.conv1 from_16.0 types.from_16.0"
    ),
    "at_4.1.1 from_stem.1 types.at_8.1": "at_2.0.0 types.at_4.0",
    "types.from_16.1 types.context.1 types.from_8.1": "types.context.0 types.at_8.0",
    "at_4.0.1": "at_4.1.0",
    "at_2.0.1": "at_2.1.0",
    "at_2.1.1": "head.0",
    "types.at_4.1": "types.head",
} | {f"trunk.layer{n}.{m}.bn1": f"trunk.layer{n}.{m}.conv2" for n in (1, 2, 3) for m in (0, 1)}
# A channel that is nearly silent on these images may not be on others.
_LEAST_SHARE = 0.5


@torch.no_grad()
def equalise(network: NucleiNet, images: Sequence[RGB]) -> None:
    """Each channel's highest value on nine in ten of the `images` becomes the top of the range."""
    peaks: dict[str, list[Tensor]] = defaultdict(list)

    def note(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[name].append(inputs[0].amax(dim=(0, 2, 3)))

    hooks = [
        module.register_forward_pre_hook(partial(note, name))
        for name, module in network.eval().named_modules()
        if isinstance(module, nn.Conv2d)
    ]
    for image in images:
        network.maps(image)
    for hook in hooks:
        hook.remove()
    for norms, readers in _STREAMS.items():
        own = [torch.stack(peaks[name]).quantile(0.9, dim=0) for name in readers.split()]
        highest = torch.stack(own).amax(dim=0)
        factors = 255 * STEP / highest.clamp(min=_LEAST_SHARE * highest[highest > 0].median())
        for name in norms.split():
            network.get_parameter(f"{name}.weight").mul_(factors)
            network.get_parameter(f"{name}.bias").mul_(factors)
        for name in readers.split():
            network.get_parameter(f"{name}.weight").div_(factors[:, None, None])
