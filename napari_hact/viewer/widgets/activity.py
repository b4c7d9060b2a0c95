"""Showing the progress of background work, and error messages."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_hact.runtime.errors import HactError, describe
from napari_hact.runtime.progress import time_left
from napari_hact.viewer.text import AMBER, say, text_label
from napari_hact.viewer.widgets.controls import button
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner, soon

_PROGRESS_MILLISECONDS = 1000


@contextmanager
def reporting(complain: Callable[[str], None]) -> Iterator[None]:
    """Show why an action failed, and no earlier complaint if it did not."""
    complain("")
    try:
        yield
    except (HactError, OSError) as error:
        complain(describe(error))


class Activity(QWidget):
    """A runner's progress with a Cancel button, and what went wrong, if anything did."""

    cleared = Signal()

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel = button("Cancel", "Stop the work in progress.", runner.cancel)
        self.problem = text_label(f"color: {AMBER};")
        self._latest, self._started = ("", 0.0), 0.0
        self._painter = soon(self, self._paint_progress, _PROGRESS_MILLISECONDS)
        self._running = row(self.bar, self.cancel)
        fill(self, self._running, self.problem)
        runner.progressed.connect(self._show_progress)
        runner.busy_changed.connect(self._show_busy)
        runner.failed.connect(self.complain)
        self._running.hide()
        self.complain("")

    def complain(self, message: str) -> None:
        say(self.problem, message)
        if not message:
            self.cleared.emit()

    def complain_also(self, message: str) -> None:
        """Beside the first complaint and the one before."""
        earlier = self.problem.text().splitlines()
        self.complain("\n".join([*earlier[:1], *earlier[1:][-1:], message]))

    def reporting(self) -> AbstractContextManager[None]:
        return reporting(self.complain)

    def _show_busy(self, busy: bool) -> None:
        self._running.setVisible(busy)
        if busy:
            self.complain("")
            self._latest, self._started = ("Working", 0.0), time.monotonic()
            self._paint_progress()

    def _show_progress(self, stage: str, fraction: float) -> None:
        """Each repaint takes time from the work, most of all without a graphics card."""
        self._latest = stage, fraction
        if fraction == 0:  # What came before, such as waiting, says nothing of the pace.
            self._started = time.monotonic()
        if not self._painter.isActive():
            self._painter.start()

    def _paint_progress(self) -> None:
        stage, fraction = self._latest
        left = time_left(time.monotonic() - self._started, fraction)
        self.bar.setFormat(f"{stage}, {left}" if left else f"{stage}…")
        self.bar.setValue(round(100 * fraction))
