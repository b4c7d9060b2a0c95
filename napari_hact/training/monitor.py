"""Telling the user how a training run is going."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from napari_hact.runtime.progress import Progress, silent

SEGMENTING = "Segmenting"
ENCODER = "Fine-tuning the encoder"
GRAPHS = "Building graphs"
NETWORK = "Training the graph network"
SCORING = "Scoring"


class Check(NamedTuple):
    """A point on a network's learning curves."""

    done: float
    loss: float
    validation_loss: float | None
    score: float | None


@dataclass(frozen=True)
class Listener:
    progress: Progress = silent
    """Its fraction is of the expected time, so it also gives the time left."""
    note: Callable[[str], None] = lambda _: None
    check: Callable[[str, Check], None] = lambda stage, check: None


class Timeline:
    """Turns each stage's own progress into that of the whole run."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._started = progress, time.monotonic()
        self._ahead: list[tuple[str, float]] = []

    def expect(self, stages: Sequence[tuple[str, float]]) -> None:
        """Name the stages still to come, with rough seconds for each."""
        self._ahead = list(stages)

    def begin(self, name: str) -> Progress:
        names = [each for each, _ in self._ahead]
        place = names.index(name) + 1 if name in names else 0
        expected = self._ahead[place - 1][1] if place else 1.0
        self._ahead, began = self._ahead[place:], time.monotonic()

        def report(detail: str, done: float) -> None:
            now = time.monotonic()
            # The stage's own pace takes over from the guess.
            pace = (now - began + 0.05 * expected) / (done + 0.05)
            left = pace * (1 - done) + sum(seconds for _, seconds in self._ahead)
            elapsed = now - self._started
            self._progress(f"{name}, {detail}", elapsed / (elapsed + left + 1e-9))

        return report
