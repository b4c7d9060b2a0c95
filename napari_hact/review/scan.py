"""A slide's tissue, classified window by window."""

from collections import Counter
from math import ceil, inf, prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from napari_hact.images.grids import Floats, Mask, Shape, resize
from napari_hact.images.limits import check_mpp
from napari_hact.images.picture import Box
from napari_hact.review.suspicion import class_weights, suspicion_of
from napari_hact.spec.answer import Answer, Headline, ModelNote
from napari_hact.spec.settings import Settings

MAX_WINDOWS = 1_000_000
MAX_CELLS = 8_000_000
"""Of a whole scan's map."""
FINER = 2
"""How much finer the map of the tissue is than that of the lesion."""
GLANCED = "Only glanced at"
_GRAVE = 0.5
# A stored refusal is known by its message alone.
_BARE = "There is no tissue here", "This is only "

_Hex = Annotated[str, Field(pattern="^([0-9a-f]{2})*$", repr=False)]
_Count = Annotated[int, Field(gt=0)]


class Window(Answer):
    row: int = Field(ge=0)
    column: int = Field(ge=0)
    is_glanced: bool = False
    """Whether only the encoder's dense head saw it. That rules no class out."""
    tissue: _Hex = ""
    """A bit for each place of `Scan.tissue_of`."""
    lesion: _Hex = ""
    """A byte for each place of `Scan.lesion_of`."""

    @model_validator(mode="after")
    def _claims_no_more_than_was_seen(self) -> Self:
        if self.is_glanced and (self.status, self.among) != ("uncertain", (*self.probabilities,)):
            raise ValueError("a window that was only glanced at rules no class out")
        return self

    @property
    def place(self) -> tuple[int, int]:
        return self.row, self.column

    @property
    def is_meaningful(self) -> bool:
        """A glance's probabilities are not calibrated, so nothing shows them."""
        return super().is_meaningful and not self.is_glanced

    def headline(self, model: ModelNote) -> Headline:
        return Headline(GLANCED, GLANCED) if self.is_glanced else super().headline(model)

    @property
    def is_bare(self) -> bool:
        """Whether it is glass with at most a speck of tissue, as at the tissue's rim."""
        return self.status == "refused" and self.message.startswith(_BARE)

    @property
    def is_unjudged(self) -> bool:
        """Whether it holds something of which the model says nothing either way."""
        return not (self.is_meaningful or self.is_bare or self.is_glanced)


