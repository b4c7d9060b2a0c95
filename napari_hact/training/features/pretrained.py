"""Fetching pretrained encoders from timm, the Hugging Face hub or a folder."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import nn

from napari_hact.backbone.building import blank_encoder
from napari_hact.backbone.pretrained import (
    TRANSFORMERS_TYPES,
    Pretrained,
    timm_model,
    without_pooler,
)
from napari_hact.runtime.errors import ModelError, explaining, from_extra
from napari_hact.spec.encoders import PretrainedSettings
from napari_hact.training.datasets.cases import listed
from napari_hact.training.features.foundation_models import foundation_model

IMAGENET_WEIGHTS = "resnet18.tv_in1k"

type Fetch = Callable[[str, Mapping[str, Any]], Pretrained]

type _Values = Mapping[str, Any]

_PREFIX = re.compile("^(hf[-_]hub|local-dir):")
_MODULE = re.compile(r"^(torch\.nn|nn|timm\.layers)\.")
_NEVER_RUN = re.compile(r"^(classifier|decoder)\.|\bpooler\.|\bmask_token$")
_COLOURS = "mean", "std"
_PREPROCESSOR = "preprocessor_config.json"
_USUAL_WINDOW = 224
_LONGEST_CAUSE = 800


def start_from_imagenet(trunk: nn.Module) -> None:
    """Give a whole or shortened ResNet-18 its ImageNet weights."""
    with _fetching(IMAGENET_WEIGHTS):
        pretrained = timm_model(IMAGENET_WEIGHTS, {}, pretrained=True)
    _copy_weights(pretrained, trunk)


def fetch_encoder(source: str, arguments: Mapping[str, Any]) -> Pretrained:
    """`source` is a known name, a name of timm's, a hub repository or a folder.

    No code is taken from it, and it is loaded exactly or not at all.
    """
    source = _PREFIX.sub("", source)
    name = Path(source).resolve().name if Path(source).is_dir() else source
    if known := foundation_model(source):
        name, source, arguments = known.name, known.repository, {**known.arguments, **arguments}
    colours = {key: value for key, value in arguments.items() if key in _COLOURS}
    arguments = {key: _bare(value) for key, value in arguments.items() if key not in _COLOURS}
    with _fetching(name):
        config = _json(source, "config.json") if Path(source).is_dir() or "/" in source else {}
        is_timm = "architecture" in config or "model_type" not in config
        load = _from_timm if is_timm else _from_transformers
        trunk, fields = load(source, config, arguments, colours)
        return _rebuilt(trunk, {"name": name, **fields})


def with_encoder_terms(terms: str, source: str | Path | None) -> str:
    """A model's folder holds a copy of its encoder."""
    known = foundation_model(_PREFIX.sub("", str(source)))
    return f"For the encoder {known.name}: {known.licence}. {terms}" if known else terms


def fetching_once() -> Fetch:
    """For several configurations, which would each hold their own copy of a large encoder."""
    fetched: dict[str, Pretrained] = {}

    def fetch(source: str, arguments: Mapping[str, Any]) -> Pretrained:
        if (key := repr((source, arguments))) not in fetched:
            fetched[key] = fetch_encoder(source, arguments)
        return fetched[key]

    return fetch


def _rebuilt(trunk: nn.Module, fields: Mapping[str, Any]) -> Pretrained:
    """Built again from the card alone, as every later use will build it."""
    settings = PretrainedSettings(**fields)
    shape = 1, settings.window, settings.window, 3
    noise = torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator())
    expected = Pretrained(trunk, settings).eval().window_maps(noise)
    encoder = blank_encoder(
        PretrainedSettings(cells=expected.shape[1], width=expected.shape[3], **fields)
    )
    assert isinstance(encoder, Pretrained)
    _copy_weights(trunk, encoder.trunk)
    if not torch.allclose(encoder.eval().window_maps(noise), expected, rtol=1e-3, atol=1e-3):
        raise ValueError("its configuration has settings that a model's card cannot keep")
    return encoder


