"""The Worklist tab: stepping through a folder of cases, and classifying them all."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from napari.layers import Image
from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_hact.batch.cases import BEGUN, DONE, NEW, UNREADABLE, ListedCase, by_suspicion
from napari_hact.runtime.errors import InputError
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.cases import Cases
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.review.summary import SummaryDialog
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.reader import LayerData, image_layer
from napari_hact.viewer.text import AMBER, counted, plain_tip, show_text, text_label
from napari_hact.viewer.widgets.activity import Activity, showing_errors
from napari_hact.viewer.widgets.controls import button, few_choices, mark_row, short_list, shortcut
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import column, fill, row
from napari_hact.viewer.widgets.legends import swatch
from napari_hact.viewer.worker import FILES, Runner, single_shot

_DONE_TIP = "Mark this case as done and go on, or take the mark back. Blinded, it also commits."
_ALL_TIP = "Classify every case in the background. It goes on where it last stopped."
_ORDER_TIP = "The order of the cases. Blinded, it is by name."
_BY_NAME, _BY_SUSPICION = "By name", "By suspicion"


class WorklistPanel(QWidget):
    def __init__(
        self,
        session: Session,
        picker: ImagePicker,
        model: ModelChoice,
        show_error: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._session, self._state, self._picker = session, session.state, picker
        self._model, self._show_error = model, show_error
        self.cases = Cases(self, self._state)
        self._rows: list[ListedCase] = []
        self._layer: Image | None = None
        (blank := QPixmap(swatch("white").availableSizes()[0])).fill(QColor("transparent"))
        self._no_swatch = QIcon(blank)
        self.lister, self.opener, self.runner = self.cases.lister, Runner(self, FILES), Runner(self)
        self.activity = Activity(self.runner)
        self.summary: SummaryDialog | None = None
        self.counts = text_label(text="Step through a folder of images and slides.")
        self.skipped, self.unsized = text_label(), text_label(f"color: {AMBER};")
        self.share = button("", "Cases that you gave another size keep theirs.", self._share_mpp)
        self.classify_all = button("Classify all", _ALL_TIP, self._classify_all)
        self.order = few_choices(_ORDER_TIP, _BY_NAME, _BY_SUSPICION)
        self.list = short_list("Click a case to open it.", 3)
        actions: dict[str, tuple[str, str, Callable[[], None]]] = {
            "Back": ("Alt+B", "Open the case before.", partial(self._step, -1)),
            "Next": ("Alt+N", "Open the next case.", partial(self._step, 1)),
            "Done": ("Alt+D", _DONE_TIP, self._toggle_done),
            "Summary": ("Alt+T", "How often the model agreed with you.", self.show_summary),
        }
        self.buttons = {}
        for name, (key, tip, action) in actions.items():
            self.buttons[name] = button(name, f"{tip} ({key})", action)
            shortcut(picker, key, action)
        steps = row(*self.buttons.values(), stretch=None)
        notes = self.skipped, self.unsized, self.share, self.activity
        self._for_folder = self.order, self.classify_all, column(*notes, self.list, steps)
        for each in self._for_folder:
            each.hide()
        opener = button("Folder…", "List the cases of a folder.", self._ask_for_folder)
        fill(self, row(self.counts, self.order, self.classify_all, opener), self._for_folder[-1])

        self._controls_timer = single_shot(self, self._show_controls)
        self.list.currentRowChanged.connect(self._open)
        self.order.currentIndexChanged.connect(self._sort)
        self.cases.listed.connect(self._on_listed)
        self.cases.noted.connect(partial(show_text, self.skipped))
        self.cases.read.connect(self._on_read)
        self.cases.changed.connect(self._show)
        self._state.blinding_changed.connect(self._follow_blinding)
        self.runner.busy_changed.connect(self._on_busy)
        self.opener.failed.connect(self._show_no_case)
        model.changed.connect(self.runner.cancel)
        for source in (model.described, self.lister.busy_changed, self._state.opened):
            source.connect(self._show_controls)
        for runner in (self.lister, self.opener):
            runner.failed.connect(show_error)
        self._follow_blinding()

    def open_folder(self, folder: Path) -> None:
        self.cases.open_folder(folder)

    def show_summary(self) -> None:
        if self.cases.all:
            self._close_summary()
            self.summary = SummaryDialog(self, self._session, self.cases)
            self.summary.show()

    def _close_summary(self) -> None:
        for dialog in self.findChildren(SummaryDialog):
            dialog.close()

    def _on_listed(self) -> None:
        self._rows = []
        self.runner.cancel()
        self.activity.show_error("")
        self._close_summary()
        show_text(self.skipped, "")
        self.list.clear()
        self.list.addItems([""] * len(self.cases.all))
        self._sort()
        for each in self._for_folder:
            each.show()

    def _on_read(self, case: ListedCase) -> None:
        self._size_open_case()  # The folder's may be known only from this case.
        if is_last := case is self.cases.all[-1]:
            self._sort()
        if self.list.currentRow() < 0 and (case.status in (NEW, BEGUN) or is_last):
            self.list.setCurrentRow(self._rows.index(case))

    def _sort(self) -> None:
        """Only when asked and when the model has finished, so that no row moves under a click."""
        chosen = self._rows[index] if (index := self.list.currentRow()) >= 0 else None
        self._rows = list(self.cases.all)
        if self.order.currentText() == _BY_SUSPICION:
            self._rows = by_suspicion(self._rows, is_blinded=self._state.is_blinded)
        with QSignalBlocker(self.list):
            self.list.setCurrentRow(self._rows.index(chosen) if chosen else -1)
        self._show(self._rows)

    def _show(self, cases: Iterable[ListedCase]) -> None:
        for case in cases:
            review, item = self.cases.on_show(case), self.list.item(self._rows.index(case))
            reading = review.case_reading if review else None
            words = case.status + " · not classified" * bool(review and case.problem)
            if reading and reading.diagnosis:
                words = reading.line
            elif reading and reading.answer:
                words = f"{case.status} · model: {reading.answered}"
            elif review and review.scan and not review.scan.planned:
                words = f"{case.status} · the scan found no tissue"
            item.setText(f"{'✓' if case.status == DONE else '○'} {case.item.title}: {words}")
            item.setIcon(swatch(reading.colour) if reading and reading.line else self._no_swatch)
            item.setToolTip(case.problem and plain_tip(case.problem))
            mark_row(item, bool(reading and reading.verdict == "disagrees"))
        self._controls_timer.start()

    def _show_controls(self) -> None:
        if not (cases := self.cases.all):
            return
        state, note, mine = self._state, self._model.note, self.cases.open
        done = sum(case.status == DONE for case in cases)
        self.counts.setText(f"{done:,} of {len(cases):,} done")
        self.buttons["Done"].setText("Not done" if mine and state.review.is_done else "Done")
        is_idle = not (self.runner.busy or self.lister.busy)
        is_due = bool(is_idle and note and any(case.due(note) for case in cases))
        self.classify_all.setEnabled(is_due)
        self.classify_all.setText(
            "All classified" if note and is_idle and not is_due else "Classify all"
        )
        mpp = self._typed_mpp()
        others = self.cases.would_take(mine[0], mpp) if mine and mpp else []
        self.share.setText(f"Use {mpp:.4g} µm per pixel for {counted(len(others), 'more case')}")
        self.share.setVisible(bool(others))
        lacking = sum(bool(case.review and not case.review.pixel_size) for case in cases)
        advice = f"No pixel size for {counted(lacking, 'case')}. Set it above, once for all."
        show_text(self.unsized, advice if lacking and not others else "")

    def _typed_mpp(self) -> float:
        review = self._state.review if self._state.is_open else None
        size = review.pixel_size if review and review.is_pixel_size_typed else None
        return max(size) if size else 0

    def _share_mpp(self) -> None:
        if (mine := self.cases.open) and (mpp := self._typed_mpp()):
            self.runner.cancel()
            self.activity.show_error("")
            self._state.edit(folder_mpp=mpp)
            self.cases.share_mpp(mine[0], mpp)

    def _classify_all(self) -> None:
        with self.activity.showing_errors():
            self._session.finish_edits()
            if (note := self._model.note) is None:
                return
            distinct = self.cases.distinct
            due = [case for case in self._rows if case in distinct and case.due(note)]
            sized = [case for case in due if case.review and case.review.pixel_size]
            if due and not sized:
                raise InputError("Set the pixel size first.")
            for case in sized:
                case.problem = ""
            work = partial(jobs.classify_cases, self._model.chosen, note, sized)
            self.runner.start(work, self._on_answered)

    def _on_answered(self, answered: jobs.Answered | None) -> None:
        if answered and (problem := self.cases.keep(answered)):
            self.activity.add_error(f"{answered.case.item.title}: {problem}")

    def _on_busy(self, is_busy: bool) -> None:
        if not is_busy and self._rows:
            self._sort()
        self._show_controls()

    def _follow_blinding(self) -> None:
        self._close_summary()
        if self._state.is_blinded:
            self.order.setCurrentText(_BY_NAME)
        self.order.setEnabled(not self._state.is_blinded)

    def _open(self, index: int) -> None:
        if not 0 <= index < len(self._rows):
            return
        self._session.finish_edits()
        case = self._rows[index]
        show = partial(self._show_case, case)
        self.opener.start(lambda _: [image_layer(case.item.path, case.item.scene)], show)

    def _close_case(self, following: Image | None = None) -> None:
        if self._layer in self._session.viewer.layers:
            self._session.viewer.layers.remove(self._layer)
        self._layer = following

    def _show_no_case(self, _: str) -> None:
        """Show no image, or another would appear under the name of the unreadable case."""
        self._picker.choose_none()
        self._close_case()

    def _show_case(self, case: ListedCase, layer: LayerData) -> None:
        self._close_case(image := self._picker.add(layer))
        image.name = layer[1]["name"]  # napari numbers it if the case before had the same.
        if self._state.is_open:
            self.cases.opened(case)
            self._size_open_case()

    def _size_open_case(self) -> None:
        """Its pixel size goes through its layer, unlike that of the cases that are not open."""
        for case in self.cases.open[:1]:
            before = self._state.whole_review
            if (review := self.cases.sized(case, before)) != before:
                self._picker.set_mpp(review.folder_mpp)
                self._state.edit(folder_mpp=review.folder_mpp)

    def _step(self, by: int) -> None:
        index = self.list.currentRow() + by
        if 0 <= index < len(self._rows):
            self.list.setCurrentRow(index)
        elif by > 0:
            self.show_summary()

    def _toggle_done(self) -> None:
        state = self._state
        if self.opener.busy or not state.is_open or state.image is not self._layer:
            return
        with showing_errors(self._show_error):
            self._session.finish_edits()
            if not state.review.is_done:
                state.commit()
            state.edit(is_done=not state.review.is_done)
            if state.review.is_done:
                self._go_to_waiting()

    def _go_to_waiting(self) -> None:
        here, count = self.list.currentRow(), len(self._rows)
        onward = (index % count for index in range(here + 1, here + count))
        if waiting := [n for n in onward if self._rows[n].status not in (DONE, UNREADABLE)]:
            self._session.overlays.claim(None)  # Or a commit's evidence would flash up.
            self.list.setCurrentRow(waiting[0])
        else:
            self.show_summary()

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of cases"):
            self.open_folder(Path(folder))