class Scan(Settings):
    model: ModelNote
    pixel_size: tuple[float, float]
    box: Box
    grid: tuple[int, int]
    """The rows and columns of windows that span `box`."""
    planned: int
    """How many of them may hold tissue."""
    windows: tuple[Window, ...] = ()
    cells: tuple[_Count, _Count] = 1, 1
    """The rows and columns of each window's lesion map."""
    waiting: int = Field(default=0, ge=0)
    """How many of the windows that were glanced at are still to be classified in detail."""

    @model_validator(mode="after")
    def _holds_its_windows(self) -> Self:
        (rows, columns), (height, width) = self.grid, self.box.shape
        for length in self.pixel_size:
            check_mpp(length)
        fits = 0 < rows <= height and 0 < columns <= width and rows * columns <= MAX_WINDOWS
        if not fits or any(
            each.row >= rows
            or each.column >= columns
            or each.probabilities.keys() - self.model.classes.keys()
            for each in self.windows
        ):
            raise ValueError("the windows do not fit the grid and the model")
        return self

    @model_validator(mode="after")
    def _holds_its_maps(self) -> Self:
        count = prod(self.cells)
        if prod(self.grid) * count > MAX_CELLS or any(
            len(each.lesion) not in (0, 2 * count)
            or len(each.tissue) not in (0, 2 * ceil(FINER**2 * count / 8))
            for each in self.windows
        ):
            raise ValueError("the windows' maps do not fit their cells")
        return self

    @property
    def is_complete(self) -> bool:
        return len(self.windows) >= self.planned and not self.waiting

    @property
    def weights(self) -> dict[str, float]:
        """How suspicious each class is. Empty if the classes give no hint of that."""
        return class_weights(self.model)

    def box_of(self, window: Window) -> Box:
        rows, columns = (slice(start, start + 1) for start in (window.row, window.column))
        return self.box.part(self.grid, rows, columns)

    @property
    def fine_cells(self) -> Shape:
        return FINER * self.cells[0], FINER * self.cells[1]

    def stored_maps(self, tissue: Mask, lesion: Floats | None) -> dict[str, str]:
        """A window's fields for these maps of it, which may have any resolution."""
        bits = np.packbits(resize(tissue.astype(np.float32), self.fine_cells) >= 0.5)
        fields = {"tissue": bits.tobytes().hex()}
        if lesion is not None:
            levels = np.round(255 * resize(lesion.astype(np.float32), self.cells))
            fields["lesion"] = levels.astype(np.uint8).tobytes().hex()
        return fields

    def tissue_of(self, window: Window) -> Mask:
        """All of the window, if it does not tell where its tissue is."""
        if not window.tissue:
            return np.full(self.fine_cells, not window.is_bare)
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(window.tissue), np.uint8))
        return bits[: prod(self.fine_cells)].reshape(self.fine_cells).astype(bool)

    def lesion_of(self, window: Window) -> Floats | None:
        """The probability of a severe class in each of its `cells`."""
        levels = np.frombuffer(bytes.fromhex(window.lesion), np.uint8)
        return levels.reshape(self.cells) / np.float32(255) if window.lesion else None

    def suspicion(self, window: Window) -> float | None:
        """From 0 to 1: the mean of the classes' weights, or else the peak of a glance's map."""
        if window.is_glanced and (lesion := self.lesion_of(window)) is not None:
            return float(lesion.max())
        return suspicion_of(window, self.model)

    def is_grave(self, window: Window | None) -> bool:
        """Whether its headline names classes, and they are cancers or the worse half."""
        if window is None or not (named := {*window.headline(self.model).classes}):
            return False
        worst = list(self.model.classes)[-1]
        groups = (each.classes for each in self.model.groups.values() if worst in each.classes)
        return any(named <= {*each} for each in groups) or (self.suspicion(window) or 0) >= _GRAVE

    def is_mild(self, window: Window) -> bool:
        return bool(window.headline(self.model).classes) and not self.is_grave(window)

    def overall(self) -> Window | None:
        """The window that speaks for the slide. A mild one cannot speak for mere glances."""
        top = next(iter(self.top_windows(1) or self.unjudged_windows() or self.windows), None)
        if top is None or self.is_mild(top):
            return next((each for each in self.windows if each.is_glanced), top)
        return top

    def top_windows(self, count: int = 10) -> list[Window]:
        """Of those seen in detail, the most suspicious or else the surest. No two touch."""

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
        """Those with the most tissue first."""
        unjudged = [each for each in self.windows if each.is_unjudged]
        return sorted(unjudged, key=lambda w: (-self.tissue_of(w).sum(), -(w.tissue_mm2 or inf)))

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

    def brief(self) -> str:
        """Without the counts of each status, if there are glances to tell of."""
        if not (glanced := sum(each.is_glanced for each in self.windows)):
            return self.summary()
        seen = sum(bool(each.probabilities) for each in self.windows) - glanced
        unjudged = sum(each.is_unjudged for each in self.windows)
        return (
            "So far, " * (not self.is_complete)
            + f"{seen:,} windows in detail and {glanced:,} at a glance, which rules nothing out."
            + f" Look yourself at the {unjudged:,} not judged." * bool(unjudged)
        )

    def summary(self) -> str:
        if not self.planned:
            return "No tissue was found here."
        kinds = Counter(
            "bare" if each.is_bare else "glanced" if each.is_glanced else each.status
            for each in self.windows
        )
        counts = [
            f"{kinds[kind]:,} {wording}"
            for kind, wording in (
                ("ok", "sure"),
                ("uncertain", "uncertain"),
                ("unfamiliar", "unfamiliar"),
                ("refused", "refused"),
                ("glanced", GLANCED.lower()),
                ("bare", "with little or no tissue"),
            )
            if kinds[kind]
        ]
        done = f"{len(self.windows):,} of {self.planned:,} windows"
        unjudged = sum(each.is_unjudged for each in self.windows)
        advice = f" The model could not judge {unjudged:,}: look there yourself." * bool(unjudged)
        advice += " A glance rules nothing out." * bool(kinds["glanced"])
        return f"{done}: {', '.join(counts) or 'none yet'}.{advice}"
