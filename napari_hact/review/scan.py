"""A slide's tissue, classified window by window."""

from collections import Counter
from math import inf
from typing import Self

from pydantic import Field, model_validator

from napari_hact.images.picture import Box
from napari_hact.spec.answer import Answer, ModelNote
from napari_hact.spec.settings import Settings

MAX_WINDOWS = 1_000_000
_HARMLESS = {"normal", "benign", "negative", "healthy"}
# A stored refusal is known by its message alone.
_BARE = "There is no tissue here", "This is only "


class Window(Answer):
    row: int = Field(ge=0)
    column: int = Field(ge=0)

    @property
    def is_bare(self) -> bool:
        """Whether it is glass with at most a speck of tissue, as at the tissue's rim."""
        return self.status == "refused" and self.message.startswith(_BARE)

    @property
    def is_unjudged(self) -> bool:
        """Whether it holds something of which the model says nothing either way."""
        return not (self.is_meaningful or self.is_bare)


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

    def unjudged_windows(self) -> list[Window]:
        """Those with the most tissue first, and the refused, whose tissue is unknown, before."""
        unjudged = [each for each in self.windows if each.is_unjudged]
        return sorted(unjudged, key=lambda each: each.tissue_mm2 or inf, reverse=True)

    def listing(self, count: int = 10) -> list[tuple[str, Window]]:
        """The places to look at, each with its caption: the top ones, and then the unjudged."""
        lists = {"Place": self.top_windows(count), "Not judged": self.unjudged_windows()[:count]}
        return [
            (f"{kind} {rank}", window)
            for kind, windows in lists.items()
            for rank, window in enumerate(windows, start=1)
        ]

    def wording(self, window: Window) -> str:
        return window.message if window.status == "refused" else window.summary(self.model)

    def summary(self) -> str:
        if not self.planned:
            return "No tissue was found here."
        kinds = Counter("bare" if each.is_bare else each.status for each in self.windows)
        counts = [
            f"{kinds[kind]:,} {wording}"
            for kind, wording in (
                ("ok", "sure"),
                ("uncertain", "uncertain"),
                ("unfamiliar", "unfamiliar"),
                ("refused", "refused"),
                ("bare", "with little or no tissue"),
            )
            if kinds[kind]
        ]
        done = f"{len(self.windows):,} of {self.planned:,} windows"
        unjudged = len(self.unjudged_windows())
        advice = f" The model could not judge {unjudged:,}: look there yourself." * bool(unjudged)
        return f"{done}: {', '.join(counts) or 'none yet'}.{advice}"
