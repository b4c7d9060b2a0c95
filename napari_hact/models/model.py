"""A model, loaded and ready to answer."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from napari_hact.backbone.building import (
    NucleiNetwork,
    blank_encoder,
    load_nuclei_network,
)
from napari_hact.backbone.encoder import Encoder
from napari_hact.backbone.hover_net import fetch_hover_net
from napari_hact.models.classifier import Classifier, blank_classifier
from napari_hact.models.network import Tree
from napari_hact.runtime.bundled import BUNDLED, BUNDLED_MODELS, DEFAULT_MODEL
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import InputError, ModelError
from napari_hact.runtime.files import models_folder
from napari_hact.runtime.weights import shared_network
from napari_hact.spec.card import ModelCard, Weights
from napari_hact.spec.folder import CARD, hash_of, read_card, weight_file, write_card


class Origin(NamedTuple):
    """What a worker loads a model with."""

    name: str
    device: str
    question: int | None = None
    nuclei: str | None = None


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    folder: Path
    device: torch.device
    nuclei: NucleiNetwork
    encoder: Encoder
    classifier: Classifier
    loaded_as: Origin
    nuclei_file: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return _reloaded, (self.loaded_as, self.card.weights)

    def with_nuclei(self, source: str | Path) -> "Model":
        """With the full HoVer-Net. The model was not checked with it, so no answer is `ok`."""
        weights, card = fetch_hover_net(source), self.card
        digest = hash_of(weights.file)
        settings = card.preprocessing.with_hover(weights.settings)
        changes = {
            "preprocessing": settings,
            "weights": card.weights.model_copy(update={"nuclei": digest}),
            "trust": card.trust.never_sure(),
            "licence": f"{card.licence} {weights.terms}",
            "scores": (),
        }
        where = str(Path(source).resolve() if Path(source).exists() else source)
        return replace(
            self,
            card=card.model_copy(update=changes),
            nuclei=load_nuclei_network(settings.nuclei, weights.file, digest, self.device),
            loaded_as=self.loaded_as._replace(nuclei=where),
            nuclei_file=weights.file,
        )

    def asking(self, number: int) -> "Model":
        """The two-class model for one question of a tree. Questions are numbered from 1."""
        tree = self.classifier.network
        if not isinstance(tree, Tree) or not 1 <= number <= len(tree):
            raise InputError(
                f"The model {self.card.name} has {len(self.card.questions)} questions, "
                f"so there is no question {number}."
            )
        classifier = Classifier(tree.asking(number - 1), self.classifier.detector)
        card, loaded_as = self.card.asking(number - 1), self.loaded_as._replace(question=number)
        return replace(self, card=card, classifier=classifier, loaded_as=loaded_as)

    def file(self, role: str) -> Path:
        return self.nuclei_file if role == "nuclei" else weight_file(self.folder, self.card, role)

    def copy_to(self, folder: str | Path) -> None:
        """Write a new folder that holds all of the model, whatever later releases bundle."""
        folder = Path(folder)
        if folder.exists():
            raise InputError(f"{folder} exists already.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            (draft := Path(scratch) / folder.name).mkdir()
            for role, _ in self.card.weights:
                shutil.copyfile(self.file(role), draft / f"{role}.safetensors")
            shutil.copyfile(self.folder / CARD, draft / CARD)
            if self.loaded_as.nuclei:
                # One question of a tree still has the whole tree's weights.
                whole = _reloaded(self.loaded_as._replace(question=None), self.card.weights)
                write_card(whole.card, draft)
            draft.rename(folder)


def load_model(name_or_folder: str | Path = DEFAULT_MODEL, device: str = "auto") -> Model:
    """Load a bundled model or one from the Train dock by its name, or any from its folder."""
    folder = BUNDLED / name_or_folder if name_or_folder in BUNDLED_MODELS else Path(name_or_folder)
    if not folder.exists() and (models_folder() / folder).exists():
        folder = models_folder() / folder
    card = read_card(folder)
    where = choose_device(device)

    def stored(role: str) -> tuple[Path, str, torch.device]:
        return weight_file(folder, card, role), getattr(card.weights, role), where

    settings = card.preprocessing
    task = settings.encoder.widths, tuple(card.classes), card.questions
    return Model(
        card,
        folder,
        where,
        nuclei=load_nuclei_network(settings.nuclei, *stored("nuclei")),
        encoder=shared_network(blank_encoder, (settings.encoder,), *stored("encoder")),
        # The explainers differentiate it, and it is too small to gain from halving.
        classifier=shared_network(
            blank_classifier, (card.architecture, *task), *stored("classifier"), None
        ),
        loaded_as=Origin(
            folder.name if folder.parent == BUNDLED else str(folder.resolve()), device
        ),
        nuclei_file=weight_file(folder, card, "nuclei"),
    )


@lru_cache(maxsize=4)
def _reloaded(origin: Origin, weights: Weights) -> Model:
    model = load_model(origin.name, origin.device)
    model = model if origin.nuclei is None else model.with_nuclei(origin.nuclei)
    if model.card.weights != weights:
        raise ModelError(f"The model {origin.name} is another one on a worker.")
    return model if origin.question is None else model.asking(origin.question)
