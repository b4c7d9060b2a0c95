"""A slide's tissue, classified window by window."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from napari_hact.analysis.opinion import Answer, ModelNote
from napari_hact.images.picture import Box
from napari_hact.runtime.settings import Settings

MAX_WINDOWS = 1_000_000
_HARMLESS = {"normal", "benign", "negative", "healthy"}


class Window(Answer):
    row: int = Field(ge=0)
    column: int = Field(ge=0)


class Scan(Settings):
    model: ModelNote
    pixel_size: tuple[float, float]
    box: Box
    grid: tuple[int, int]
    """The rows and columns of windows that span `box`."""
    planned: int
    """How many of them may hold tissue."""
    windows: tuple[Window, ...] = ()

    @model_validator(mode="after")
    def _holds_its_windows(self) -> Self:
        rows, columns = self.grid
        if not (min(self.grid) > 0 and rows * columns <= MAX_WINDOWS) or any(
            each.row >= rows
            or each.column >= columns
            or each.probabilities.keys() - self.model.classes.keys()
            for each in self.windows
        ):
            raise ValueError("the windows do not fit the grid and the model")
        return self

    @property
    def is_complete(self) -> bool:
        return len(self.windows) >= self.planned

    @property
    def weights(self) -> dict[str, float]:
        """How suspicious each class is. Empty if the classes give no hint of that."""
        names = list(self.model.classes)
        if self.model.ordered:
            return {name: rank / (len(names) - 1) for rank, name in enumerate(names)}
        weights = {name: float(name.casefold() not in _HARMLESS) for name in names}
        return weights if len(set(weights.values())) > 1 else {}

    def box_of(self, window: Window) -> Box:
        rows, columns = (slice(start, start + 1) for start in (window.row, window.column))
        return self.box.part(self.grid, rows, columns)

    def suspicion(self, window: Window) -> float | None:
        """From 0 to 1: the mean of the classes' weights, by their probabilities."""
        weights = self.weights
        if not (weights and window.is_meaningful):
            return None
        return sum(p * weights[name] for name, p in window.probabilities.items())

    def top_windows(self, count: int = 10) -> list[Window]:
        """The most suspicious, or else the surest, of which no two touch."""

        def urgency(window: Window) -> float:
            suspicion = self.suspicion(window)
            return max(window.probabilities.values()) if suspicion is None else suspicion

        top: list[Window] = []
        for window in sorted(
            (w for w in self.windows if w.is_meaningful), key=urgency, reverse=True
        ):
            if len(top) == count:
                break
            if all(max(abs(window.row - w.row), abs(window.column - w.column)) > 1 for w in top):
                top.append(window)
        return top

    def summary(self) -> str:
        statuses = np.array([window.status for window in self.windows])
        counts = [
            f"{count:,} {wording}"
            for status, wording in (
                ("ok", "sure"),
                ("uncertain", "uncertain"),
                ("unfamiliar", "unfamiliar"),
                ("refused", "without H&E tissue"),
            )
            if (count := (statuses == status).sum())
        ]
        if not self.planned:
            return "There is no tissue here."
        return (
            f"{len(self.windows):,} of {self.planned:,} windows: {', '.join(counts) or 'none yet'}."
        )
