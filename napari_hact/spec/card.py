"""The model card: everything about a model but its weights. `docs/formats.md` describes it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from napari_hact.spec.architectures import (
    Architecture,
)
from napari_hact.spec.preprocessing import (
    Preprocessing,
)
from napari_hact.spec.settings import Settings
from napari_hact.spec.task import Task

FORMAT_VERSION = 6

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Weights(Settings):
    """The hash of each `<name>.safetensors` in the model's folder."""

    nuclei: Sha256
    encoder: Sha256
    classifier: Sha256
    memory: Sha256


class Confidence(Settings):
    temperature: float = Field(ge=1e-3)
    min_confidence: float = Field(ge=0, le=1)
    """At 1, no answer is `ok`."""
    by_class: dict[str, float] = Field(default_factory=dict)
    """A higher `min_confidence` for the classes that are more often wrong."""
    coverage: float | None = Field(default=None, ge=0, le=1)
    """The probability that several classes need together. By default `min_confidence`."""


class Trust(Confidence):
    """How the probabilities are calibrated, and when an answer is `ok`."""

    doubtful_texture: float
    doubtful_novelty: float
    unfamiliar_novelty: float
    min_fine_detail: float
    min_nucleus_um2: float
    doubtful_nucleus_um2: float = 0.0
    min_tissue_mm2: float
    max_tissue_mm2: float
    max_mpp: float
    min_softest_detail: float | None = None
    doubtful_organ: float | None = None
    unfamiliar_organ: float | None = None
    doubtful_foci: dict[str, float] = Field(default_factory=dict)
    decisive_focus: float | None = Field(default=None, ge=0)
    questions: tuple[Confidence, ...] = ()
    """For each question of a tree, when it is asked alone."""

    def never_sure(self) -> Self:
        never = {"min_confidence": 1, "coverage": None}
        questions = tuple(each.model_copy(update=never) for each in self.questions)
        return self.model_copy(update=never | {"questions": questions})


class Score(Settings):
    name: str
    value: float
    interval: tuple[float, float]
    """At 95% confidence."""
    measured_on: str


class ModelCard(Task):
    format_version: Literal[1, 2, 3, 4, 5, 6] = 6
    """Earlier formats lack some settings, and their defaults are what those did."""
    name: str
    title: str
    architecture: Architecture = Field(discriminator="kind")
    preprocessing: Preprocessing
    weights: Weights
    trust: Trust
    training_data: str
    licence: str
    scores: tuple[Score, ...]

    @model_validator(mode="after")
    def _calibrates_each_question(self) -> Self:
        if len(self.trust.questions) != len(self.questions):
            raise ValueError("trust.questions needs an entry for each question")
        return self

    @property
    def task(self) -> Task:
        return Task(**{name: getattr(self, name) for name in Task.model_fields})

    def asking(self, index: int) -> Self:
        confidence = dict(self.trust.questions[index]) | {"questions": ()}
        trust = self.trust.model_copy(update=confidence)
        return self.model_copy(update=dict(super().asking(index)) | {"trust": trust})
