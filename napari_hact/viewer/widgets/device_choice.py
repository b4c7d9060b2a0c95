"""Choosing where the networks run, for all the docks at once."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QLabel, QWidget

from napari_hact.runtime.progress import Progress
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import AMBER, show_text, text_label
from napari_hact.viewer.widgets.controls import choice
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner

if TYPE_CHECKING:
    from napari_hact.runtime.device import Devices

_TITLES = {"cpu": "Processor (CPU)", "mps": "Apple graphics (MPS)"}


class DeviceChoice(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.runner = Runner(self)
        self.devices = choice("Where the networks run, in every dock. It applies to the next run.")
        self.devices.setPlaceholderText("Looking…")
        self.reason = text_label(f"color: {AMBER};")
        self.reason.hide()
        fill(self, row(QLabel("Run on"), self.devices, stretch=1), self.reason)
        self.devices.activated.connect(lambda: session.use_device(self.devices.currentData()))
        self.runner.failed.connect(partial(show_text, self.reason))
        session.device_changed.connect(self._follow)

    def showEvent(self, _: QEvent) -> None:
        """Listing the devices starts every graphics card, so it waits until the list is visible."""
        if not (self.devices.count() or self.runner.busy):
            self.runner.start(_listed, self._list)

    def _list(self, found: Devices) -> None:
        self.devices.addItem("The best that works", "auto")
        for name in found.usable:
            self.devices.addItem(_TITLES.get(name, f"NVIDIA card ({name})"), name)
        show_text(self.reason, found.reason)
        self._follow()

    def _follow(self) -> None:
        self.devices.setCurrentIndex(self.devices.findData(self._session.device))


def _listed(_: Progress) -> Iterator[Devices]:
    from napari_hact.runtime.device import list_devices

    yield list_devices()
