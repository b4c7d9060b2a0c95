"""What the recipes share: their command line and their log."""

import argparse
import pickle
import time
from collections.abc import Callable
from pathlib import Path

from napari_hact.runtime.progress import Progress


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets that the tests use")
    parser.add_argument("out", type=Path, help="where the weights go")
    parser.add_argument("--device", default="auto")
    return parser


def log_every(seconds: float) -> Progress:
    start = last = time.monotonic()

    def log(stage: str, fraction: float) -> None:
        nonlocal last
        if time.monotonic() - last > seconds:
            last = time.monotonic()
            print(f"{(last - start) / 60:5.1f} min {fraction:6.1%}  {stage}", flush=True)

    return log


def kept[Made](path: Path, make: Callable[[], Made]) -> Made:
    """The result of a slow step, from an earlier call if there was one."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())
