"""Fine-tuning the encoder on labelled regions."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.graphs.encoder import Encoder
from napari_hact.images.grids import RGB
from napari_hact.images.region import Region
from napari_hact.images.tiling import network_input
from napari_hact.runtime.progress import Progress, silent
from napari_hact.training.augment import class_members, random_blob, random_view, restain
from napari_hact.training.loop import Schedule, fit, start_from_imagenet

_CROP = 256
_MPP_LOW_MODE_HIGH = (0.9, 1.8, 4.2)


class MeanPooled(nn.Module):
    """The encoder with a linear head: how it is trained, and the baseline without a graph."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(Encoder.WIDTHS[-1], n_classes))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(images)[-1].mean(dim=(2, 3)))
        return logits


def train_encoder(
    regions: Sequence[Region],
    labels: Sequence[int],
    schedule: Schedule,
    device: torch.device,
    progress: Progress = silent,
) -> MeanPooled:
    """Fit to stain-normalised regions whose `labels` rise with severity."""
    torch.manual_seed(schedule.seed)
    rng = np.random.default_rng(schedule.seed)
    members = class_members(labels)
    network = MeanPooled(len(members))
    trunk = network.encoder.trunk
    start_from_imagenet(trunk)
    # The stem's edge and colour filters need no tuning, and its gradient is the costliest.
    nn.ModuleList([trunk.conv1, trunk.bn1]).requires_grad_(False)
    network.to(device)

    def example(label: int) -> RGB:
        image = _random_crop(regions[rng.choice(members[label])], rng)
        if rng.random() < 0.35:
            # A region is called by its worst part, so milder tissue beside it changes nothing.
            milder = _random_crop(regions[rng.choice(members[rng.integers(label + 1)])], rng)
            blob = random_blob(rng, (_CROP, _CROP), rng.uniform(0.2, 0.6))
            image = np.where(blob[..., None], milder, image)
        elif rng.random() < 0.3:
            image[random_blob(rng, (_CROP, _CROP), rng.uniform(0.1, 0.5))] = 255
        return image

    def next_loss() -> Tensor:
        wanted = np.resize(rng.permutation(len(members)), schedule.batch_size)
        images = network_input(np.stack([example(label) for label in wanted.tolist()]), device)
        with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
            logits = network(images)
        target = torch.from_numpy(wanted).to(device)
        return functional.cross_entropy(logits.float(), target, label_smoothing=0.1)

    fit(network, next_loss, schedule, progress)
    return network


def _random_crop(region: Region, rng: Generator) -> RGB:
    mpp = np.exp(rng.triangular(*np.log(_MPP_LOW_MODE_HIGH)))
    level = 1.0 if mpp < 1.7 else 2.0 if mpp < 3.2 else 4.0
    source = region.at(level)
    view = random_view(rng, (source.shape[0], source.shape[1]), _CROP, level / mpp, stretch=1.12)
    crop = cv2.warpAffine(source, view, (_CROP, _CROP), borderMode=cv2.BORDER_REFLECT)
    return restain(crop, rng, strength=0.8)
