"""Choosing what to train on, and looking after a training set's regions."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QFileDialog, QListWidget, QListWidgetItem, QWidget

from napari_hact.training.datasets.cases import Case, listed
from napari_hact.training.datasets.training_set import MANIFEST, TrainingSet, training_set_folders
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import counted, plain_tip, text_label
from napari_hact.viewer.train.case_view import CaseView
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import button, choice, confirmed, typed_choice
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner

_THUMBNAIL = QSize(72, 54)
_ID = Qt.ItemDataRole.UserRole


class DataPanel(QWidget):
    shown = Signal()

    def __init__(self, session: Session, view: CaseView) -> None:
        super().__init__()
        self.runner = Runner(self)
        self._cases: dict[str, Case] = {}
        self.sources = choice("A training set from the Review dock, a folder or a table.")
        self.sources.setPlaceholderText("Choose labelled cases")
        folder = button("Folder…", "A folder of class folders, or a public set.", self._ask_folder)
        table = button("Table…", "A table with image and label columns.", self._ask_table)
        self.counts = text_label()
        self.regions = QListWidget()
        self.regions.setViewMode(QListWidget.ViewMode.IconMode)
        self.regions.setMovement(QListWidget.Movement.Static)
        self.regions.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.regions.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.regions.setIconSize(_THUMBNAIL)
        self.regions.setGridSize(_THUMBNAIL + QSize(10, 26))
        self.regions.setFixedHeight(168)
        self.label = typed_choice("The new label for the selected regions.", "New label")
        self.relabel = button("Relabel", "Give the selected regions this label.", self._relabel)
        self.remove = button("Remove", "Delete the selected regions from the set.", self._remove)
        self._tools = row(self.label, self.relabel, self.remove)
        fill(self, row(self.sources, folder, table), self.counts, self.regions, self._tools)

        self.sources.activated.connect(self._refresh)
        self.regions.itemSelectionChanged.connect(self._enable_tools)
        self.regions.itemDoubleClicked.connect(lambda item: view.open(self._cases[item.data(_ID)]))
        self.runner.failed.connect(self.counts.setText)
        session.training_set_changed.connect(self.choose)
        for each in training_set_folders():
            self._list(each)
        self._refresh()

    @property
    def path(self) -> Path | None:
        return Path(chosen) if (chosen := self.sources.currentData()) else None

    @property
    def is_training_set(self) -> bool:
        return self.path is not None and (self.path / MANIFEST).exists()

    def choose(self, path: Path) -> None:
        self._list(path)
        self._refresh()

    def _list(self, path: Path) -> None:
        if self.sources.findData(str(path)) < 0:
            self.sources.addItem(path.name, str(path))
        self.sources.setCurrentIndex(self.sources.findData(str(path)))

    def _ask_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A folder of labelled images"):
            self.choose(Path(name))

    def _ask_table(self) -> None:
        kinds = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls)"
        if name := QFileDialog.getOpenFileName(self, "A table of labelled images", "", kinds)[0]:
            self.choose(Path(name))

    def _refresh(self) -> None:
        self.runner.cancel()
        self.regions.clear()
        for widget in (self.regions, self._tools):
            widget.setVisible(self.is_training_set)
        self._enable_tools()
        self.shown.emit()
        if (path := self.path) is None:
            self.counts.setText("Label regions in the Review dock, or choose a folder or a table.")
        elif self.is_training_set:
            with showing_errors(self.counts.setText):
                self._show_regions(TrainingSet(path))
        else:
            self.counts.setText("Reading…")
            self.runner.start(lambda _: _labels(path), self._count)

    def _show_regions(self, regions: TrainingSet) -> None:
        entries = regions.entries()
        self._cases = {key: regions.case(key, entry) for key, entry in entries.items()}
        for key, case in reversed(self._cases.items()):
            item = QListWidgetItem(QIcon(str(regions.thumbnail(key))), case.label, self.regions)
            item.setData(_ID, key)
            patient = f"Patient {case.patient}" if case.patient else "No patient given"
            item.setToolTip(
                plain_tip(f"{case.label}. {case.name}. {patient}. Double-click to open.")
            )
        labels = [case.label for case in self._cases.values()]
        self._count(labels)
        self.label.clear()
        self.label.addItems(sorted(set(labels)))
        self.label.setCurrentIndex(-1)

    def _count(self, labels: list[str]) -> None:
        counts = [f"{label} {count:,}" for label, count in sorted(Counter(labels).items())]
        self.counts.setText(f"{len(labels):,} in all: {listed(counts, 12)}" if counts else "Empty.")

    def _enable_tools(self) -> None:
        self._tools.setEnabled(bool(self.regions.selectedItems()))

    def _relabel(self) -> None:
        self._change(lambda regions, key: regions.relabel(key, self.label.currentText()))

    def _remove(self) -> None:
        count = len(self.regions.selectedItems())
        question = f"Delete {counted(count, 'region')} from the training set for good?"
        if confirmed(self, question):
            self._change(TrainingSet.remove)

    def _change(self, action: Callable[[TrainingSet, str], None]) -> None:
        with showing_errors(self.counts.setText):
            regions = TrainingSet(Path(self.sources.currentData()))
            for item in self.regions.selectedItems():
                action(regions, item.data(_ID))
            self._refresh()


def _labels(path: Path) -> Iterator[list[str]]:
    from napari_hact.training.datasets.opening import read_dataset

    yield [case.label for case in read_dataset(path).cases]
