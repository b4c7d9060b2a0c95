"""The one callback through which long work reports, and is cancelled."""

from collections.abc import Callable
from threading import Event

from napari_hact.runtime.errors import CancelledError

type Progress = Callable[[str, float], None]
"""Called with what is being done and the fraction done. It cancels by raising."""


def silent(stage: str, fraction: float) -> None:
    """Report to nobody."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Map one step's own 0 to 1 onto its share of the whole."""
    return lambda stage, fraction: progress(stage, start + fraction * (end - start))


def cancellable(progress: Progress, asked: Event) -> Progress:
    """Cancel once for each time that `asked` is set."""

    def report(stage: str, fraction: float) -> None:
        if asked.is_set():
            asked.clear()
            raise CancelledError("Cancelled. Run it again to go on from here.")
        progress(stage, fraction)

    return report


def time_left(seconds_so_far: float, fraction: float) -> str:
    minutes = seconds_so_far * (1 - fraction) / max(fraction, 1e-6) / 60
    if seconds_so_far < 3 or fraction <= 0:
        return ""
    if minutes < 1:
        return "under a minute left"
    return f"about {minutes:.0f} min left" if minutes < 100 else f"about {minutes / 60:.0f} h left"
