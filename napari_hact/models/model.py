"""A model: a folder with one JSON card and safetensors weights."""

import json
import shutil
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from pydantic import ValidationError
from torch import nn

from napari_hact.entities.nuclei_net import NucleiNet
from napari_hact.graphs.encoder import Encoder
from napari_hact.models.card import FORMAT_VERSION, Architecture, ModelCard
from napari_hact.models.familiarity import Familiarity
from napari_hact.models.hact_net import HactNet, HactSettings
from napari_hact.models.ms_rgcn import MsRgcn
from napari_hact.runtime.bundled import BUNDLED, BUNDLED_MODELS, DEFAULT_MODEL
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import InputError, ModelError
from napari_hact.runtime.inference import for_inference
from napari_hact.runtime.weights import Network, load_weights, sha256

CARD = "card.json"
_MAX_CARD_BYTES = 1_000_000

# Models with the same weights share one network, and with it a region's kept stages.
_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


class Classifier(nn.Module):
    """What a model learnt from its own cases: the graph network and what they looked like."""

    def __init__(self, architecture: Architecture, n_classes: int) -> None:
        super().__init__()
        self.network: HactNet | MsRgcn = (
            HactNet(architecture, n_classes)
            if isinstance(architecture, HactSettings)
            else MsRgcn(architecture, n_classes)
        )
        self.familiarity = Familiarity()


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    folder: Path
    device: torch.device
    nuclei: NucleiNet
    encoder: Encoder
    classifier: Classifier

    def copy_to(self, folder: str | Path) -> None:
        """Write a new folder that holds all of the model, whatever later releases bundle."""
        folder = Path(folder)
        if folder.exists():
            raise InputError(f"{folder} exists already.")
        folder.mkdir(parents=True)
        for role, _ in self.card.weights:
            shutil.copyfile(_weights_file(self.folder, role), folder / f"{role}.safetensors")
        shutil.copyfile(self.folder / CARD, folder / CARD)


def load_model(name_or_folder: str | Path = DEFAULT_MODEL, device: str = "auto") -> Model:
    """Load a bundled model by its name, or any model from its folder."""
    folder = BUNDLED / name_or_folder if name_or_folder in BUNDLED_MODELS else Path(name_or_folder)
    card = read_card(folder)
    where = choose_device(device)

    def load(role: str, kind: Callable[..., Network], *shape: Hashable) -> Network:
        path, expected = _weights_file(folder, role), getattr(card.weights, role)
        if not path.is_file():
            raise ModelError(f"The model in {folder} lacks {path.name}.")
        if sha256(path) != expected:
            raise ModelError(f"{path} is not the file that the model's card names.")
        key = expected, where, kind, shape
        network: Network | None = _in_use.get(key)
        if network is None:
            network = load_weights(kind(*shape), path, where)
            _in_use[key] = network if role == "classifier" else for_inference(network)
        return network

    return Model(
        card,
        folder,
        where,
        nuclei=load("nuclei", NucleiNet),
        encoder=load("encoder", Encoder),
        classifier=load("classifier", Classifier, card.architecture, len(card.classes)),
    )


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD
    if not path.is_file():
        raise ModelError(
            f"'{folder}' is neither a folder with a {CARD} nor a bundled model "
            f"({', '.join(BUNDLED_MODELS)})."
        )
    if path.stat().st_size > _MAX_CARD_BYTES:
        raise ModelError(f"{path} is over the limit of {_MAX_CARD_BYTES:,} bytes.")
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{path} has format {version}. Update napari-hact to use this model.")
        return ModelCard.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ModelError(f"{path} is not a valid model card: {place}: {first['msg']}.") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is not a model card: {error}") from error


def _weights_file(folder: Path, role: str) -> Path:
    shared = folder.parent == BUNDLED and role != "classifier"
    return (BUNDLED if shared else folder) / f"{role}.safetensors"
