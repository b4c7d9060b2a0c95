"""Which corrections hold after quick training, and what else it changed, in the user's words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from napari_hact.spec.answer import Answer, likeliest, percent
from napari_hact.spec.task import Task
from napari_hact.training.datasets.cases import Case

_ALL_LISTED = 10


class Correction(NamedTuple):
    """A training case, with the answers of the starting model and of the new one."""

    case: Case
    before: Answer
    after: Answer
    reason: str
    """Why it does not hold. Empty if it does."""

    @property
    def holds(self) -> bool:
        return not self.reason

    @property
    def title(self) -> str:
        return (
            f"{'Holds' if self.holds else 'Does not hold'}: {self.case.label} for {self.case.name}"
        )

    @property
    def change(self) -> str:
        return f"It was {_brief(self.before)}, and is now {_brief(self.after)}."


class Replayed(NamedTuple):
    """A case of the starting model's replay buffer, with each model's probabilities."""

    label: str
    before: dict[str, float]
    after: dict[str, float]

    @property
    def moved(self) -> float:
        """The share of the probability that went to other classes."""
        return sum(max(0, p - self.before.get(name, 0)) for name, p in self.after.items())


@dataclass(frozen=True)
class Corrections:
    task: Task
    cases: Sequence[Correction]
    """Those that do not hold come first."""
    replayed: Sequence[Replayed]
    n_held_out: int
    """How many other cases were set aside, and so not learnt."""
    remark: str
    """What became of the starting model's confident answers."""

    @property
    def headline(self) -> str:
        held, total = sum(each.holds for each in self.cases), len(self.cases)
        if total == 1:
            return "Your correction holds." if held else "Your correction does not hold."
        if held == total:
            return f"All {total:,} corrections hold."
        return f"{held:,} of {total:,} corrections hold{'s' * (held == 1)}."

    @property
    def spoilt(self) -> list[Replayed]:
        """The replayed cases that were right, and are now wrong."""
        return [
            each
            for each in self.replayed
            if self._is_right(each.label, each.before)
            and not self._is_right(each.label, each.after)
        ]

    @property
    def side_effects(self) -> list[str]:
        """Sentences about all but the corrections."""
        aside = f"{self.n_held_out:,} more of your cases were held out, and not learnt."
        return [*filter(None, [aside * bool(self.n_held_out), self._on_replay(), self.remark])]

    def _on_replay(self) -> str:
        if not (replayed := self.replayed):
            return "The starting model has no earlier cases to replay."
        before = sum(self._is_right(each.label, each.before) for each in replayed)
        after = sum(self._is_right(each.label, each.after) for each in replayed)
        moved = 100 * sum(each.moved for each in replayed) / len(replayed)
        sentences = [
            f"Of {len(replayed)} replayed earlier cases, {before} were right and {after} are now. "
            f"Their probabilities moved by {moved:.1f} points on average.",
            *(f"One {e.label} case is now called {likeliest(e.after)}." for e in self.spoilt),
        ]
        return " ".join(sentences)

    def __str__(self) -> str:
        # Among many, the cases that were right already would bury the others.
        told = [
            each
            for each in self.cases
            if len(self.cases) <= _ALL_LISTED or not (each.holds and self._was_right(each))
        ]
        cases = [f"  {each.title}. {each.change} {each.reason}".rstrip() for each in told]
        if rest := len(self.cases) - len(told):
            cases.append(f"  {rest:,} of them were right already.")
        return "\n".join([self.headline, *cases, *self.side_effects])

    def _was_right(self, correction: Correction) -> bool:
        return self._is_right(correction.case.label, correction.before.probabilities)

    def _is_right(self, label: str, probabilities: dict[str, float]) -> bool:
        return likeliest(probabilities) in self.task.labels[label]


def _brief(answer: Answer) -> str:
    if not answer.is_meaningful:
        return answer.status
    return f"{answer.prediction} {percent(max(answer.probabilities.values()))}"
