"""Asking the user for a file."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_hact.viewer.widgets import confirmed


def ask_to_open(owner: QWidget, title: str, suffixes: Sequence[str]) -> Path | None:
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in suffixes)
    name, _ = QFileDialog.getOpenFileName(owner, title, "", f"Known files ({patterns});;All (*)")
    return Path(name) if name else None


def ask_to_save(owner: QWidget, title: str, suggestion: Path) -> Path | None:
    """The name always gets the suggestion's ending, so no slide is ever overwritten."""
    suffix = suggestion.suffix
    name, _ = QFileDialog.getSaveFileName(owner, title, str(suggestion), f"{title} (*{suffix})")
    if not name or Path(name).suffix.lower() == suffix:
        return Path(name) if name else None
    path = Path(name + suffix)
    return path if not path.exists() or confirmed(owner, f"Replace {path.name}?") else None
