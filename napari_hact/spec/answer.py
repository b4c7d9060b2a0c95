"""A model's answer as plain data, which can be shown and stored without the model."""

from __future__ import annotations

from hashlib import sha256
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from napari_hact.runtime.errors import RefusedError, describe
from napari_hact.spec.card import ModelCard
from napari_hact.spec.settings import Settings
from napari_hact.spec.task import Group

Status = Literal["ok", "uncertain", "unfamiliar", "refused", "failed"]

CANNOT_TELL = "Cannot tell"


class ModelNote(Settings):
    """What a reader needs of a model's card."""

    name: str
    title: str
    network: str
    card_sha256: str
    classes: dict[str, str] = Field(min_length=2)
    ordered: bool
    limits: str
    scores: tuple[str, ...]
    training_data: str
    licence: str
    # A scan's journal is named by the repr, and the card's hash covers these two.
    groups: dict[str, Group] = Field(default_factory=dict, repr=False)
    encoder: str = Field(default="", repr=False)
    """The hash of its weights. Reviews in format 1 lack it."""

    @classmethod
    def of(cls, card: ModelCard) -> Self:
        scores = [
            f"{score.name}: {score.value:.2f} (95% interval {score.interval[0]:.2f} to "
            f"{score.interval[1]:.2f})"
            for score in card.scores
        ]
        scores += dict.fromkeys(f"Measured on: {score.measured_on}" for score in card.scores)
        return cls(
            name=card.name,
            title=card.title,
            network=card.architecture.title,
            # Of the stored fields alone, so that a new setting's default does not change it.
            card_sha256=sha256(card.model_dump_json(exclude_unset=True).encode()).hexdigest(),
            classes=card.classes,
            ordered=card.ordered,
            limits=(
                f"{card.scope} It is meant for {card.trust.min_tissue_mm2:g} to "
                f"{card.trust.max_tissue_mm2:g} mm² of tissue, and can miss a small focus in a "
                "large outline."
            ),
            scores=tuple(scores or ["It has not been scored on held-out cases."]),
            training_data=card.training_data,
            licence=card.licence,
            groups=card.groups,
            encoder=card.weights.encoder,
        )

    def differs_from(self, other: ModelNote | None) -> bool:
        return other is not None and other.card_sha256 != self.card_sha256

    @property
    def titles(self) -> dict[str, str]:
        """Of each class and group."""
        return {name: group.title for name, group in self.groups.items()} | self.classes

    def label_for(self, diagnosis: str) -> str | None:
        """The class or group whose name or title was typed."""
        names = {title: name for name, title in self.titles.items()}
        names |= {name: name for name in self.titles}
        folded = {_folded(text): name for text, name in names.items()}
        return names.get(diagnosis) or folded.get(_folded(diagnosis))


class Headline(NamedTuple):
    """As much as can be stood behind."""

    title: str
    label: str
    """Its short form, by which other tools count it."""
    classes: tuple[str, ...] = ()
    """Those that it names."""
    percent: str = ""

    @property
    def is_firm(self) -> bool:
        """Whether it is neither a mere leaning nor an admission."""
        return bool(self.percent) or len(self.classes) > 1


class Answer(Settings):
    """What a model says of one region. Tables, reviews, scans and evaluations all hold this."""

    status: Status
    message: str
    probabilities: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    among: tuple[str, ...] = ()
    """The classes that cannot be ruled out, in the card's order."""
    n_nuclei: int | None = None
    tissue_mm2: float | None = None
    looks_like: str = ""
    """Another organ than the model's, if the tissue seems to be one that has a bundled model."""

    @classmethod
    def of_error(cls, error: Exception) -> Self:
        status: Status = "refused" if isinstance(error, RefusedError) else "failed"
        return cls(status=status, message=describe(error))

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        """Reviews in format 1 lack `among`. Only an `ok` answer ruled anything out in them."""
        is_old = isinstance(values, dict) and "among" not in values
        if not (is_old and isinstance(named := values.get("probabilities"), dict)):
            return values
        is_sure = values.get("status") == "ok" and all(
            isinstance(each, int | float) for each in named.values()
        )
        return values | {"among": (likeliest(named),) if is_sure else tuple(named)}

    @model_validator(mode="after")
    def _has_probabilities(self) -> Self:
        if bool(self.probabilities) == (self.status in ("refused", "failed")):
            raise ValueError("only a refused or failed answer has no probabilities")
        if bool(self.among) != bool(self.probabilities) or self.among != tuple(
            name for name in self.probabilities if name in self.among
        ):
            raise ValueError("among is not some of the classes, in their order")
        if self.status == "ok" and self.among != (self.prediction,):
            raise ValueError("an ok answer rules out all but the likeliest class")
        return self

    @property
    def prediction(self) -> str | None:
        return likeliest(self.probabilities)

    @property
    def is_meaningful(self) -> bool:
        """For unfamiliar tissue the probabilities mean nothing."""
        return self.status in ("ok", "uncertain")

    def headline(self, model: ModelNote) -> Headline:
        among, titles = self.among, [model.classes[name] for name in self.among]
        if not self.probabilities:
            return Headline("Not classified", "Not classified")
        if self.status == "unfamiliar":
            return Headline("Unfamiliar tissue", "Unfamiliar")
        if self.status == "ok":
            return Headline(titles[0], among[0], among, percent(self.probabilities[among[0]]))
        if len(among) == 1:
            return Headline(f"Leans to {titles[0]}", f"{among[0]} (uncertain)", among)
        if len(among) < len(model.classes):
            for name, group in sorted(model.groups.items(), key=lambda each: len(each[1].classes)):
                if set(among) <= set(group.classes):
                    return Headline(group.title, name, among)
            if len(among) == 2 and not model.groups:
                return Headline(" or ".join(titles), " or ".join(among), among)
        return Headline(CANNOT_TELL, CANNOT_TELL)

    def summary(self, model: ModelNote) -> str:
        """The headline as one line."""
        headline = self.headline(model)
        return f"{headline.title} {headline.percent}".strip()


def likeliest(probabilities: dict[str, float]) -> str | None:
    return max(probabilities, key=probabilities.__getitem__, default=None)


def _folded(text: str) -> str:
    return "".join(text.casefold().split())


def percent(probability: float) -> str:
    return ">99%" if probability > 0.99 else f"{100 * probability:.0f}%"
