"""The models that are installed: the bundled ones, and those from the Train dock."""

from contextlib import suppress

from napari_hact.models.card import ModelCard
from napari_hact.models.folder import CARD, read_card
from napari_hact.models.hact_net import HactSettings
from napari_hact.models.ms_rgcn import MsRgcnSettings
from napari_hact.runtime.bundled import BUNDLED, BUNDLED_MODELS
from napari_hact.runtime.errors import ModelError
from napari_hact.runtime.files import models_folder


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
    is_usual = card.architecture in (HactSettings(), MsRgcnSettings())
    return is_usual and card.preprocessing.nuclei.hover is None
