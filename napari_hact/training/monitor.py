"""Telling the user how a training run is going: its progress, notes and learning curves."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from napari_hact.runtime.progress import Progress, silent

SEGMENTING = "Segmenting"
ENCODER = "Fine-tuning the encoder"
GRAPHS = "Building graphs"
NETWORK = "Training the graph network"
SCORING = "Scoring"

type Note = Callable[[str], None]
"""Tells the user something that is not an error."""


class Check(NamedTuple):
    """A point on a network's learning curves."""

    done: float
    loss: float
    validation_loss: float | None
    score: float | None


class Monitor:
    """Turns each stage's own progress into that of the whole run, and passes on each note once.

    The fraction that it reports is of the expected time, so it also gives the time left.
    """

    def __init__(
        self,
        progress: Progress = silent,
        note: Note = lambda _: None,
        check: Callable[[str, Check], None] = lambda stage, check: None,
    ) -> None:
        self._progress, self._note, self.check = progress, note, check
        self._started = time.monotonic()
        self._ahead: list[tuple[str, float]] = []
        self.notes: list[str] = []
        self.stage_done = 0.0

    def note(self, *messages: str) -> None:
        for message in messages:
            if message not in self.notes:
                self.notes.append(message)
                self._note(message)

    def expect(self, stages: Sequence[tuple[str, float]]) -> None:
        """Name the stages still to come, with rough seconds for each."""
        self._ahead = list(stages)

    def begin(self, name: str) -> Progress:
        """Start a stage, and return the callback for its own progress."""
        names = [each for each, _ in self._ahead]
        place = names.index(name) + 1 if name in names else 0
        expected = self._ahead[place - 1][1] if place else 1.0
        self._ahead, began = self._ahead[place:], time.monotonic()
        self.stage_done = 0.0

        def report(detail: str, done: float) -> None:
            now, self.stage_done = time.monotonic(), done
            # The stage's own pace takes over from the guess.
            pace = (now - began + 0.05 * expected) / (done + 0.05)
            left = pace * (1 - done) + sum(seconds for _, seconds in self._ahead)
            elapsed = now - self._started
            self._progress(f"{name}, {detail}", elapsed / (elapsed + left + 1e-9))

        return report
