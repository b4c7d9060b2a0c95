"""The Worklist tab: stepping through a folder of cases, and a table that sums them up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QDialog,
    QFileDialog,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_hact.batch.inputs import Input, each_scene, find_inputs
from napari_hact.exchange.review_tables import Row, region_rows, write_region_table
from napari_hact.exchange.saved_review import WorkingCopies
from napari_hact.images.reading import read_picture
from napari_hact.review.review import Review
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.reader import LayerData, image_layer
from napari_hact.viewer.text import plain_tip, show_text, text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import ask_to_save, button, short_list, shortcut
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.worker import FILES, Runner

DONE, BEGUN, NEW, UNREADABLE = "done", "in progress", "not started", "unreadable"
_DONE_TIP = "Mark this case as done and go on, or take the mark back."
_COLUMNS = {
    "image": "Case",
    "case": "State",
    "region": "Region",
    "diagnosis": "Your diagnosis",
    "headline": "Model",
    "status": "Status",
    "comment": "Comment",
    "message": "Why",
}


@dataclass
class ListedCase:
    """A case of the folder, and how far its review has come."""

    item: Input
    fingerprint: str = ""
    status: str = "…"
    rows: list[Row] = field(default_factory=list)

    def follow(self, review: Review | None) -> None:
        self.status = (DONE if review.is_done else BEGUN) if review and not review.is_empty else NEW
        self.rows = list(region_rows(review)) if review else []


def _list_cases(
    folder: Path, copies: WorkingCopies, _: Progress
) -> Iterator[list[Input] | str | tuple[int, ListedCase]]:
    """Yield the list of cases, then notes on skipped files, then each case with its status."""
    notes: list[str] = []
    yield (items := each_scene(find_inputs([folder], note=notes.append)))
    yield from notes
    for index, item in enumerate(items):
        case = ListedCase(item)
        try:
            case.fingerprint = read_picture(item.path, item.scene).fingerprint
            copy = copies.find(case.fingerprint)
            case.follow(copy.review if copy else None)
        except InputError as error:
            case.status, case.rows = UNREADABLE, [{"status": "failed", "message": str(error)}]
        yield index, case


class WorklistPanel(QWidget):
    def __init__(
        self, session: Session, picker: ImagePicker, show_error: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._session, self._state, self._picker = session, session.state, picker
        self._cases: list[ListedCase] = []
        self._layer: Image | None = None
        self.lister, self.opener = Runner(self, FILES), Runner(self, FILES)
        self.summary: SummaryDialog | None = None
        self.counts = text_label(text="Step through a folder of images and slides.")
        self.skipped = text_label()
        self.list = short_list("Click a case to open it.", 4)
        actions: dict[str, tuple[str, str, Callable[[], None]]] = {
            "Back": ("Alt+B", "Open the case before.", partial(self._step, -1)),
            "Next": ("Alt+N", "Open the next case.", partial(self._step, 1)),
            "Done": ("Alt+D", _DONE_TIP, self._toggle_done),
            "Summary": ("Alt+T", "A table of all cases.", self.show_summary),
        }
        self.buttons = {}
        for name, (key, tip, action) in actions.items():
            self.buttons[name] = button(name, f"{tip} ({key})", action)
            shortcut(picker, key, action)
        self._controls = column(self.skipped, self.list, row(*self.buttons.values(), stretch=None))
        self._controls.hide()
        opener = button("Open folder…", "List the cases of a folder.", self._ask_for_folder)
        fill(self, row(self.counts, opener), self._controls)
        self.list.currentRowChanged.connect(self._open)
        self._state.changed.connect(self._follow_review)
        self.opener.failed.connect(self._show_no_case)
        for runner in (self.lister, self.opener):
            runner.failed.connect(show_error)

    def open_folder(self, folder: Path) -> None:
        self.lister.start(partial(_list_cases, folder, self._state.working_copies), self._on_listed)

    def show_summary(self) -> None:
        if self._cases:
            rows = [
                cells | {"image": case.item.title, "case": case.status}
                for case in self._cases
                for cells in case.rows or [{}]
            ]
            self.summary = SummaryDialog(self, rows, self._cases[0].item.path.parent)
            self.summary.show()

    def _on_listed(self, listed: list[Input] | str | tuple[int, ListedCase]) -> None:
        if isinstance(listed, str):
            show_text(self.skipped, listed)
            return
        if isinstance(listed, list):
            show_text(self.skipped, "")
            self._cases = [ListedCase(item) for item in listed]
            self.list.clear()
            self.list.addItems([""] * len(listed))
            self._controls.show()
            self._show(range(len(listed)))
            return
        index, case = listed
        self._cases[index] = case
        self._show([index])
        is_last = index == len(self._cases) - 1
        if self.list.currentRow() < 0 and (case.status in (NEW, BEGUN) or is_last):
            self.list.setCurrentRow(index)

    def _show(self, indices: Iterable[int]) -> None:
        for index in indices:
            case = self._cases[index]
            mark = "✓" if case.status == DONE else "○"
            self.list.item(index).setText(f"{mark} {case.item.title}: {case.status}")
        done = sum(case.status == DONE for case in self._cases)
        self.counts.setText(f"{done:,} of {len(self._cases):,} cases are done.")

    def _follow_review(self) -> None:
        state = self._state
        fingerprint = state.fingerprint if state.is_open else None
        mine = [index for index, case in enumerate(self._cases) if case.fingerprint == fingerprint]
        for index in mine:
            self._cases[index].follow(state.review)
        if mine:
            self._show(mine)
        self.buttons["Done"].setText("Not done" if mine and state.review.is_done else "Done")

    def _open(self, index: int) -> None:
        if not 0 <= index < len(self._cases):
            return
        self._session.outlines.finish()
        item = self._cases[index].item
        show = partial(self._show_case, index)
        self.opener.start(lambda _: [image_layer(item.path, item.scene)], show)

    def _close_case(self, following: Image | None = None) -> None:
        if self._layer in self._session.viewer.layers:
            self._session.viewer.layers.remove(self._layer)
        self._layer = following

    def _show_no_case(self, _: str) -> None:
        """Show no image, or another would appear under the name of the unreadable case."""
        self._picker.choose_none()
        self._close_case()

    def _show_case(self, index: int, layer: LayerData) -> None:
        self._close_case(self._picker.add(layer))
        self._cases[index].fingerprint = self._state.fingerprint
        self._follow_review()

    def _step(self, by: int) -> None:
        index = self.list.currentRow() + by
        if 0 <= index < len(self._cases):
            self.list.setCurrentRow(index)
        elif by > 0:
            self.show_summary()

    def _toggle_done(self) -> None:
        if self.opener.busy or self._layer is None or self._state.image is not self._layer:
            return
        self._state.edit(is_done=not self._state.review.is_done)
        if self._state.review.is_done:
            here, count = self.list.currentRow(), len(self._cases)
            onward = (index % count for index in range(here + 1, here + count))
            waiting = [n for n in onward if self._cases[n].status not in (DONE, UNREADABLE)]
            if waiting:
                self.list.setCurrentRow(waiting[0])
            else:
                self.show_summary()

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of cases"):
            self.open_folder(Path(folder))


class SummaryDialog(QDialog):
    def __init__(self, owner: QWidget, rows: Sequence[Row], folder: Path) -> None:
        super().__init__(owner)
        self._rows, self._folder = rows, folder
        self.setWindowTitle("Worklist summary")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.table = QTableWidget(len(rows), len(_COLUMNS))
        self.table.setHorizontalHeaderLabels(list(_COLUMNS.values()))
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.verticalHeader().hide()
        for line, cells in enumerate(rows):
            for place, name in enumerate(_COLUMNS):
                self.table.setItem(line, place, item := QTableWidgetItem(cells.get(name) or ""))
                item.setToolTip(item.text() and plain_tip(item.text()))
        self.table.horizontalHeader().setMaximumSectionSize(330)
        self.table.resizeColumnsToContents()
        self.table.horizontalHeader().setStretchLastSection(True)
        self.message = text_label()
        self.save = button("Save table…", "Write it as CSV, with the probabilities.", self._save)
        layout = QVBoxLayout(self)
        layout.addWidget(self.table)
        close = button("Close", "Close the table.", self.close)
        layout.addWidget(row(self.message, self.save, close))
        self.resize(860, 420)

    def _save(self) -> None:
        if path := ask_to_save(self, "Summary", self._folder / "summary.csv"):
            with showing_errors(self.message.setText):
                write_region_table(path, self._rows, ["case"])
                self.message.setText(f"Wrote {path.name}.")
