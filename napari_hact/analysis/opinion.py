"""A model's answer as plain data, which can be shown and stored without the model."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from napari_hact.runtime.settings import Settings

if TYPE_CHECKING:
    from napari_hact.analysis.result import Analysis
    from napari_hact.models.card import ModelCard

DOUBTS = {"uncertain": "Uncertain", "unfamiliar": "Unfamiliar tissue", "refused": "Not classified"}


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
        )

    def differs_from(self, other: ModelNote | None) -> bool:
        return other is not None and other.card_sha256 != self.card_sha256


class Answer(Settings):
    status: Literal["ok", "uncertain", "unfamiliar", "refused"]
    message: str
    probabilities: dict[str, Annotated[float, Field(ge=0, le=1)]]
    n_nuclei: int | None
    tissue_mm2: float | None

    @classmethod
    def of(cls, analysis: Analysis, **more: object) -> Self:
        return cls.model_validate(
            {name: getattr(analysis, name) for name in Answer.model_fields} | more
        )

    @model_validator(mode="after")
    def _has_probabilities(self) -> Self:
        if bool(self.probabilities) == (self.status == "refused"):
            raise ValueError("only a refused answer has no probabilities")
        return self

    @property
    def prediction(self) -> str | None:
        return likeliest(self.probabilities)

    @property
    def is_meaningful(self) -> bool:
        """For unfamiliar tissue the probabilities mean nothing."""
        return self.status in ("ok", "uncertain")

    def summary(self, model: ModelNote) -> str:
        if not self.is_meaningful:
            return DOUBTS[self.status]
        sureness = (
            percent(max(self.probabilities.values())) if self.status == "ok" else "(uncertain)"
        )
        return f"{model.classes[self.prediction or '']} {sureness}"


def likeliest(probabilities: dict[str, float]) -> str | None:
    return max(probabilities, key=probabilities.__getitem__, default=None)


def percent(probability: float) -> str:
    return ">99%" if probability > 0.99 else f"{100 * probability:.0f}%"
