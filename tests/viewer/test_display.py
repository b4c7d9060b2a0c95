"""Starting the viewer where there is no display."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from napari_hact.viewer.display import NO_DISPLAY, has_display

ROOT = Path(__file__).parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Other systems have a display")


@pytest.fixture
def no_display(monkeypatch, tmp_path):
    names = "DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET", "QT_QPA_PLATFORM", "XDG_SESSION_TYPE"
    for name in names:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))


def run(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


@linux_only
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, False),
        ({"DISPLAY": "", "QT_QPA_PLATFORM": ""}, False),
        ({"DISPLAY": ":0"}, True),
        ({"WAYLAND_DISPLAY": "wayland-1"}, True),
        ({"QT_QPA_PLATFORM": "offscreen"}, True),
        ({"QT_QPA_PLATFORM": "xcb;vnc:size=800x600"}, True),
        ({"QT_QPA_PLATFORM": "wayland;xcb;"}, False),
        ({"QT_QPA_PLATFORM": "wayland;xcb", "DISPLAY": ":0"}, True),
        ({"QT_QPA_PLATFORM": "wayland", "DISPLAY": ":0"}, False),
        ({"QT_QPA_PLATFORM": "xcb", "WAYLAND_DISPLAY": "wayland-1"}, False),
    ],
)
def test_a_display_is_one_that_qt_would_use(variables, expected, no_display, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert has_display() == expected


@linux_only
def test_waylands_default_socket_counts_in_a_wayland_session(no_display, monkeypatch, tmp_path):
    (tmp_path / "wayland-0").touch()
    assert not has_display()
    monkeypatch.setenv("XDG_SESSION_TYPE", "wayland")
    assert has_display()


def test_other_systems_need_no_variable(no_display, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert has_display()


@linux_only
def test_view_says_that_there_is_no_display(no_display):
    assert run("-m", "napari_hact", "view", "--sample") == (2, "", f"Error: {NO_DISPLAY}\n")


@linux_only
def test_run_py_says_so_before_it_installs_anything(no_display, monkeypatch, tmp_path):
    script = shutil.copy(ROOT / "run.py", tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    # -S hides every installed package.
    assert run("-S", script, "view") == (2, "", f"Error: {NO_DISPLAY}\n")
    assert not (tmp_path / ".venv").exists()
