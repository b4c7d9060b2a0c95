"""The worklist's summary: how often the model agreed, every case, and the way on to training."""

from collections import Counter
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QTextOption
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QHeaderView,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from napari_hact.batch.cases import ListedCase
from napari_hact.exchange.report import write_page
from napari_hact.exchange.review_tables import Row, region_rows, write_region_table
from napari_hact.exchange.summary import summary_page
from napari_hact.review.diagnoses import UNLIKE, Reading
from napari_hact.review.review import Review
from napari_hact.review.wording import reasons
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import named_folder, training_sets_folder
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.cases import Cases
from napari_hact.viewer.review.opinion import training_set_choice
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import counted, plain_tip, show_text, text_label
from napari_hact.viewer.widgets.activity import Activity
from napari_hact.viewer.widgets.controls import ask_to_save, button, few_choices, mark_row
from napari_hact.viewer.widgets.layouts import row
from napari_hact.viewer.worker import Runner, single_shot

_COLUMNS = "Case", "Region", "State", "Your diagnosis", "Blinded", "Model", "Agreement", "Notes"
_VERDICTS = {"agrees": "Agrees", "disagrees": f"{UNLIKE} Disagrees", "undecided": "Took no side"}
_BLINDED_TIP = "Count only the diagnoses that you committed before the model was shown."


class SummaryDialog(QDialog):
    def __init__(self, owner: QWidget, session: Session, cases: Cases) -> None:
        super().__init__(owner)
        self._session, self._cases = session, cases
        self._added: Counter[str] = Counter()
        self.setWindowTitle("Worklist summary")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.unit = few_choices(
            "Compare whole cases, or each region by itself.", "By case", "By region"
        )
        self.blinded_only = QCheckBox("Blinded readings only")
        self.blinded_only.setToolTip(_BLINDED_TIP)
        self.page = QTextBrowser()
        self.page.setWordWrapMode(QTextOption.WrapMode.WordWrap)
        self.page.setStyleSheet("QTextBrowser { background: white; color: #1a1a1a; }")
        self.table = QTableWidget(0, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels(_COLUMNS)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.horizontalHeader().setMaximumSectionSize(260)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.runner, self.message = Runner(self), text_label()
        self.activity = Activity(self.runner)
        self.sets = training_set_choice()
        self.add = button("", "Keep each diagnosed region under your diagnosis.", self._add)
        self.save_page = button("Save page…", "Write the figures above as HTML.", self._save_page)
        self.save = button("Save table…", "Write every region as a row of a CSV file.", self._save)
        close = button("Close", "Close the summary.", self.close)
        layout = QVBoxLayout(self)
        layout.addWidget(row(self.unit, self.blinded_only, stretch=1))
        layout.addWidget(self.page, 2)
        layout.addWidget(self.table, 1)
        layout.addWidget(self.activity)
        buttons = self.add, self.sets, self.message, self.save_page, self.save, close
        layout.addWidget(foot := row(*buttons, stretch=1))
        foot.layout().setStretch(2, 2)
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)
        self.resize(1100, 680)

        self._show_timer = single_shot(self, self._show, 500)
        cases.changed.connect(self._show_soon)
        self.unit.currentIndexChanged.connect(self._show)
        self.blinded_only.toggled.connect(self._show)
        self.runner.busy_changed.connect(self._show_add_button)
        self._show()

    def _html(self) -> str:
        reviews = list(filter(None, map(self._cases.on_show, self._cases.distinct)))
        by_region, blinded_only = self.unit.currentIndex() == 1, self.blinded_only.isChecked()
        return summary_page(reviews, by_region=by_region, blinded_only=blinded_only)

    def _show_soon(self) -> None:
        if not self._show_timer.isActive():
            self._show_timer.start()

    def _show(self) -> None:
        by_region = self.unit.currentIndex() == 1
        self.page.setHtml(self._html())
        lines = [
            line
            for case in self._cases.all
            for line in _lines(case, self._cases.on_show(case), by_region)
        ]
        self.table.setRowCount(len(lines))
        for number, line in enumerate(lines):
            for place, text in enumerate(line):
                self.table.setItem(number, place, item := QTableWidgetItem(text))
                item.setToolTip(text and plain_tip(text))
                mark_row(item, line[-2] == _VERDICTS["disagrees"])
        self.table.setColumnHidden(_COLUMNS.index("Region"), not by_region)
        for place in range(len(_COLUMNS) - 1):
            self.table.resizeColumnToContents(place)
        self._show_add_button()

    def _show_add_button(self) -> None:
        count = sum(1 for case in self._cases.distinct for _ in case.diagnosed())
        self.add.setText(f"Add {counted(count, 'diagnosed region')} to the training set")
        self.add.setEnabled(bool(count) and not self.runner.busy)

    def _add(self) -> None:
        with self.activity.showing_errors():
            folder = named_folder(training_sets_folder(), self.sets.currentText())
            self._added.clear()
            work = partial(jobs.keep_diagnosed, self._cases.distinct, folder)
            self.runner.start(work, partial(self._on_added, folder))

    def _on_added(self, folder: Path, outcome: str | InputError | None) -> None:
        if outcome is None:
            self._session.training_set_changed.emit(folder)
        elif isinstance(outcome, InputError):
            self.activity.add_error(str(outcome))
        else:
            self._added[outcome] += 1
        labels = ", ".join(f"{label} {count:,}" for label, count in self._added.items())
        show_text(self.message, f"Added {self._added.total():,}: {labels or 'none'}.")

    def _rows(self) -> list[Row]:
        rows = []
        for case in self._cases.all:
            review = self._cases.on_show(case)
            own = list(region_rows(review)) if review else []
            failed = {"status": "failed", "message": case.problem} if case.problem else {}
            named = {"image": case.item.title, "case": case.status}
            rows += [cells | named for cells in own or [failed]]
        return rows

    def _save(self) -> None:
        if path := ask_to_save(self, "Summary", self._cases.folder / "summary.csv"):
            with self.activity.showing_errors():
                write_region_table(path, self._rows(), ["case"])
                show_text(self.message, f"Wrote {path.name}.")

    def _save_page(self) -> None:
        if path := ask_to_save(self, "Summary", self._cases.folder / "summary.html"):
            with self.activity.showing_errors():
                write_page(self._html(), path)
                show_text(self.message, f"Wrote {path.name}.")


def _lines(case: ListedCase, review: Review | None, by_region: bool) -> list[tuple[str, ...]]:
    def line(region: str, now: Reading, then: Reading, comment: str = "") -> tuple[str, ...]:
        why = reasons(now.answer, now.model) if now.answer and now.model else ""
        notes = " ".join(filter(None, [comment, why, case.problem]))
        answer = "Hidden" if review and review.is_withheld else now.answered
        verdict = _VERDICTS.get((then if then.diagnosis else now).verdict or "", "")
        blinded = "Yes" if then.name == now.name else f"Was “{then.title}”"
        diagnosis = now.title, blinded if then.name else "No" if now.name else ""
        return case.item.title, region, case.status, *diagnosis, answer, verdict, notes

    if review is None:
        return [line("", Reading(), Reading())]
    blinded = review.as_blinded()
    if not (by_region and review.regions):
        return [line("", review.case_reading, blinded.case_reading)]
    return [
        line(roi.title, review.reading(roi), blinded.reading(then), roi.comment)
        for roi, then in zip(review.regions, blinded.regions, strict=True)
    ]
