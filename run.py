"""Set up .venv if need be, then open napari on the sample (`view`) or run the checks.

`test` runs every check, and `quick` only the tests that are not marked as slow.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# Two test processes of one thread each are faster than one process of two.
# In their own order, the files with a few long tests do not come last.
PYTEST = "pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder"
TASKS = {
    "view": ("all", ["napari-hact view --sample"]),
    "test": ("test", ["ruff check .", "ruff format --check .", "mypy", "lint-imports", PYTEST]),
    "quick": ("test", [f"{PYTEST} -m 'not slow'"]),
}


def version_in(path: Path, key: str) -> tuple[int, ...]:
    """The major and minor version on the line that starts with `key`, or nothing."""
    text = path.read_text("utf-8") if path.exists() else ""
    found = re.search(rf"(?m)^{key}\D*(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()


REQUIRED = version_in(ROOT / "pyproject.toml", "requires-python")


def call(program: str, *arguments: str) -> None:
    environment = os.environ | ({"OMP_NUM_THREADS": "1"} if program == "pytest" else {})
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT, env=environment):
        sys.exit(status)


def install(extra: str) -> None:
    """Install once for each state of the requirements, so that later starts need no network."""
    requirements = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed-{extra}"
    made_by = version_in(ENVIRONMENT / "pyvenv.cfg", "version")
    if made_by < REQUIRED or not stamp.exists() or stamp.read_bytes() != requirements:
        # What was installed for another Python is of no use to this one.
        is_foreign = made_by != sys.version_info[:2]
        venv.create(ENVIRONMENT, clear=is_foreign, with_pip=True, symlinks=os.name != "nt")
        call("python", "-m", "pip", "install", "--editable", f".[{extra}]")
        stamp.write_bytes(requirements)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    task = parser.parse_args().task
    if sys.version_info < REQUIRED:
        needed, own = (".".join(map(str, each[:2])) for each in (REQUIRED, sys.version_info))
        parser.exit(2, f"Error: napari-hact needs Python {needed} or later, and this is {own}.\n")
    # Only now, as an older Python may not be able to read the package.
    from napari_hact.viewer.display import NO_DISPLAY, has_display

    if task == "view" and not has_display():
        parser.exit(2, f"Error: {NO_DISPLAY}\n")
    extra, commands = TASKS[task]
    install(extra)
    for command in commands:
        call(*shlex.split(command))


if __name__ == "__main__":
    main()
