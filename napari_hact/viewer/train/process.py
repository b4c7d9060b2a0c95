"""Running training in a subprocess, which leaves the viewer and its networks alone."""

import sys
from pathlib import Path

from qtpy.QtCore import QObject, QProcess, Signal

from napari_hact.training.options import TrainingOptions
from napari_hact.training.subprocess import ARGUMENTS, as_line, from_line


class TrainingProcess(QObject):
    progressed = Signal(str, float)
    noted = Signal(str)
    checked = Signal(str, object)
    succeeded = Signal(object)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self.busy = self._has_answered = False
        self._process = QProcess(self)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedErrorChannel)
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.stateChanged.connect(self._on_state)

    def start(self, data: Path, out: Path, options: TrainingOptions) -> None:
        self.busy, self._has_answered = True, False
        self.busy_changed.emit(True)
        self._process.start(sys.executable, ARGUMENTS)
        self._process.write(as_line((data, out, options)))

    def cancel(self) -> None:
        self._process.write(b"\n")

    def _read(self) -> None:
        while self._process.canReadLine():
            name, *values = from_line(bytes(self._process.readLine()))
            self._has_answered |= name in ("succeeded", "failed")
            getattr(self, name).emit(*values)

    def _on_state(self, state: QProcess.ProcessState) -> None:
        if state != QProcess.ProcessState.NotRunning:
            return
        self._read()
        if not self._has_answered:
            self.failed.emit(
                "Training ended unexpectedly, perhaps for lack of memory. Press Train to resume."
            )
        self.busy = False
        self.busy_changed.emit(False)
