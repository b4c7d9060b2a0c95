"""A glance at a region: what the encoder's dense head says of it from one coarse view."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy import ndimage
from scipy.special import softmax

from napari_hact.analysis.stages import Stages
from napari_hact.backbone.encoder import TunedEncoder
from napari_hact.graphs.pooling import ORIENTATIONS, encode
from napari_hact.images.grids import RGB, Floats, Shape, resize
from napari_hact.models.embeddings import tile_embeddings
from napari_hact.models.model import Model
from napari_hact.spec.card import ModelCard
from napari_hact.spec.encoders import DIAGNOSIS, Head

GLANCE_MPP = 2.0

# A nucleus is under 14 µm wide, and this much darker than what is around it, in log units.
_NUCLEUS_PIXELS, _NUCLEUS_CONTRAST = 7, 0.2
_CELLULAR_SHARE = 0.15


class Glance(NamedTuple):
    lesion: Floats
    """As `Maps.lesion`, but rougher."""
    probabilities: dict[str, float]
    """At the map's peak. They are not calibrated."""
    other_organ: float | None


def can_glance(card: ModelCard) -> bool:
    encoder, head = card.preprocessing.encoder, Head(name=DIAGNOSIS, classes=tuple(card.classes))
    return card.worst_part_decides and encoder.kind == "vit" and head in encoder.heads


@torch.no_grad()
def glance(stages: Stages, model: Model, cells: Shape) -> Glance:
    """It finds neither nuclei nor superpixels. The map has the shape `cells`."""
    card, encoder = model.card, model.encoder
    assert isinstance(encoder, TunedEncoder)
    coarse = card.preprocessing.stain.model_copy(update={"mpp": GLANCE_MPP})
    stages = replace(stages, settings=card.preprocessing.model_copy(update={"stain": coarse}))
    image = stages.encoder_input()
    (view,) = encode(image.pixels, image.size_um, encoder, ORIENTATIONS[:1])
    logits = resize(encoder.logits(view.maps[-1][0])[DIAGNOSIS].cpu().numpy(), cells)
    named = softmax((logits + 2 * ndimage.uniform_filter(logits, (3, 3, 1))) / 3, axis=2)
    severe = named[..., [name in card.severe for name in card.classes]].sum(axis=2)
    # The encoder's answer spills onto stroma, fat and glass.
    lesion = severe * np.tanh(_nuclear_shares(image.pixels, cells) / _CELLULAR_SHARE)
    at_peak = named.reshape(lesion.size, -1)[lesion.argmax()].tolist()
    other_organ = tile_embeddings(stages.tissue(), [[view]], encoder).other_organ(card)
    return Glance(lesion, dict(zip(card.classes, at_peak, strict=True)), other_organ)


def _nuclear_shares(pixels: RGB, cells: Shape) -> Floats:
    """Of small spots that absorb red, as haematoxylin does and eosin and blood hardly do."""
    red = np.log(pixels[..., 0] + np.float32(8))  # Or noise would rule near black.
    contrast = cv2.morphologyEx(red, cv2.MORPH_BLACKHAT, np.ones((_NUCLEUS_PIXELS,) * 2))
    return resize((contrast > _NUCLEUS_CONTRAST).astype(np.float32), cells)
