"""The worker threads that do slow work, and how their results reach the main thread."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal

from napari_hact.runtime.errors import CancelledError, HactError, describe
from napari_hact.runtime.progress import Progress

type Work = Callable[[Progress], Iterable[Any]]
"""Runs in a worker, so it must touch no layer and no widget."""

NETWORKS = ThreadPoolExecutor(max_workers=1, thread_name_prefix="napari-hact networks")
"""The only thread that uses torch."""
FILES = ThreadPoolExecutor(max_workers=1, thread_name_prefix="napari-hact files")


@dataclass(frozen=True, eq=False)
class _Job:
    work: Work
    on_result: Callable[[Any], None]


class Runner(QObject):
    """Runs one job at a time in a worker thread. A new job, or `cancel`, drops the one before.

    Jobs that share a thread take turns at each result, so a scan does not hold up a click.
    """

    progressed = Signal(str, float)
    failed = Signal(str)
    busy_changed = Signal(bool)
    _posted = Signal(object, object)

    def __init__(self, owner: QObject, thread: ThreadPoolExecutor = NETWORKS) -> None:
        # It has no Qt parent, so that it outlives a dock that is closed while a job runs.
        super().__init__()
        self._job: _Job | None = None
        self._thread = thread
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        owner.destroyed.connect(self._abandon)
        QCoreApplication.instance().aboutToQuit.connect(self._abandon)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self, work: Work, on_result: Callable[[Any], None]) -> None:
        """Call `on_result` in the main thread with each thing that `work` yields."""
        self._job = _Job(work, on_result)
        self._thread.submit(self._advance, self._steps(self._job))
        self.busy_changed.emit(True)

    def finish(self, call: Callable[[], Any], on_result: Callable[[Any], None]) -> None:
        """Run a call that writes a file, and let it finish even if the dock is closed."""
        future = self._thread.submit(call)
        self.start(lambda _: [future.result()], on_result)

    def cancel(self) -> None:
        self._abandon()
        self.busy_changed.emit(False)

    def _abandon(self) -> None:
        self._job = None

    def _advance(self, steps: Iterator[bool]) -> None:
        if next(steps, False):
            self._thread.submit(self._advance, steps)

    def _steps(self, job: _Job) -> Iterator[bool]:
        def post(call: Callable[..., None], *arguments: Any) -> None:
            if job is not self._job:
                raise CancelledError
            self._posted.emit(job, lambda: call(*arguments))

        def progress(stage: str, fraction: float) -> None:
            post(self.progressed.emit, stage, fraction)

        try:
            progress("Starting", 0.0)
            for result in job.work(progress):
                post(job.on_result, result)
                yield True
        except CancelledError:
            return
        except Exception as error:
            if job is not self._job:  # As when Python, on its way out, refuses a new thread.
                return
            if not isinstance(error, HactError | OSError):
                logging.getLogger(__name__).exception("A job failed")
            post(self.failed.emit, describe(error))
        post(self.cancel)

    def _deliver(self, job: _Job, call: Callable[[], None]) -> None:
        if job is self._job:
            call()


def single_shot(owner: QObject, call: Callable[[], None], milliseconds: int = 0) -> QTimer:
    """Make a timer that calls once however often it is started, outside napari's own handlers."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(call)
    return timer
