"""The prepared cases of a run, and their division into splits that can give honest figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from napari_hact.images.grids import Indices, Mask
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, part
from napari_hact.training.config import RunConfig
from napari_hact.training.datasets.cases import Case, listed
from napari_hact.training.datasets.tasks import spelling
from napari_hact.training.features.preparation import Labelled, Prepared, prepare
from napari_hact.training.monitor import SEGMENTING, Monitor, Note
from napari_hact.training.splits.assignment import (
    LEFT_OUT,
    SPLIT_NAMES,
    TEST,
    TRAIN,
    UNASSIGNED,
    UNNAMED,
    VALIDATION,
    assign_folds,
    assign_splits,
    related_groups,
    spread_over_groups,
)
from napari_hact.training.splits.provenance import NO_PROVENANCE, Provenance, load_provenance

_USUAL_FOLDS = 5
_MIN_GROUPS = 3
_MIN_GROUPS_TO_SPARE = 8
_FEW_CORRECTIONS = 30


@dataclass(frozen=True, eq=False)
class Cohort:
    """Prepared cases. Each array has a value for each case."""

    items: Sequence[Prepared]
    labels: Indices
    groups: Indices
    """Cases that share a patient, a slide or tissue are one group."""
    earlier: Indices
    """The split that the starting model, or the encoder's patches, had the case's group in."""
    provenance: Provenance
    """The starting model's."""
    patches: Labelled
    """If there are any, the encoder learns from these in place of the cases."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def cases(self) -> list[Case]:
        return [item.case for item in self.items]

    @property
    def labelled(self) -> Labelled:
        return list(zip(self.items, self.labels.tolist(), strict=True))

    @property
    def tissue_mm2(self) -> float:
        return sum(item.quality.tissue_mm2 for item in self.items)

    @property
    def patients(self) -> Indices:
        """Each case's group, or `UNNAMED` if its patient may be in other groups too."""
        return np.where([case.is_named for case in self.cases], self.groups, UNNAMED)

    def subset(self, chosen: Mask | Indices | slice) -> "Cohort":
        items = [self.items[n] for n in np.arange(len(self))[chosen]]
        columns = self.labels[chosen], self.groups[chosen], self.earlier[chosen]
        return Cohort(items, *columns, self.provenance, self.patches)

    def thinned(self, most: int) -> "Cohort":
        """At most so many cases, evenly spaced."""
        return self.subset(slice(None, None, 1 + len(self) // most))


class Partition(NamedTuple):
    """A cohort, and the split that each of its cases is in."""

    cohort: Cohort
    splits: Indices

    @property
    def training(self) -> Cohort:
        return self.cohort.subset(self.splits == TRAIN)

    @property
    def validation(self) -> Cohort:
        """Without the cases that the starting model was trained on."""
        return self.cohort.subset((self.splits == VALIDATION) & (self.cohort.earlier > TRAIN))

    @property
    def test(self) -> Cohort:
        return self.cohort.subset(self.splits == TEST)

    def provenance(self) -> Provenance:
        """That of a model which is trained on this partition."""
        is_used = self.splits != LEFT_OUT
        used = self.cohort.subset(is_used)
        signatures = [item.signature for item, _ in (*used.labelled, *used.patches)]
        splits = [*np.minimum(self.splits[is_used], used.earlier), *[TRAIN] * len(used.patches)]
        return used.provenance.extended(Provenance(signatures, np.array(splits)))


def prepare_usable(
    cases: Sequence[Case], config: RunConfig, progress: Progress, note: Note
) -> list[Prepared]:
    items, unusable = prepare(cases, config.segmenter, progress, config.workers)
    if reasons := [f"{each.case.name} ({each.answer.message})" for each in unusable]:
        note(f"These cannot be used and are left out: {listed(reasons)}.")
    return items


def prepare_cohort(
    cases: Sequence[Case], patches: Sequence[Case], config: RunConfig, monitor: Monitor
) -> Cohort:
    """Segment the cases and the patches, and find which of them are related."""
    progress, share = monitor.begin(SEGMENTING), len(cases) / (len(cases) + len(patches))
    items = prepare_usable(cases, config, part(progress, 0, share), monitor.note)
    usable = prepare_usable(patches, config, part(progress, share, 1), monitor.note)
    names = sorted({spelling(item.case.label) for item in usable})
    if patches and len(names) < 2:
        raise InputError("The patches need two or more classes.")
    labelled = [(item, names.index(spelling(item.case.label))) for item in usable]
    return cohort_of(items, config, labelled)


def cohort_of(items: Sequence[Prepared], config: RunConfig, patches: Labelled = ()) -> Cohort:
    require_enough([item.case for item in items], config)
    everything, count = [*items, *(patch for patch, _ in patches)], len(items)
    signatures = [item.signature for item in everything]
    groups = related_groups([item.case for item in everything], signatures)
    provenance = load_provenance(config.start.file("memory")) if config.start else NO_PROVENANCE
    earlier = provenance.splits_of(signatures)
    earlier[count:] = TRAIN
    earlier, names = spread_over_groups(earlier, groups), list(config.task.labels)
    labels = np.array([names.index(item.case.label) for item in items])
    return Cohort(items, labels, groups[:count], earlier[:count], provenance, patches)


def require_enough(cases: Sequence[Case], config: RunConfig, groups: Sequence[object] = ()) -> None:
    """Each class needs a patient for each split, unless the replay buffer has examples of it."""
    replayed = {example.label for example in config.replay_buffer}
    groups = groups or [case.patient or case.slide or case.cluster or case.name for case in cases]
    counts = {
        name: len({group for case, group in zip(cases, groups, strict=True) if case.label == name})
        for label, name in enumerate(config.task.classes)
        if label not in replayed
    }
    if few := [f"{name} has {count}" for name, count in counts.items() if count < _MIN_GROUPS]:
        raise InputError(
            f"Too few examples: each class needs {_MIN_GROUPS} or more separate patients, slides "
            f"or images, and {listed(few)}. Images that overlap count as one."
        )
    if not cases:
        raise InputError("No image can be used.")


def main_partition(cohort: Cohort, config: RunConfig, note: Note) -> Partition:
    """The dataset's own splits, with those that it lacks drawn at random."""
    codes = {name: split for split, name in SPLIT_NAMES.items()}
    given = np.array([codes.get(case.split or "", UNASSIGNED) for case in cohort.cases])
    partition = _checked_partition(cohort, given, config)
    if dropped := [case.name for case in compress(cohort.cases, partition.splits == LEFT_OUT)]:
        note(
            "These share a patient, a slide or tissue with held-out cases, and are left out: "
            f"{listed(dropped)}."
        )
    if seen := int((cohort.earlier < TEST).sum()):
        note(
            f"The starting model was trained or tuned on {seen:,} of these images or their "
            "patients, so they cannot score the new one. To use them all, start from imagenet."
        )
    return partition


def fold_partitions(cohort: Cohort, config: RunConfig) -> list[Partition]:
    """For cross-validation. The test splits share out the cases that are new to the model."""
    count, unseen = config.options.folds, cohort.earlier >= TEST
    if not count:
        return []
    for label, name in enumerate(config.task.classes):
        if (n := len(set(cohort.groups[unseen & (cohort.labels == label)]))) < max(count, 4):
            raise InputError(
                f"{count} folds need {max(count, 4)} or more patients of each class that the "
                f"starting model has not met, and {name} has {n}."
            )
    folds, seed = np.full(len(cohort), -1), config.options.seed
    folds[unseen] = assign_folds(cohort.labels[unseen], cohort.groups[unseen], count, seed)
    givens = (np.where(folds == fold, TEST, UNASSIGNED) for fold in range(count))
    return [_checked_partition(cohort, given, config) for given in givens]


def comparison_splits(cohort: Cohort, config: RunConfig, note: Note) -> list[Indices]:
    """The folds that were asked for, or else the dataset's own splits or folds, or five new folds.

    Folds have no validation split: every variant trains for the same number of steps.
    """
    count, seed = config.options.folds, config.options.seed
    if count is None and any(case.split == "test" for case in cohort.cases):
        return [main_partition(cohort, config, note).splits]
    folds = np.array([case.fold for case in cohort.cases])
    if count is None and any(folds) and not all(folds):
        raise InputError("Only some cases have a fold. Give each one, or pass --folds.")
    if count or not all(folds):
        folds = assign_folds(cohort.labels, cohort.groups, count or _USUAL_FOLDS, seed)
    splits = []
    for number, fold in enumerate(np.unique(folds), start=1):
        is_related = np.isin(cohort.groups, cohort.groups[folds == fold])
        splits.append(np.where(folds == fold, TEST, np.where(is_related, LEFT_OUT, TRAIN)))
        present = set(cohort.labels[splits[-1] == TRAIN].tolist())
        if absent := [name for n, name in enumerate(config.task.classes) if n not in present]:
            raise InputError(f"Without fold {number} there is no case of {listed(absent)}.")
    return splits


def _checked_partition(cohort: Cohort, given: Indices, config: RunConfig) -> Partition:
    labels, groups, seed = cohort.labels, cohort.groups, config.options.seed
    require_enough(cohort.cases, config, groups.tolist())
    least = _MIN_GROUPS_TO_SPARE if config.corrects_start else _MIN_GROUPS
    # A few corrections are all learnt, even those that the starting model was scored on.
    if config.corrects_start and len(set(groups.tolist())) < _FEW_CORRECTIONS:
        least = _FEW_CORRECTIONS
    splits = assign_splits(labels, groups, given, cohort.earlier, seed=seed, min_groups=least)
    replayed = {example.label for example in config.replay_buffer}
    may_lack_validation = config.corrects_start or (cohort.earlier == TRAIN).any()
    for split in (TRAIN,) if may_lack_validation else (TRAIN, VALIDATION):
        present = replayed | set(labels[splits == split].tolist())
        if absent := [name for n, name in enumerate(config.task.classes) if n not in present]:
            raise InputError(
                f"The {SPLIT_NAMES[split]} split has no case of {listed(absent)}. "
                "Add cases from more patients, or change the split."
            )
    if TRAIN not in splits:
        raise InputError("The split leaves no case to train on.")
    return Partition(cohort, splits)
