"""What a model is asked: its classes, and how labels and questions relate to them."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from napari_hact.spec.settings import Settings

MAX_CLASSES = 100


class Question(Settings):
    """Which of two groups of classes a region belongs to."""

    milder: tuple[str, ...]
    worse: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{', '.join(self.milder)} against {', '.join(self.worse)}"

    def members(self, classes: Sequence[str]) -> NDArray[np.bool_]:
        """A row for each class, which marks the side that it is on, if any."""
        return np.array([[name in self.milder, name in self.worse] for name in classes])


class Group(Settings):
    """Classes that an answer or a label can name together."""

    title: str
    classes: tuple[str, ...] = Field(min_length=2)


class Task(Settings):
    organ: str = ""
    classes: dict[str, str] = Field(min_length=2, max_length=MAX_CLASSES)
    """Each class's name and its wording for people."""
    ordered: bool = False
    """Whether the classes rise in severity."""
    worst_part_decides: bool = False
    """Whether a small focus of a later class makes a whole region that class."""
    cannot_call: str = ""
    aliases: dict[str, str] = Field(default_factory=dict)
    """The class or group for each label that is not the name of one."""
    groups: dict[str, Group] = Field(default_factory=dict)
    questions: tuple[Question, ...] = Field(default=(), max_length=64)
    """If there are any, they form a binary tree with a network for each."""

    @model_validator(mode="after")
    def _names_its_own_classes(self) -> Self:
        asked = [name for each in self.questions for name in (*each.milder, *each.worse)]
        grouped = [name for each in self.groups.values() for name in each.classes]
        aliased = set(self.aliases.values()) - self.groups.keys()
        if unknown := {*asked, *grouped, *aliased} - self.classes.keys():
            raise ValueError(f"{', '.join(sorted(unknown))} is not among the classes")
        if both := self.classes.keys() & self.groups.keys():
            raise ValueError(f"{', '.join(sorted(both))} is both a class and a group")
        return self

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The classes that each label allows: first each class by itself, and then the groups."""
        groups = {name: group.classes for name, group in self.groups.items()}
        return {name: (name,) for name in self.classes} | groups

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """`labels`, as a row for each and a column for each class."""
        return np.array([[name in own for name in self.classes] for own in self.labels.values()])

    @property
    def severe(self) -> tuple[str, ...]:
        """The last class, with the others of its group."""
        last = list(self.classes)[-1]
        return [own for own in self.labels.values() if last in own][-1]

    @property
    def scope(self) -> str:
        known = f"{self.organ} tissue" if self.organ else "the tissue that it was trained on"
        gap = f", and cannot call {self.cannot_call}" if self.cannot_call else ""
        return f"This model knows {known} only{gap}."

    def asking(self, index: int) -> "Task":
        """One question of the tree, as a task with two classes."""
        question = self.questions[index]
        groups = {"+".join(names): names for names in (question.milder, question.worse)}
        side_of = {name: side for side, names in groups.items() for name in names}
        aliases = {label: side_of[name] for label, name in self.aliases.items() if name in side_of}
        others = [name for name in self.classes if name not in side_of]
        return Task(
            organ=self.organ,
            classes={
                side: " or ".join(names) if names[1:] else self.classes[names[0]]
                for side, names in groups.items()
            },
            ordered=self.ordered,
            worst_part_decides=self.worst_part_decides,
            cannot_call=f"{', '.join(others)} with this question" if others else self.cannot_call,
            aliases=aliases | side_of,
        )
