"""Building the networks that a card describes."""

from pathlib import Path
from typing import Any

import torch

from napari_hact.backbone.encoder import Encoder, PerScale, ResNetEncoder
from napari_hact.backbone.hover_net import HoverNet
from napari_hact.backbone.int8 import in_int8
from napari_hact.backbone.nuclei_net import NucleiNet
from napari_hact.backbone.pretrained import Absent, blank_pretrained
from napari_hact.backbone.vit import VitEncoder
from napari_hact.runtime.weights import for_inference, shared_network
from napari_hact.spec.encoders import N_SCALES, EncoderSettings
from napari_hact.spec.preprocessing import HoverSettings, NucleiSettings

type NucleiNetwork = NucleiNet | HoverNet


def load_nuclei_network(
    settings: NucleiSettings, path: Path, sha256: str, device: torch.device
) -> NucleiNetwork:
    finish: Any = in_int8 if settings.int8 else for_inference
    return shared_network(blank_nuclei_network, settings.network, path, sha256, device, finish)


def blank_nuclei_network(hover: HoverSettings | None, typed: bool) -> NucleiNetwork:
    return HoverNet(hover) if hover else NucleiNet(typed=typed)


def blank_encoder(settings: EncoderSettings) -> Encoder:
    if settings.kind == "vit":
        return VitEncoder(settings.heads)
    if settings.kind == "resnet18":
        encoders = [ResNetEncoder() for _ in range(N_SCALES if settings.per_scale else 1)]
        return PerScale(encoders) if settings.per_scale else encoders[0]
    return Absent() if settings.kind == "absent" else blank_pretrained(settings)
