"""A model: a folder with one JSON card and safetensors weights."""

import json
import shutil
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from pydantic import ValidationError

from napari_hact.entities.nuclei_net import NucleiNet
from napari_hact.graphs.encoder import Encoder
from napari_hact.models.card import FORMAT_VERSION, ModelCard, Weights
from napari_hact.models.classifier import Classifier, blank_classifier
from napari_hact.models.tree import Tree
from napari_hact.runtime.bundled import BUNDLED, BUNDLED_MODELS, DEFAULT_MODEL
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import InputError, ModelError
from napari_hact.runtime.files import models_folder, stamp
from napari_hact.runtime.inference import for_inference
from napari_hact.runtime.settings import first_fault
from napari_hact.runtime.weights import Network, load_weights, sha256

CARD = "card.json"
_MAX_CARD_BYTES = 1_000_000

# Models with the same weights share one network, and with it a region's kept stages.
_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    folder: Path
    device: torch.device
    nuclei: NucleiNet
    encoder: Encoder
    classifier: Classifier
    loaded_as: tuple[str, str, int | None]
    """The name or folder, the device's name and the question, with which a worker loads it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _reloaded, (*self.loaded_as, self.card.weights)

    def asking(self, number: int) -> "Model":
        """The two-class model for one question of a tree. Questions are numbered from 1."""
        tree = self.classifier.network
        if not isinstance(tree, Tree) or not 1 <= number <= len(tree):
            raise InputError(
                f"The model {self.card.name} has {len(self.card.questions)} questions, "
                f"so there is no question {number}."
            )
        classifier = Classifier(tree.asking(number - 1), self.classifier.familiarity)
        card, loaded_as = self.card.asking(number - 1), (*self.loaded_as[:2], number)
        return replace(self, card=card, classifier=classifier, loaded_as=loaded_as)

    def file(self, role: str) -> Path:
        return _checked_file(self.folder, self.card, role)

    def copy_to(self, folder: str | Path) -> None:
        """Write a new folder that holds all of the model, whatever later releases bundle."""
        folder = Path(folder)
        if folder.exists():
            raise InputError(f"{folder} exists already.")
        folder.mkdir(parents=True)
        for role, _ in self.card.weights:
            shutil.copyfile(self.file(role), folder / f"{role}.safetensors")
        shutil.copyfile(self.folder / CARD, folder / CARD)


def load_model(name_or_folder: str | Path = DEFAULT_MODEL, device: str = "auto") -> Model:
    """Load a bundled model or one from the Train dock by its name, or any from its folder."""
    folder = BUNDLED / name_or_folder if name_or_folder in BUNDLED_MODELS else Path(name_or_folder)
    if not folder.exists() and (models_folder() / folder).exists():
        folder = models_folder() / folder
    card = read_card(folder)
    where = choose_device(device)

    def load(role: str, kind: Callable[..., Network], *shape: Hashable) -> Network:
        path = _checked_file(folder, card, role)
        key = getattr(card.weights, role), where, kind, shape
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
        classifier=load(
            "classifier", blank_classifier, card.architecture, tuple(card.classes), card.questions
        ),
        loaded_as=(
            folder.name if folder.parent == BUNDLED else str(folder.resolve()),
            device,
            None,
        ),
    )


@lru_cache(maxsize=4)
def _reloaded(name: str, device: str, question: int | None, weights: Weights) -> Model:
    model = load_model(name, device)
    if model.card.weights != weights:
        raise ModelError(f"The model {name} is another one on a worker.")
    return model if question is None else model.asking(question)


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
        raise ModelError(f"{path} is not a valid model card: {first_fault(error)}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is not a model card: {error}") from error


def write_card(card: ModelCard, folder: Path) -> None:
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


@lru_cache(maxsize=64)
def _hash_of(path: Path, _stamp: object) -> str:
    return sha256(path)


def _checked_file(folder: Path, card: ModelCard, role: str) -> Path:
    shared = folder.parent == BUNDLED and role in ("nuclei", "encoder")
    path = (BUNDLED if shared else folder) / f"{role}.safetensors"
    if not path.is_file():
        raise ModelError(f"The model in {folder} lacks {path.name}.")
    if _hash_of(path, stamp(path)) != getattr(card.weights, role):
        raise ModelError(f"{path} is not the file that the model's card names.")
    return path
