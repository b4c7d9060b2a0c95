"""Running a region's stages side by side, in two threads that each have half the cores.

That is faster than one after another on all the cores, as much of each stage can use only one.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import batched
from threading import Barrier, Event

import torch

from napari_hact.runtime.errors import CancelledError
from napari_hact.runtime.progress import Progress, part

_LANES = 2
_REPORT_SECONDS = 0.1
_CALLS_AT_ONCE = 8

type Job = Callable[[Progress], object]


def side_by_side(jobs: Mapping[str, Job], progress: Progress) -> None:
    """They start in this order. A job's name stands for it until it reports, and only the calling
    thread calls `progress`. After an error or a cancel, the others end at their next report."""
    if (threads := torch.get_num_threads()) < _LANES:
        for done, (name, job) in enumerate(jobs.items()):
            progress(name, done / len(jobs))
            job(part(progress, done / len(jobs), (done + 1) / len(jobs)))
        return
    latest, ended = {name: (name, 0.0) for name in jobs}, Event()

    def note(name: str, stage: str, fraction: float) -> None:
        if ended.is_set():
            raise CancelledError("Cancelled.")
        latest[name] = stage, fraction

    lanes = _lanes(threads, os.getpid())
    futures = {name: lanes.submit(job, partial(note, name)) for name, job in jobs.items()}
    try:
        while left := [latest[name] for name, each in futures.items() if not each.done()]:
            progress(left[0][0], 1 - sum(1 - fraction for _, fraction in left) / len(jobs))
            for each in wait(futures.values(), _REPORT_SECONDS, FIRST_EXCEPTION).done:
                each.result()
        for each in futures.values():
            each.result()
    finally:
        ended.set()
        wait([each for each in futures.values() if not each.cancel()])


def in_lanes[Result](
    calls: Sequence[Callable[[], Result]],
) -> Iterator[tuple[int, Callable[[], Result]]]:
    """Yield each call's index, and what gives its result. Nothing runs between the yields."""
    if (threads := torch.get_num_threads()) < _LANES:
        yield from enumerate(calls)
        return
    for some in batched(enumerate(calls), _CALLS_AT_ONCE):
        lanes = _lanes(threads, os.getpid())
        futures = {index: lanes.submit(call) for index, call in some}
        wait(futures.values())
        yield from ((index, each.result) for index, each in futures.items())


@cache
def _lanes(threads: int, _process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    lanes, together = ThreadPoolExecutor(_LANES, "napari-hact lane"), Barrier(_LANES)

    def take_a_share(lane: int) -> None:
        torch.get_num_threads()  # A thread's first call takes over the process's number.
        together.wait()
        torch.set_num_threads((threads + lane) // _LANES)

    list(lanes.map(take_a_share, range(_LANES)))
    torch.set_num_threads(threads)  # That changed the number for new threads too.
    return lanes
