"""Showing the progress of background work, and error messages."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from napari_hact.runtime.errors import HactError, describe
from napari_hact.runtime.progress import time_left
from napari_hact.viewer.text import AMBER, show_text, text_label
from napari_hact.viewer.widgets.controls import button
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner, single_shot

_PROGRESS_MILLISECONDS = 1000


@contextmanager
def showing_errors(show_error: Callable[[str], None]) -> Iterator[None]:
    """Clear the last error, and show a new one if the block fails."""
    show_error("")
    try:
        yield
    except (HactError, OSError) as error:
        show_error(describe(error))


class Activity(QWidget):
    """A runner's progress with a Cancel button, and what went wrong, if anything did."""

    cleared = Signal()

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel = button("Cancel", "Stop the work in progress.", runner.cancel)
        self.error = text_label(f"color: {AMBER};")
        self._latest, self._started = ("", 0.0), 0.0
        self._is_discreet = False
        self._bar_timer = single_shot(self, self._update_bar, _PROGRESS_MILLISECONDS)
        self._running = row(self.bar, self.cancel)
        fill(self, self._running, self.error)
        runner.progressed.connect(self._show_progress)
        runner.busy_changed.connect(self._show_busy)
        runner.failed.connect(self.show_error)
        self._running.hide()
        self.show_error("")

    def show_error(self, message: str) -> None:
        show_text(self.error, message)
        if not message:
            self.cleared.emit()

    def add_error(self, message: str) -> None:
        """Show one more error, and keep only the first and the latest of the earlier ones."""
        earlier = self.error.text().splitlines()
        self.show_error("\n".join([*earlier[:1], *earlier[1:][-1:], message]))

    def showing_errors(self) -> AbstractContextManager[None]:
        return showing_errors(self.show_error)

    def set_discreet(self, is_discreet: bool) -> None:
        """Show only that work goes on, and neither its stage nor how far it is."""
        if is_discreet != self._is_discreet:
            self._is_discreet = is_discreet
            self._update_bar()

    def _show_busy(self, busy: bool) -> None:
        self._running.setVisible(busy)
        if busy:
            self.show_error("")
            self._latest, self._started = ("Working", 0.0), time.monotonic()
            self._update_bar()

    def _show_progress(self, stage: str, fraction: float) -> None:
        """Update the bar only now and then, as redrawing it takes time from the work."""
        self._latest = stage, fraction
        if fraction == 0:  # What came before, such as waiting, says nothing of the pace.
            self._started = time.monotonic()
        if not self._bar_timer.isActive():
            self._bar_timer.start()

    def _update_bar(self) -> None:
        stage, fraction = ("Working", 0.0) if self._is_discreet else self._latest
        left = time_left(time.monotonic() - self._started, fraction)
        self.bar.setFormat(f"{stage}, {left}" if left else f"{stage}…")
        self.bar.setValue(round(100 * fraction))
