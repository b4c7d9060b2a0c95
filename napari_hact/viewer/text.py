"""Showing text. Names come from files and users, so Qt must never read them as HTML."""

import html

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

AMBER, SKY = "#e69f00", "#56b4e9"


def text_label(style: str = "", *, text: str = "", wraps: bool = True) -> QLabel:
    """Make a label that shows plain text only."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(wraps)
    label.setStyleSheet(style)
    return label


def show_text(label: QLabel, text: str) -> None:
    """Set a label's text, and hide the label while it is empty."""
    label.setText(text)
    label.setVisible(bool(text))


def plain_tip(text: str) -> str:
    """Escape a tooltip, which Qt would otherwise render if it resembled HTML."""
    return "<p>" + html.escape(text).replace("\n", "<br>") + "</p>"


def length_text(um: float) -> str:
    if um >= 999.5:
        return f"{um / 1000:.2f} mm"
    return f"{um:.0f} µm" if um >= 99.95 else f"{um:.1f} µm"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
