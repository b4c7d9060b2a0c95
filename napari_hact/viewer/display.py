"""Checking for a display, without which Qt aborts. `run.py` imports this before it installs."""

import os
import sys
from pathlib import Path

NO_DISPLAY = "There is no display to open napari on, so start it from a desktop or with ssh -X."


def has_display() -> bool:
    """Say whether any of the platforms that Qt would try has something to connect to."""
    get = os.environ.get
    is_wayland = get("WAYLAND_DISPLAY") or get("XDG_SESSION_TYPE") == "wayland"
    platforms = get("QT_QPA_PLATFORM") or ("wayland;xcb" if is_wayland else "xcb")
    return sys.platform != "linux" or any(map(_can_start, filter(None, platforms.split(";"))))


def _can_start(platform: str) -> bool:
    get = os.environ.get
    if platform.startswith("wayland"):
        default_socket = Path(get("XDG_RUNTIME_DIR", "/"), "wayland-0")
        return bool(get("WAYLAND_DISPLAY") or get("WAYLAND_SOCKET") or default_socket.exists())
    # The others, such as offscreen and vnc, need no display server.
    return bool(get("DISPLAY")) or not platform.startswith("xcb")
