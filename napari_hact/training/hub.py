"""Fetching pretrained encoders from timm, the Hugging Face hub or a folder."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import nn

from napari_hact.graphs.pretrained import (
    TRANSFORMERS_TYPES,
    Pretrained,
    PretrainedSettings,
    timm_model,
    without_pooler,
)
from napari_hact.runtime.errors import ModelError, explaining
from napari_hact.runtime.extras import from_extra

IMAGENET_WEIGHTS = "resnet18.tv_in1k"

Fetch = Callable[[str, Mapping[str, Any]], Pretrained]

_PREFIXES = "hf-hub:", "hf_hub:", "local-dir:"
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_USUAL_WINDOW = 224


def start_from_imagenet(trunk: nn.Module) -> None:
    """Give a whole or shortened ResNet-18 its ImageNet weights."""
    with _fetching(IMAGENET_WEIGHTS):
        pretrained = timm_model(IMAGENET_WEIGHTS, {}, pretrained=True).state_dict()
    trunk.load_state_dict({name: pretrained[name] for name in trunk.state_dict()})


def fetch_encoder(source: str, arguments: Mapping[str, Any]) -> Pretrained:
    """`source` is a name of timm's, a hub repository or a folder. No code is taken from it."""
    for prefix in _PREFIXES:
        source = source.removeprefix(prefix)
    is_folder = Path(source).is_dir()
    name = Path(source).resolve().name if is_folder else source
    with _fetching(name):
        config = _json(source, "config.json") if is_folder or "/" in source else {}
        if "architecture" not in config and "model_type" in config:
            trunk, fields = _from_transformers(source, config)
        else:
            prefix = "local-dir:" if is_folder else "hf-hub:" if config else ""
            trunk, fields = _from_timm(prefix + source, config.get("model_args", {}), arguments)
        settings = PretrainedSettings(name=name, **fields)
        glass = torch.full([1, settings.window, settings.window, 3], 255, dtype=torch.uint8)
        _, cells, _, width = Pretrained(trunk, settings).eval().window_maps(glass).shape
        settings = PretrainedSettings(name=name, cells=cells, width=width, **fields)
        # Built again from the card alone, as every later use will build it.
        encoder = settings.blank()
        assert isinstance(encoder, Pretrained)
        encoder.trunk.load_state_dict(trunk.state_dict())
    return encoder.eval()


def fetching_once() -> Fetch:
    """For several recipes, which would each hold their own copy of a large encoder."""
    fetched: dict[str, Pretrained] = {}

    def fetch(source: str, arguments: Mapping[str, Any]) -> Pretrained:
        if (key := repr((source, arguments))) not in fetched:
            fetched[key] = fetch_encoder(source, arguments)
        return fetched[key]

    return fetch


def _from_timm(
    name: str, stored: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[nn.Module, dict[str, Any]]:
    trunk: Any = timm_model(name, given, pretrained=True)
    config, arguments = trunk.pretrained_cfg, {**stored, **given}
    size = arguments.get("img_size", config["input_size"][-1])
    return trunk, {
        "kind": "timm",
        "architecture": config["architecture"],
        "arguments": tuple(arguments.items()),
        "window": size if isinstance(size, int) else size[0],
        "mean": config["mean"],
        "std": config["std"],
    }


def _from_transformers(source: str, config: Mapping[str, Any]) -> tuple[nn.Module, dict[str, Any]]:
    if (kind := config["model_type"]) not in TRANSFORMERS_TYPES:
        raise ValueError(f"of transformers' types, only {', '.join(TRANSFORMERS_TYPES)} are read")
    library = from_extra("transformers", "transformers")
    trunk = library.AutoModel.from_pretrained(source, trust_remote_code=False, dtype=torch.float32)
    try:
        colours = _IMAGENET | _json(source, "preprocessor_config.json")
    except OSError:
        colours = _IMAGENET
    shape = {k: v for k, v in config.items() if isinstance(v, int | float) or k == "hidden_act"}
    return without_pooler(trunk), {
        "kind": "transformers",
        "architecture": kind,
        "arguments": tuple(shape.items()),
        # DINOv2 stretches its positions to any size.
        "window": trunk.config.image_size if kind == "vit" else _USUAL_WINDOW,
        "mean": colours["image_mean"],
        "std": colours["image_std"],
    }


def _json(source: str, name: str) -> dict[str, Any]:
    path = Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))
    return json.loads(path.read_bytes())


def _fetching(name: str) -> AbstractContextManager[None]:
    return explaining(lambda error: ModelError(f"The encoder {name} could not be fetched: {error}"))
