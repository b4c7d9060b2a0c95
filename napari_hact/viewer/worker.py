"""The one thread that runs the networks, and how docks hear from it."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Qt, Signal

from napari_hact.runtime.errors import CancelledError, HactError, describe
from napari_hact.runtime.progress import Progress

Work = Callable[[Progress], Iterable[Any]]
"""Runs in the worker, so it must touch no layer and no widget."""

_thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="napari-hact")


@dataclass(frozen=True, eq=False)
class _Job:
    work: Work
    on_result: Callable[[Any], None]


class Runner(QObject):
    """Runs one job at a time. Nothing more is heard of a job that is cancelled or superseded."""

    progressed = Signal(str, float)
    failed = Signal(str)
    busy_changed = Signal(bool)
    _posted = Signal(object, object)

    def __init__(self, owner: QObject) -> None:
        # It has no Qt parent, so that it outlives a dock that is closed while a job runs.
        super().__init__()
        self._job: _Job | None = None
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        owner.destroyed.connect(self._abandon)
        QCoreApplication.instance().aboutToQuit.connect(self._abandon)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self, work: Work, on_result: Callable[[Any], None]) -> None:
        """Call `on_result` in the main thread with each thing that `work` yields."""
        self._job = _Job(work, on_result)
        _thread.submit(self._run, self._job)
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        self._abandon()
        self.busy_changed.emit(False)

    def _abandon(self) -> None:
        self._job = None

    def _run(self, job: _Job) -> None:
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
        except CancelledError:
            return
        except Exception as error:
            if not isinstance(error, HactError):
                logging.getLogger(__name__).exception("A job failed")
            post(self.failed.emit, describe(error))
        post(self.cancel)

    def _deliver(self, job: _Job, call: Callable[[], None]) -> None:
        if job is self._job:
            call()
