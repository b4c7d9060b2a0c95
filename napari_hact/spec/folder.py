"""Model folders: one JSON card, the weight files that it names by hash, and which are installed."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from napari_hact.runtime.bundled import BUNDLED, BUNDLED_MODELS
from napari_hact.runtime.errors import ModelError
from napari_hact.runtime.files import models_folder, replacing, sha256, stamp
from napari_hact.spec.architectures import HactSettings, MsRgcnSettings
from napari_hact.spec.card import FORMAT_VERSION, ModelCard
from napari_hact.spec.settings import first_fault

CARD = "card.json"
MAX_CARD_BYTES = 1_000_000
MAX_WEIGHT_BYTES = 10_000_000_000


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD
    if not path.is_file():
        raise ModelError(
            f"'{folder}' is neither a folder with a {CARD} nor a bundled model "
            f"({', '.join(BUNDLED_MODELS)})."
        )
    _require_own(path, MAX_CARD_BYTES)
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ModelError(f"{path} has format {version}. Update napari-hact to use this model.")
        return ModelCard.model_validate(fields)
    except ValidationError as error:
        raise ModelError(f"{path} is not a valid model card: {first_fault(error)}") from error
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError(f"{path} is not a model card: {error}") from error


def write_card(card: ModelCard, folder: Path) -> None:
    card = card.model_copy(update={"format_version": FORMAT_VERSION})
    with replacing(folder / CARD) as draft:
        draft.write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def weight_file(folder: Path, card: ModelCard, role: str) -> Path:
    shared = folder.parent == BUNDLED and role in ("nuclei", "encoder")
    path = (BUNDLED if shared else folder) / f"{role}.safetensors"
    if not path.is_file():
        raise ModelError(f"The model in {folder} lacks {path.name}.")
    _require_own(path, MAX_WEIGHT_BYTES)
    if hash_of(path) != getattr(card.weights, role):
        raise ModelError(f"{path} is not the file that the model's card names.")
    return path


def hash_of(path: Path) -> str:
    return _hash_of(path, stamp(path))


@lru_cache(maxsize=64)
def _hash_of(path: Path, _stamp: object) -> str:
    return sha256(path)


def _require_own(path: Path, most_bytes: int) -> None:
    # Some installers link a package's files to their cache.
    if path.resolve().parent != path.parent.resolve() and not path.is_relative_to(BUNDLED):
        raise ModelError(f"{path} is a link out of the model's folder. Put the file itself there.")
    if path.stat().st_size > most_bytes:
        raise ModelError(f"{path} is over the limit of {most_bytes:,} bytes.")


def installed_models() -> dict[str, ModelCard]:
    """The cards by what `load_model` takes: the bundled first, and then the oldest."""
    cards = {name: read_card(BUNDLED / name) for name in BUNDLED_MODELS}
    for path in sorted(models_folder().glob(f"*/{CARD}"), key=lambda each: each.stat().st_mtime):
        # Opening it as a folder says what is wrong with it.
        with suppress(ModelError):
            cards[str(path.parent)] = read_card(path.parent)
    return cards


def second_opinion(name: str, card: ModelCard) -> str | None:
    """A model of the other architecture for the same organ and classes, the newest if several."""
    peers = [
        other
        for other, each in installed_models().items()
        if card.organ
        and (each.organ.casefold(), set(each.classes)) == (card.organ.casefold(), set(card.classes))
        and each.questions == card.questions
        and each.architecture.kind != card.architecture.kind
        and _is_standard(each)
    ]
    return peers[0 if name in BUNDLED_MODELS else -1] if peers else None


def _is_standard(card: ModelCard) -> bool:
    """A researcher's variant may be weaker or take minutes, so it never joins in unasked."""
    free = {"composition", "nuclear_weights", "tile_um"}
    usual = [each.model_dump(exclude=free) for each in (HactSettings(), MsRgcnSettings())]
    is_usual = card.architecture.model_dump(exclude=free) in usual
    return is_usual and card.preprocessing.nuclei.hover is None
