"""Showing long work's progress."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from napari_hact.runtime.progress import Progress, time_left

_LOG_SECONDS = 30


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. A log gets a line now and then."""
    console, started = Console(stderr=True), time.monotonic()
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.description}")
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, logged = bar.add_task("", total=1), -float("inf")

        def report(stage: str, fraction: float) -> None:
            nonlocal logged
            seconds = time.monotonic() - started
            text = ", ".join(filter(None, [stage, time_left(seconds, fraction)]))
            bar.update(task, completed=fraction, description=text)
            if not console.is_terminal and seconds - logged > _LOG_SECONDS:
                logged = seconds
                print(f"{fraction:4.0%} {text}", file=sys.stderr, flush=True)

        yield report
