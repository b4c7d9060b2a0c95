"""Spreading calls over processes or machines, with dask.distributed. By default they run here."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any
from unittest.mock import patch

from napari_hact.runtime.bundled import release
from napari_hact.runtime.errors import HactError, InputError, explaining

_CONNECT_SECONDS = 15
_QUEUED_PER_THREAD = 4
# A terminal's Ctrl+C reaches the workers too, and it is for the run to decide what it means.
_IGNORE_INTERRUPTS = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
_TUNE = "from napari_hact.runtime.process import tune_own_process\ntune_own_process()"


class WorkerLostError(HactError):
    """A call whose workers died, one after another."""


class Workers:
    def __init__(self, client: Any = None) -> None:
        self._client = client

    def run[Result](
        self, calls: Sequence[Callable[[], Result]]
    ) -> Iterator[tuple[int, Callable[[], Result]]]:
        """Yield each call's index as it ends, and what gives its result or raises its error."""
        if self._client is None:
            yield from enumerate(calls)
            return
        from cloudpickle import dumps
        from distributed import as_completed

        waiting, ended = enumerate(calls), as_completed()
        running: dict[Any, int] = {}
        try:
            while True:
                room = _QUEUED_PER_THREAD * max(1, sum(self._client.nthreads().values()))
                for index, call in islice(waiting, max(0, room - len(running))):
                    # As bytes, so that the scheduler does not unpack it and load a model.
                    future = self._client.submit(_run, dumps(call), release(), pure=False)
                    running[future] = index
                    ended.add(future)
                if not running:
                    return
                future = next(ended)
                yield running.pop(future), _result_of(future)
        finally:
            for future in running:
                future.release()


HERE = Workers()


@contextmanager
def started(count: int | None, scheduler: str | None) -> Iterator[Workers]:
    if count and scheduler:
        raise InputError("Give either --workers or --scheduler.")
    if not (count or scheduler):
        yield HERE
        return
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise HactError(
            '--workers and --scheduler need an extra: pip install "napari-hact[cluster]"'
        ) from error
    with ExitStack() as stack:
        cluster: Any = scheduler
        if count:
            threads = {"OMP_NUM_THREADS": max(1, (os.cpu_count() or 1) // count)}
            settings: dict[str, Any] = {"distributed.nanny.pre-spawn-environ": threads}
            # Its web pages have no password.
            settings |= {f"distributed.{each}.http.routes": [] for each in ("scheduler", "worker")}
            stack.enter_context(dask.config.set(settings))
            # dask passes settings to its workers through this process's environment.
            stack.enter_context(patch.dict(os.environ))
            with explaining(lambda error: HactError(f"The workers did not start: {error}")):
                cluster = LocalCluster(
                    n_workers=count,
                    threads_per_worker=1,
                    memory_limit=0,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    security=True,  # Or any user of this computer could run code in it.
                    preload=[_IGNORE_INTERRUPTS, _TUNE],
                )
            stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(cluster, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(f"There is no dask scheduler at {scheduler}: {error}") from error
        yield Workers(client)


def _run(call: bytes, senders_release: str) -> Any:
    if senders_release != release():
        raise HactError(f"A worker has napari-hact {release()}, and this is {senders_release}.")
    return pickle.loads(call)()


def _result_of(future: Any) -> Callable[[], Any]:
    from distributed import KilledWorker

    def result() -> Any:
        try:
            return future.result()
        except KilledWorker as error:
            raise WorkerLostError(
                "Each worker that tried it died, perhaps for lack of memory."
            ) from error

    return result
