"""Keeping a model's pattern map true to its encoder while the model is fine-tuned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import nn

from napari_hact.backbone.encoder import TunedEncoder
from napari_hact.models.classifier import Classifier
from napari_hact.models.patterns import PatternHead
from napari_hact.runtime.errors import InputError
from napari_hact.spec.architectures import PATTERNS
from napari_hact.spec.encoders import N_SCALES
from napari_hact.training.config import RunConfig
from napari_hact.training.datasets.cases import Case
from napari_hact.training.features.encoding import Encoding
from napari_hact.training.monitor import Note

_WITHOUT = "To train a model without a pattern map, choose an architecture (--arch ms-rgcn)."


def keeping_patterns(config: RunConfig, cases: Sequence[Case], note: Note) -> RunConfig:
    """Only masks can teach the map anew, so without them the encoder must stay as it is."""
    if not (config.architecture.has_patterns and config.fine_tunes):
        return config
    if config.options.patches:
        raise InputError(f"Patches cannot teach the pattern map. {_WITHOUT}")
    learnt = [case for case in cases if case.split != "test"]
    if any(e.masks for e in learnt) and _are_patterns(
        [name for e in learnt for _, name in e.codes]
    ):
        return config
    note("No masks show the Gleason patterns, so the encoder and the pattern map stay as they are.")
    return replace(config, options=config.options.model_copy(update={"fine_tune": False}))


@torch.no_grad()
def start_from_patterns(encoder: TunedEncoder, config: RunConfig) -> None:
    """The head that will learn from the masks starts as the pattern map's."""
    if config.architecture.has_patterns:
        old, (layer, rows) = _starting_head(config), _mask_head(encoder)
        layer.weight.copy_(old.weight.unflatten(1, (N_SCALES, -1)).sum(dim=1)[rows])
        layer.bias.copy_(old.bias[rows])


@torch.no_grad()
def set_pattern_heads(classifier: Classifier, config: RunConfig, encoding: Encoding) -> None:
    """The starting model's, or the head that the encoder has just learnt from the masks."""
    for head in _pattern_heads(classifier):
        head.load_state_dict(_starting_head(config).state_dict())
        if config.fine_tunes and isinstance(encoder := encoding.network(), TunedEncoder):
            layer, rows = _mask_head(encoder)
            head.weight[rows] = layer.weight.float().repeat(1, N_SCALES) / N_SCALES
            head.bias[rows] = layer.bias.float()
            # The tissue head has not followed the features, so every tile now counts alike.
            head.tissue_weight.zero_()


def _pattern_heads(classifier: Classifier) -> list[PatternHead]:
    return [each for each in classifier.modules() if isinstance(each, PatternHead)]


def _starting_head(config: RunConfig) -> PatternHead:
    assert config.start is not None
    return _pattern_heads(config.start.classifier)[0]


def _mask_head(encoder: TunedEncoder) -> tuple[nn.Linear, list[int]]:
    """Its one head, and the index in `PATTERNS` of each of that head's classes."""
    (head,) = encoder.heads
    if not _are_patterns(head.classes):
        raise InputError(f"The training cases' masks show too few patterns. {_WITHOUT}")
    layer = cast(nn.Linear, encoder.head.get_submodule(head.name))
    return layer, [list(PATTERNS).index(name.casefold()) for name in head.classes]


def _are_patterns(names: Sequence[str]) -> bool:
    return {name.casefold() for name in names} == PATTERNS.keys()
