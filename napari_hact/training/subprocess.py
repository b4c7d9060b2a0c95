"""Training in a subprocess, for the Train dock.

The first line of standard input is the request, and each later one cancels. Each line of standard
output is an event. Both are pickles in hexadecimal, which only ever pass between these two ends.
"""

import os
import pickle
import traceback
from pathlib import Path
from threading import Event, Thread
from typing import Any

from napari_hact.runtime.errors import HactError, describe
from napari_hact.runtime.process import tune_own_process
from napari_hact.runtime.progress import cancellable
from napari_hact.training.monitor import Monitor
from napari_hact.training.options import TrainingOptions

# -P keeps a stray module in the working folder from being imported.
ARGUMENTS = ["-P", "-m", "napari_hact.training.subprocess"]
"""What Python is started with, to run `main`."""


def as_line(message: object) -> bytes:
    return pickle.dumps(message).hex().encode() + b"\n"


def from_line(line: bytes) -> Any:
    return pickle.loads(bytes.fromhex(line.decode()))


def main() -> None:
    tune_own_process()
    events, cancelled = os.fdopen(os.dup(1), "wb"), Event()
    os.dup2(2, 1)  # What libraries print must not pass for an event.
    commands = os.fdopen(0, "rb", buffering=0)
    request: tuple[Path, Path, TrainingOptions] = from_line(commands.readline())
    # On Windows, loading a library waits for any thread that is reading standard input.
    from napari_hact.training.run import run_training

    def send(*event: object) -> None:
        events.write(as_line(event))
        events.flush()

    def listen() -> None:
        while commands.read(1):
            cancelled.set()
        os._exit(1)  # The viewer is gone. The run can be resumed.

    Thread(target=listen, daemon=True).start()
    monitor = Monitor(
        cancellable(lambda stage, fraction: send("progressed", stage, fraction), cancelled),
        lambda message: send("noted", message),
        lambda stage, check: send("checked", stage, check),
    )
    try:
        send("succeeded", run_training(*request, monitor))
    except Exception as error:
        if not isinstance(error, HactError):
            traceback.print_exc()
        send("failed", describe(error))


if __name__ == "__main__":
    main()