def _copy_weights(whole: nn.Module, part: nn.Module) -> None:
    weights = whole.state_dict()
    part.load_state_dict({name: weights[name] for name in part.state_dict()})


def _from_timm(
    source: str, config: _Values, given: _Values, colours: _Values
) -> tuple[nn.Module, dict[str, Any]]:
    arguments = {**config.get("model_args", {}), **given}
    if str(arguments.get("mlp_layer")).startswith("SwiGLU"):
        arguments.setdefault("act_layer", "SiLU")  # A ViT would put GELU in its place.
    # timm overlooks every missing or spare weight if it is asked to change the classifier.
    loading: dict[str, Any] = {"num_classes": None}
    if config:
        stated = {**config.get("pretrained_cfg", {}), **config, **config.get("model_args", {})}
        colours = _colours(stated, colours, "config.json")
        outputs = {"num_classes": stated.get("num_classes", 0)}
        loading = outputs | {"pretrained_cfg_overlay": outputs}
        source = ("local-dir:" if Path(source).is_dir() else "hf-hub:") + source
    trunk: Any = timm_model(source, arguments, pretrained=True, **loading)
    used = trunk.pretrained_cfg
    if used.get("fixed_input_size"):  # The bare architecture may have another.
        arguments.setdefault("img_size", used["input_size"][-1])
    size = arguments.get("img_size", used["input_size"][-1])
    return trunk, {
        "kind": "timm",
        "architecture": used["architecture"],
        "arguments": tuple(arguments.items()),
        "window": size if isinstance(size, int) else size[0],
        **{key: colours.get(key, used[key]) for key in _COLOURS},
    }


def _from_transformers(
    source: str, config: _Values, given: _Values, colours: _Values
) -> tuple[nn.Module, dict[str, Any]]:
    if (kind := config["model_type"]) not in TRANSFORMERS_TYPES:
        raise ValueError(f"of transformers' types, only {', '.join(TRANSFORMERS_TYPES)} are read")
    if given:
        raise ValueError(f"its config.json gives its form, so {', '.join(given)} cannot be set")
    colours = _colours({} if len(colours) == 2 else _preprocessor(source), colours, _PREPROCESSOR)
    trunk, report = from_extra("transformers", "transformers").AutoModel.from_pretrained(
        source, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    for fault, keys in (("lacks", "missing_keys"), ("has no place for", "unexpected_keys")):
        if names := sorted(name for name in report[keys] if not _NEVER_RUN.search(name)):
            raise ValueError(f"it {fault} the weights {listed(names, 3)}")
    shape = {k: v for k, v in config.items() if isinstance(v, int | float) or k == "hidden_act"}
    return without_pooler(trunk), {
        "kind": "transformers",
        "architecture": kind,
        "arguments": tuple(shape.items()),
        # DINOv2 stretches its positions to any size.
        "window": trunk.config.image_size if kind == "vit" else _USUAL_WINDOW,
        **colours,
    }


def _preprocessor(source: str) -> _Values:
    try:
        config = _json(source, _PREPROCESSOR)
    except OSError:
        return {}
    if not config.get("do_normalize", True):
        return {"mean": (0, 0, 0), "std": (1, 1, 1)}
    return {key.removeprefix("image_"): value for key, value in config.items()}


def _colours(stated: _Values, given: _Values, file: str) -> _Values:
    colours = {key: given.get(key, stated.get(key)) for key in _COLOURS}
    if None in colours.values():
        raise ValueError(
            f"its colours' mean and std could not be read from {file}. Supply that file, or give "
            "them as --set encoder.mean=[R,G,B] --set encoder.std=[R,G,B]"
        )
    return colours


def _bare(value: object) -> object:
    """A model's page writes `torch.nn.SiLU`."""
    return _MODULE.sub("", value) if isinstance(value, str) else value


def _json(source: str, name: str) -> dict[str, Any]:
    path = Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))
    return json.loads(path.read_bytes())


def _fetching(name: str) -> AbstractContextManager[None]:
    return explaining(
        lambda error: ModelError(
            f"The encoder {name} could not be fetched: {shorten(str(error), _LONGEST_CAUSE)}"
        )
    )
