"""The pathologist's diagnosis, and how the model's answer compares with it."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from uuid import UUID

from pydantic import AwareDatetime

from napari_hact.review.colouring import NO_CLASS, colour_of, label_colours
from napari_hact.review.suspicion import class_weights, suspicion_of
from napari_hact.spec.answer import Answer, ModelNote
from napari_hact.spec.gleason import grade_groups
from napari_hact.spec.settings import Settings

Verdict = Literal["agrees", "disagrees", "undecided"]

UNLIKE = "≠"
OWN_TERM = "#00305a"
"""The colour of a diagnosis that is none of the model's classes."""

# Only a whole diagnosis is looked up, because "no DCIS" and "DCIS with invasion" are not DCIS.
_USUAL_TERMS = {
    "Benign": (
        *("fibroadenoma", "fibrocystic change", "sclerosing adenosis"),
        *("udh", "usual ductal hyperplasia"),
    ),
    "InSitu": ("dcis", "ductal carcinoma in situ", "carcinoma in situ"),
    "Invasive": (
        *("idc", "invasive ductal carcinoma", "ilc", "invasive lobular carcinoma"),
        *("invasive carcinoma nst", "invasive carcinoma of no special type"),
    ),
}


class Commitment(Settings):
    """The diagnoses as they stood when a blinded reading ended. It never changes."""

    at: AwareDatetime
    was_blinded: bool
    """False if the model's answers had been on show before they were hidden."""
    diagnosis: str
    regions: dict[UUID, str]
    terms: dict[str, str]


def label_of(diagnosis: str, model: ModelNote, terms: Mapping[str, str]) -> str | None:
    """The class or group that a diagnosis counts as. `terms` holds the user's own choices."""
    if label := model.label_for(diagnosis):
        return label
    words = " ".join(diagnosis.casefold().split())
    usual = next((name for name, known in _USUAL_TERMS.items() if words in known), "")
    score = re.sub(r"^gleason( score)?|\s", "", words)
    label = terms.get(diagnosis, usual or grade_groups().get(score, ""))
    return label if label in model.titles else None


def classes_of(label: str, model: ModelNote) -> tuple[str, ...]:
    return model.groups[label].classes if label in model.groups else (label,)


class Reading(NamedTuple):
    """A region's or a case's diagnosis beside the model's answer. Either may be missing."""

    diagnosis: str = ""
    label: str | None = None
    """The model's class or group that the diagnosis counts as."""
    answer: Answer | None = None
    model: ModelNote | None = None

    @property
    def name(self) -> str:
        """The diagnosis for other programs: a class's own name, however it was typed."""
        return (self.model and self.model.label_for(self.diagnosis)) or self.diagnosis

    @property
    def title(self) -> str:
        """The diagnosis for people."""
        return self.model.titles.get(self.name, self.name) if self.model else self.name

    @property
    def answered(self) -> str:
        return self.answer.summary(self.model) if self.answer and self.model else ""

    @property
    def suspicion(self) -> float | None:
        return suspicion_of(self.answer, self.model) if self.answer and self.model else None

    @property
    def verdict(self) -> Verdict | None:
        """None unless there is an answer, and a diagnosis that the model has a word for."""
        if not (self.answer and self.model and self.label):
            return None
        if not self.answer.is_meaningful:
            return "undecided"
        if set(classes_of(self.label, self.model)).isdisjoint(self.answer.among):
            return "disagrees"
        return "agrees" if self.answer.headline(self.model).classes else "undecided"

    @property
    def wording(self) -> str:
        """The diagnosis, with the model's answer only if it disagrees or stands alone."""
        if self.verdict == "disagrees":
            return f"{self.title} {UNLIKE} model: {self.answered}"
        return self.title or self.answered

    @property
    def line(self) -> str:
        """For a list, which has room for both."""
        if self.verdict == "disagrees" or not (self.diagnosis and self.answer):
            return self.wording
        return f"{self.title} · model: {self.answered}"

    @property
    def colour(self) -> str:
        if self.diagnosis:
            return label_colours(self.model)[self.label] if self.model and self.label else OWN_TERM
        return colour_of(self.answer, self.model) if self.answer and self.model else NO_CLASS


def gravest_diagnosis(readings: Sequence[Reading]) -> str:
    """Of a case's regions. All are named if they cannot be ranked."""
    distinct = {each.name: each for each in readings if each.diagnosis}
    gravity = {name: _gravity(each) for name, each in distinct.items()}
    if None in gravity.values() and len(distinct) > 1:
        return "; ".join(each.title for each in distinct.values())
    return max(gravity, key=lambda name: gravity[name] or 0, default="")


def _gravity(reading: Reading) -> float | None:
    if not (reading.model and reading.label and (weights := class_weights(reading.model))):
        return None
    classes = classes_of(reading.label, reading.model)
    return sum(weights[name] for name in classes) / len(classes)
