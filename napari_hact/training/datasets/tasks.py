"""Deciding what a new model's classes are, and which of them each case's label means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import combinations

from napari_hact.runtime.errors import InputError
from napari_hact.spec.task import MAX_CLASSES, Group, Task
from napari_hact.training.datasets.cases import Case, Dataset, listed
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.monitor import Note
from napari_hact.training.options import TrainingOptions

_PREFIX = re.compile("^(ab|a|non|un|in|im|pre|dys|hyper|hypo|micro|macro|endo|ecto|exo)")


def choose_task(
    dataset: Dataset, options: TrainingOptions, start: Task, note: Note
) -> tuple[Task, list[Case]]:
    """Return the task, and the cases with its classes as their labels."""
    cases = mapped(dataset.cases, options.mapping)
    labels, merged = usual_spellings(case.label for case in cases)
    for message in merged:
        note(message)
    known = class_lookup(start)
    overlaps = bool(labels.keys() & known.keys()) or len(labels) == 1
    same_organ = spelling(options.organ or start.organ) == spelling(start.organ)
    has_its_labels = labels.keys() <= known.keys()
    if options.task:
        task = _preset(options.task, labels, note)
    elif options.classes:
        task = own_task(options.classes, ordered=True)
        # A class with no new case can only come from the starting model's own examples.
        without_cases = {spelling(name) for name in options.classes} - labels.keys()
        if options.quick and same_organ and without_cases & known.keys():
            task = task.model_copy(update={"organ": start.organ})
    elif options.quick and same_organ and has_its_labels:
        task = start
    elif options.quick and same_organ and overlaps:
        new = sorted(name for key, name in labels.items() if key not in known)
        refuse_misspellings([*start.classes, *new])
        note(f"{listed(new)} joins the model's classes. List the classes to drop any of them.")
        classes = start.classes | {name: name for name in new}
        task = Task(organ=start.organ, classes=classes, aliases=start.aliases, groups=start.groups)
    elif dataset.task and not options.mapping:
        task = _preset(dataset.task, labels, note)
    elif same_organ and has_its_labels and {known[key] for key in labels} >= set(start.classes):
        task = start
    else:
        task = own_task(sorted(labels.values(), key=spelling), ordered=False)
        refuse_misspellings(list(task.classes))
    lookup = class_lookup(task)
    aliases = {
        old: lookup[spelling(new)]
        for old, new in options.mapping.items()
        if spelling(new) in lookup
    }
    changes = {"organ": (options.organ or task.organ).strip(), "aliases": task.aliases | aliases}
    return task.model_copy(update=changes), with_classes(cases, task)


def merged_task(task: Task, mapping: Mapping[str, str]) -> tuple[Task, dict[str, str]]:
    """A mapping may rename a model's classes too. Return the task, and each old class's name."""
    names = {name: renamed(name, mapping) or name for name in task.classes}
    usual, _ = usual_spellings([*task.classes, *names.values()])
    names = {old: usual[spelling(new)] for old, new in names.items()}
    if all(old == new for old, new in names.items()):
        return task, names
    merged = own_task(list(dict.fromkeys(names.values())), ordered=task.ordered)
    aliases = {label: names[name] for label, name in task.aliases.items() if name in names}
    return merged.model_copy(update={"aliases": aliases}), names


def mapped(cases: Sequence[Case], mapping: Mapping[str, str]) -> list[Case]:
    """The cases with their labels renamed, less those whose new name is empty."""
    labels = {label: renamed(label, mapping) for label in {case.label for case in cases}}
    kept = [replace(case, label=labels[case.label]) for case in cases if labels[case.label]]
    if not kept:
        raise InputError("The mapping leaves no case.")
    return kept


def with_classes(cases: Sequence[Case], task: Task) -> list[Case]:
    """The cases with each label spelt as the task spells it."""
    lookup = class_lookup(task)
    if unknown := sorted({case.label for case in cases if spelling(case.label) not in lookup}):
        raise InputError(
            f"The labels {listed(unknown)} are not among the classes {listed(list(task.classes))}. "
            f"Give a mapping, as in --map '{unknown[0]}={next(iter(task.classes))}', or leave a "
            f"label out with --map '{unknown[0]}='."
        )
    return [replace(case, label=lookup[spelling(case.label)]) for case in cases]


def own_task(names: Sequence[str], *, ordered: bool) -> Task:
    if len({spelling(name) for name in names}) < max(2, len(names)):
        raise InputError(f"Training needs two or more different classes, not: {listed(names)}.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} labels are over the limit of {MAX_CLASSES} classes.")
    return Task(classes={name: name for name in names}, ordered=ordered)


def _preset(name: str, labels: Mapping[str, str], note: Note) -> Task:
    """A preset, less the classes that have no case."""
    if name not in PRESETS:
        raise InputError(f"There is no task '{name}'. Choose one of {', '.join(PRESETS)}.")
    task = PRESETS[name]
    present = {class_lookup(task).get(key) for key in labels}
    kept = {
        name: tuple(c for c in each.classes if c in present) for name, each in task.groups.items()
    }
    groups = {
        name: Group(title=task.groups[name].title, classes=own)
        for name, own in kept.items()
        if own[1:]
    }
    present -= task.groups.keys() - groups.keys()
    absent = [each for each in task.classes if each not in present]
    if not absent or task.questions or None in present or len(present) < 2:
        return task
    note(f"There is no case of {listed(absent)}, so the model will lack those classes.")
    return task.model_copy(
        update={
            "classes": {each: title for each, title in task.classes.items() if each in present},
            "aliases": {
                label: each for label, each in task.aliases.items() if each in present | {*groups}
            },
            "groups": groups,
            "cannot_call": ", ".join(filter(None, [*absent, task.cannot_call])),
        }
    )


def spelling(label: str) -> str:
    """The same for labels that differ only in letter case and in how their words are joined."""
    text = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"[\s_]|(?<=[^\W\d])-(?=\w)", "", text)


def class_lookup(task: Task) -> dict[str, str]:
    """The class or group for the `spelling` of each name, wording and alias."""
    wordings = {title: name for name, title in task.classes.items()}
    names = wordings | task.aliases | {name: name for name in task.labels}
    return {spelling(label): name for label, name in names.items()}


def renamed(label: str, mapping: Mapping[str, str]) -> str:
    return next((new for old, new in mapping.items() if spelling(old) == spelling(label)), label)


def usual_spellings(labels: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The commonest form for each `spelling`, and a note on each that has several."""
    forms: dict[str, list[str]] = {}
    for label, _ in Counter(labels).most_common():
        forms.setdefault(spelling(label), []).append(label)
    notes = [
        f"The labels {', '.join(map(repr, each))} are read as one class."
        for each in forms.values()
        if len(each) > 1
    ]
    return {key: each[0] for key, each in forms.items()}, notes


def refuse_misspellings(classes: Sequence[str]) -> None:
    alike = [f"{a!r} and {b!r}" for a, b in combinations(classes, 2) if _is_misspelling(a, b)]
    if alike:
        raise InputError(
            f"These labels differ only in spelling: {'; '.join(alike)}. Correct them, or list "
            "the classes (--classes) if they really are different."
        )


def _is_misspelling(first: str, second: str) -> bool:
    """Whether just one longer word differs, slightly, and not by a prefix or a number."""
    words = [set(re.findall(r"[^\W\d_]+|\d+|[^\w\s]", each.casefold())) for each in (first, second)]
    different = sorted(words[0] ^ words[1], key=len)
    if len(different) != 2 or len(different[0]) < 4 or words[0] <= words[1]:
        return False
    short, long = different
    stems = {_PREFIX.sub("", word) for word in different}
    is_opposite = len(stems) == 1 or _PREFIX.sub("", long) == short
    return short.isalpha() and not is_opposite and SequenceMatcher(None, short, long).ratio() > 0.82
