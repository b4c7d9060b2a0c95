"""Everything that one training run works from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import torch

from napari_hact.models.card import Architecture
from napari_hact.models.model import Model
from napari_hact.models.task import Task
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import CancelledError
from napari_hact.runtime.progress import Progress
from napari_hact.runtime.workers import HERE, Workers
from napari_hact.training.config import Recipe
from napari_hact.training.datasets.cases import Case, listed
from napari_hact.training.features.preparation import Labelled, Prepared, prepare
from napari_hact.training.fit.classifier import Example
from napari_hact.training.fit.loop import Watch
from napari_hact.training.fit.schedules import Effort, effort_for
from napari_hact.training.monitor import Listener, Timeline
from napari_hact.training.options import TrainingOptions
from napari_hact.training.splits.provenance import NO_MEMORY, Memory, load_memory


@dataclass(eq=False)
class Job:
    task: Task
    recipe: Recipe
    options: TrainingOptions
    scratch: Path
    """Where checkpoints go."""
    listener: Listener
    timeline: Timeline
    workers: Workers = HERE
    patches: Labelled = ()
    """What the encoder learns from in place of the cases."""
    is_hurried: bool = field(default=False, init=False)

    @property
    def architecture(self) -> Architecture:
        return self.recipe.architecture

    @property
    def start(self) -> Model | None:
        return self.recipe.start

    @property
    def device(self) -> torch.device:
        return choose_device(self.options.device)

    @cached_property
    def memory(self) -> Memory:
        return load_memory(self.start.file("memory")) if self.start else NO_MEMORY

    @property
    def corrects_start(self) -> bool:
        """Whether the starting model's own examples still hold, beside the new ones."""
        start = self.start
        return bool(
            start
            and self.options.quick
            and (start.card.architecture, start.card.organ) == (self.architecture, self.task.organ)
            and start.card.preprocessing == self.recipe.settings
            and start.card.classes.keys() & self.task.classes.keys()
        )

    def effort(self, n_cases: int) -> Effort:
        n_networks = 1 if self.corrects_start else max(1, len(self.task.questions))
        return effort_for(n_cases, self.options, self.recipe, self.device, n_networks)

    def replay(self) -> list[Example]:
        if self.start is None or not self.corrects_start:
            return []
        old, new = list(self.start.card.labels), list(self.task.labels)
        return [
            example._replace(label=new.index(old[example.label]))
            for example in self.memory.replay
            if old[example.label] in new
        ]

    def prepared(self, cases: Sequence[Case], progress: Progress) -> list[Prepared]:
        items, unusable = prepare(cases, self.recipe.segmenter, progress, self.workers)
        if reasons := [f"{each.case.name} ({each.message})" for each in unusable]:
            self.note(f"These cannot be used and are left out: {listed(reasons)}.")
        return items

    def watch(self, stage: str, training: Labelled, *inputs: object) -> Watch:
        """A checkpoint is named by all that went into it, so only the same run resumes from it."""
        cases = [(item.key, item.case.masks, label) for item, label in (*training, *self.patches)]
        run = repr((cases, self.task, self.architecture, self.recipe.settings, inputs)).encode()
        checkpoint = self.scratch / f"{hashlib.sha256(run).hexdigest()[:16]}.checkpoint"
        if checkpoint.exists():
            self.note(f"{stage} resumes where an earlier run stopped.")
        return Watch(self.timeline.begin(stage), partial(self.listener.check, stage), checkpoint)

    def note(self, message: str) -> None:
        self.listener.note(message)

    def finishing(self, progress: Progress) -> Progress:
        """For a stage that a first cancel lets finish, as the model needs it."""

        def report(stage: str, fraction: float) -> None:
            try:
                progress(stage, fraction)
            except CancelledError:
                self.hurry()

        return report

    def hurry(self) -> None:
        """The first cancel asks for the best model so far. A second one ends the run."""
        if self.is_hurried:
            raise CancelledError("Training was cancelled. The same command resumes it.")
        self.is_hurried = True
        self.timeline.expect([])
        self.note("Stopped early. The best model so far is kept.")
