"""Set up .venv if need be, then open napari on the sample (`view`) or run the checks.

`test` runs every check, and `quick` only the tests that are not marked as slow.
"""

import argparse
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

from napari_hact.viewer.display import NO_DISPLAY, has_display

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# Two test processes of one thread each are faster than one process of two.
PYTEST = "pytest --numprocesses 2 --dist loadfile"
TASKS = {
    "view": ("all", ["napari-hact view --sample"]),
    "test": ("test", ["ruff check .", "ruff format --check .", "mypy", "lint-imports", PYTEST]),
    "quick": ("test", [f"{PYTEST} -m 'not slow'"]),
}


def call(program: str, *arguments: str) -> None:
    environment = os.environ | ({"OMP_NUM_THREADS": "1"} if program == "pytest" else {})
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT, env=environment):
        sys.exit(status)


def install(extra: str) -> None:
    """Install once for each state of the requirements, so that later starts need no network."""
    requirements = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if not stamp.exists() or stamp.read_bytes() != requirements:
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        call("python", "-m", "pip", "install", "--editable", f".[{extra}]")
        stamp.write_bytes(requirements)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    task = parser.parse_args().task
    if task == "view" and not has_display():
        parser.exit(2, f"Error: {NO_DISPLAY}\n")
    extra, commands = TASKS[task]
    install(extra)
    for command in commands:
        call(*shlex.split(command))
