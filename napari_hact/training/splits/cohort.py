"""The prepared cases of a run, and their split into sides that can give honest figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_hact.images.grids import Indices, Mask
from napari_hact.runtime.errors import InputError
from napari_hact.training.datasets.cases import Case, listed
from napari_hact.training.features.preparation import Labelled, Prepared
from napari_hact.training.fit.calibration import UNNAMED
from napari_hact.training.job import Job
from napari_hact.training.splits.assignment import (
    LEFT_OUT,
    SIDE_NAMES,
    TEST,
    TRAIN,
    UNASSIGNED,
    VALIDATION,
    folds,
    related_groups,
    split,
    spread,
)

_USUAL_FOLDS = 5
_MIN_GROUPS = 3
_MIN_GROUPS_TO_SPARE = 8


@dataclass(frozen=True, eq=False)
class Cohort:
    items: Sequence[Prepared]
    labels: Indices
    groups: Indices
    earlier: Indices
    """The side that the starting model, or the encoder's patches, had each case's group on."""

    @property
    def patients(self) -> Indices:
        """Each case's group, or `UNNAMED` if its patient may be in other groups too."""
        return np.where([item.case.is_named for item in self.items], self.groups, UNNAMED)

    def labelled(self, chosen: Mask) -> Labelled:
        return [(self.items[n], int(self.labels[n])) for n in np.flatnonzero(chosen).tolist()]


def cohort_of(items: Sequence[Prepared], job: Job) -> Cohort:
    require_enough([item.case for item in items], job)
    everything = [*items, *(patch for patch, _ in job.patches)]
    fingerprints = [item.fingerprint for item in everything]
    groups = related_groups([item.case for item in everything], fingerprints)
    earlier = job.memory.sides_of(fingerprints)
    earlier[len(items) :] = TRAIN
    names = list(job.task.labels)
    labels = np.array([names.index(item.case.label) for item in items])
    return Cohort(items, labels, groups[: len(items)], spread(earlier, groups)[: len(items)])


def require_enough(cases: Sequence[Case], job: Job, groups: Sequence[object] = ()) -> None:
    """Each class needs a patient for each side, unless the starting model brings examples of it."""
    replayed = {example.label for example in job.replay()}
    groups = groups or [case.patient or case.slide or case.cluster or case.name for case in cases]
    counts = {
        name: len({group for case, group in zip(cases, groups, strict=True) if case.label == name})
        for label, name in enumerate(job.task.classes)
        if label not in replayed
    }
    if few := [f"{name} has {count}" for name, count in counts.items() if count < _MIN_GROUPS]:
        raise InputError(
            f"Too few examples: each class needs {_MIN_GROUPS} or more separate patients, slides "
            f"or images, and {listed(few)}. Images that overlap count as one."
        )
    if not cases:
        raise InputError("No image can be used.")


def final_split(cohort: Cohort, job: Job) -> Indices:
    codes = {name: side for side, name in SIDE_NAMES.items()}
    given = np.array([codes.get(item.case.side or "", UNASSIGNED) for item in cohort.items])
    sides = _checked_split(cohort, given, job)
    if dropped := [item.case.name for item, _ in cohort.labelled(sides == LEFT_OUT)]:
        job.note(
            "These share a patient, a slide or tissue with held-out cases, and are left out: "
            f"{listed(dropped)}."
        )
    if seen := int((cohort.earlier < TEST).sum()):
        job.note(
            f"The starting model was trained or tuned on {seen:,} of these images or their "
            "patients, so they cannot score the new one. To use them all, start from imagenet."
        )
    return sides


def fold_splits(cohort: Cohort, job: Job, count: int) -> Iterator[Indices]:
    """Splits whose test sides share out the cases that the starting model never met."""
    unseen = cohort.earlier >= TEST
    for label, name in enumerate(job.task.classes):
        if (n := len(set(cohort.groups[unseen & (cohort.labels == label)]))) < max(count, 4):
            raise InputError(
                f"{count} folds need {max(count, 4)} or more patients of each class that the "
                f"starting model has not met, and {name} has {n}."
            )
    dealt = np.full(len(unseen), -1)
    dealt[unseen] = folds(cohort.labels[unseen], cohort.groups[unseen], count, job.options.seed)
    for fold in range(count):
        yield _checked_split(cohort, np.where(dealt == fold, TEST, UNASSIGNED), job)


def comparison_splits(cohort: Cohort, job: Job, count: int | None) -> list[Indices]:
    """`count` new folds, or else the dataset's own split, its own folds, or five new ones.

    Folds have no validation side: every variant trains for the same number of steps.
    """
    cases = [item.case for item in cohort.items]
    if count is None and any(case.side == "test" for case in cases):
        return [final_split(cohort, job)]
    dealt = np.array([case.fold for case in cases])
    if count is None and any(dealt) and not all(dealt):
        raise InputError("Only some cases have a fold. Give each one, or pass --folds.")
    if count or not all(dealt):
        dealt = folds(cohort.labels, cohort.groups, count or _USUAL_FOLDS, job.options.seed)
    splits = []
    for number, fold in enumerate(np.unique(dealt), start=1):
        is_related = np.isin(cohort.groups, cohort.groups[dealt == fold])
        splits.append(np.where(dealt == fold, TEST, np.where(is_related, LEFT_OUT, TRAIN)))
        present = set(cohort.labels[splits[-1] == TRAIN].tolist())
        if absent := [name for n, name in enumerate(job.task.classes) if n not in present]:
            raise InputError(f"Without fold {number} there is no case of {listed(absent)}.")
    return splits


def _checked_split(cohort: Cohort, given: Indices, job: Job) -> Indices:
    require_enough([item.case for item in cohort.items], job, cohort.groups.tolist())
    # A few corrections are all needed for learning.
    least = _MIN_GROUPS_TO_SPARE if job.corrects_start else _MIN_GROUPS
    labels, seed = cohort.labels, job.options.seed
    sides = split(labels, cohort.groups, given, cohort.earlier, seed=seed, min_groups=least)
    replayed = {example.label for example in job.replay()}
    is_excused = job.corrects_start or (cohort.earlier == TRAIN).any()
    for side in (TRAIN,) if is_excused else (TRAIN, VALIDATION):
        present = replayed | set(labels[sides == side].tolist())
        if absent := [name for n, name in enumerate(job.task.classes) if n not in present]:
            raise InputError(
                f"The {SIDE_NAMES[side]} side of the split has no case of {listed(absent)}. "
                "Add cases from more patients, or change the split."
            )
    if TRAIN not in sides:
        raise InputError("The split leaves no case to train on.")
    return sides
