"""A model's answers for labelled cases, and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import InstanceOf

from napari_hact.images.grids import Floats, Indices
from napari_hact.spec.answer import Answer
from napari_hact.spec.task import Task
from napari_hact.training.datasets.cases import Case, listed
from napari_hact.training.datasets.tasks import own_task
from napari_hact.training.evaluation.corrections import Corrections
from napari_hact.training.evaluation.scores import Estimate, confusion_matrix, score

MIN_SCORED = 4
"""Fewer cases than this, or a single class, get no score."""
UNNAMED_PATIENTS = "Patients are not all named, so some may be in the training data too."
_ROUGH_BELOW = 20


class Outcome(Answer):
    """A model's answer for one labelled case."""

    case: InstanceOf[Case]
    group: int = -1
    """Cases of one patient, slide or image share it."""
    seen: bool = False
    """Whether the model was trained or tuned on this image or on one of its group."""

    def merged(self, names: Mapping[str, str]) -> "Outcome":
        """With each class under its new name, which several may share."""
        probabilities = dict.fromkeys((names[own] for own in self.probabilities), 0.0)
        for own, p in self.probabilities.items():
            probabilities[names[own]] += p
        among = tuple(dict.fromkeys(names[own] for own in self.among))
        return self.model_copy(update={"probabilities": probabilities, "among": among})


@dataclass(frozen=True)
class Evaluation:
    model: str
    task: Task
    outcomes: Sequence[Outcome]
    temperature: float = 1.0
    """Undoing it gives back each question's own answer."""
    remarks: Sequence[str] = ()

    def as_specific_as_labels(self) -> "Evaluation":
        """Where some labels name a group of classes, every answer is scored by its group."""
        groups = self.task.groups
        if not any(each.case.label in groups for each in self.outcomes):
            return self
        names = {name: name for name in self.task.classes}
        names |= {name: group for group, each in groups.items() for name in each.classes}
        task = own_task(list(dict.fromkeys(names.values())), ordered=self.task.ordered)
        outcomes = [
            each.merged(names).model_copy(update={"case": replace(each.case, label=label)})
            for each in self.outcomes
            for label in [names.get(each.case.label, each.case.label)]
        ]
        remark = (
            f"Some labels name several classes, so the scores are for {listed(list(task.classes))}."
        )
        return replace(self, task=task, outcomes=outcomes, remarks=[*self.remarks, remark])

    @property
    def has_unnamed_patients(self) -> bool:
        return not all(each.case.is_named for each in self.scored)

    @cached_property
    def scored(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.prediction and not each.seen]

    @cached_property
    def truth(self) -> Indices:
        classes = list(self.task.classes)
        return np.array([classes.index(each.case.label) for each in self.scored], np.int64)

    @cached_property
    def probabilities(self) -> Floats:
        rows = [list(each.probabilities.values()) for each in self.scored]
        return np.reshape(rows, (-1, len(self.task.classes)))

    @property
    def confusion(self) -> Indices:
        return confusion_matrix(self.truth, self.probabilities.argmax(1), len(self.task.classes))

    @property
    def n_groups(self) -> int:
        return len({each.group for each in self.scored})

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        if not _can_score(self.truth):
            return {}
        ok = np.array([each.status == "ok" for each in self.scored])
        classes, ordered = list(self.task.classes), self.task.ordered
        covered = np.array([each.case.label in each.among for each in self.scored])
        decided = np.array([len(each.among) == 1 for each in self.scored])
        everything = np.ones_like(ok)
        shares = {
            "ok_share": (ok, everything),
            "ok_accuracy": (covered, ok),
            "label_in_among": (covered, everything),
        }
        if len(classes) == 2:
            shares |= {
                "decided_share": (decided, everything),
                "decided_accuracy": (covered, decided),
            }
        given = self.truth, self.probabilities, self._groups, classes
        return score(*given, ordered=ordered, shares=shares)

    @cached_property
    def question_scores(self) -> dict[str, dict[str, Estimate]]:
        """Each question is scored on the cases of its own classes."""
        results, classes = {}, list(self.task.classes)
        for index, question in enumerate(self.task.questions):
            members = question.members(classes)
            asked = members[self.truth].any(axis=1)
            truth = members[self.truth[asked]].argmax(axis=1)
            answers = self.probabilities[asked] ** self.temperature @ members
            if _can_score(truth):
                branches = list(self.task.asking(index).classes)
                answers /= answers.sum(axis=1, keepdims=True)
                results[question.title] = score(truth, answers, self._groups[asked], branches)
        return results

    @property
    def notes(self) -> list[str]:
        notes, total = list(self.remarks), len(self.outcomes)
        if seen := sum(each.seen for each in self.outcomes):
            notes.append(
                f"{self.model} was trained or tuned on {seen:,} of these {total:,} images, or on "
                "their patients. They are marked as seen and are left out of the scores."
            )
        if unanswered := [each.case.name for each in self.outcomes if not each.prediction]:
            notes.append(
                f"These got no class and are left out of the scores: {listed(unanswered)}."
            )
        absent = [
            name
            for name, row in zip(self.task.classes, self.confusion, strict=True)
            if not row.any()
        ]
        if not self.scores:
            notes.append(f"There is no score: it needs {MIN_SCORED} unseen cases, of two classes.")
        elif absent:
            notes.append(f"No case is {listed(absent)}, so the means are over the other classes.")
        if self.scores and self.has_unnamed_patients:
            notes.append(UNNAMED_PATIENTS)
        if self.scores and self.n_groups < _ROUGH_BELOW:
            notes.append(f"So few separate patients or images ({self.n_groups}) give rough scores.")
        return notes

    @property
    def _groups(self) -> Indices:
        return np.array([each.group for each in self.scored])


@dataclass(frozen=True)
class Training:
    """What a training run gives."""

    folder: Path
    report: Path
    held_out: Evaluation
    previous: Evaluation | None
    """The starting model on the same cases, if it knows their labels."""
    cross_validation: Evaluation | None
    notes: Sequence[str]
    corrections: Corrections | None = None
    """What changed, if quick training corrected the starting model."""


def _can_score(truth: Indices) -> bool:
    return len(truth) >= MIN_SCORED and len(set(truth.tolist())) > 1
