"""The Classify button, and the panel that shows the chosen region's answer."""

from functools import partial
from itertools import chain
from math import ceil
from typing import Any
from uuid import UUID

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QProgressBar, QSizePolicy, QWidget

from napari_hact.analysis.maps import Maps
from napari_hact.models.evidence import DEFAULT_EXPLAINER, EXPLAINER_NAMES
from napari_hact.review.diagnoses import Reading
from napari_hact.review.result import Opinion, Result
from napari_hact.review.review import Roi
from napari_hact.review.wording import (
    disagree,
    not_ruled_out,
    second_opinion_in_words,
    verdict_in_words,
)
from napari_hact.runtime.errors import InputError, TooLargeError
from napari_hact.spec.answer import Headline, percent
from napari_hact.viewer.layers.outlines import user_shapes_layers
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.lesion import PeakButton
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.review.offer import ModelOffer
from napari_hact.viewer.session import Session
from napari_hact.viewer.text import AMBER, SKY, counted, show_text, text_label
from napari_hact.viewer.widgets.activity import Activity
from napari_hact.viewer.widgets.controls import button, choice, main_button, shortcut
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner, single_shot

_KEY, _KEYPAD_KEY = "Ctrl+Return", "Ctrl+Enter"
_HEADLINE = "font-size: 18px; font-weight: bold;"
_DOUBTFUL_HEADLINE = f"{_HEADLINE} color: {AMBER};"
_WARNING = f"color: {AMBER}; font-weight: bold;"
_BAR = "QProgressBar { border: none; background: #30808080; }"
_SHORT_TITLE = 20
_OWN_LABELS = {"nuclei": "your own nuclei", "regions": "your own superpixels"}
_STALE = "The outline, your corrections or the pixel size changed. Press Classify."


class ClassifyPanel(QWidget):
    scan_asked = Signal(bool)
    """The user accepted a scan: of the whole image if true, or else of the chosen region."""

    def __init__(self, session: Session, picker: ImagePicker, model: ModelChoice) -> None:
        super().__init__()
        self._session, self._state = session, session.state
        self._picker, self._model = picker, model
        self._unlisted: UUID | None = None
        """The whole image, which is listed as a region only once it has a result."""
        self._too_large: Roi | None = None
        self.runner = Runner(self)
        self.activity = Activity(self.runner)
        tip = f"Classify each region that has no current result, or else the image. ({_KEY})"
        self.button = main_button("", tip, self.classify)
        self.scan_offer = button("Scan it instead", "Classify it window by window.", self._ask_scan)
        self.explainer = choice("How the evidence is worked out. Classify again to apply it.")
        for name, title in EXPLAINER_NAMES.items():
            self.explainer.addItem(title, name)
        self.scan_offer.hide()
        fill(self, self.button, self.activity, self.scan_offer)
        for key in (_KEY, _KEYPAD_KEY):
            shortcut(self, key, self.classify)

        self._text_timer = single_shot(self, self._update_button_text)
        self.runner.busy_changed.connect(self.button.setHidden)
        self.activity.cleared.connect(self.scan_offer.hide)
        self._state.changed.connect(self._update_button_text)
        model.described.connect(self._update_button_text)
        for source in (picker.changed, model.changed, self._state.opened):
            source.connect(self.runner.cancel)
        session.viewer.layers.events.connect(self._on_layers)
        self._update_button_text()

    def classify(self) -> None:
        with self.activity.showing_errors():
            whole = self._picker.whole_extent()
            self._session.finish_edits()
            self._session.overlays.reset_tools()
            rois = self._rois_to_classify() or [Roi(number=1)]
            self._unlisted = None if self._state.rois else rois[0].id
            maker = self._session.stages_maker(self._state.image)
            model = self._model.chosen, self.explainer.currentData()
            self.runner.start(partial(jobs.classify, *model, rois, whole, maker), self._on_result)

    def _rois_to_classify(self) -> list[Roi]:
        """List the regions that lack this model's current result, or else just the chosen one."""
        if (current := self._state.current) is None:
            return []
        due = self._state.whole_review.unanswered(self._model.note)
        return sorted(due, key=lambda each: each.id != current.id) or [current]

    def _on_result(self, outcome: tuple[Roi, Result | InputError, Maps]) -> None:
        roi, result, maps = outcome
        if isinstance(result, InputError):
            where = "" if roi.id == self._unlisted else f"Region {roi.number}: "
            self.activity.add_error(f"{where}{result}")
            if isinstance(result, TooLargeError):
                self._too_large = roi
                self.scan_offer.show()
            return
        if roi.id == self._unlisted or self._state.review.roi(roi.id):
            self._unlisted = None
            self._session.results.offer(result, maps)
            self._state.update(self._state.review.with_result(roi, result))

    def _ask_scan(self) -> None:
        if roi := self._too_large:
            self.runner.cancel()
            self.activity.show_error("")
            self._state.choose(roi.id)
            self.scan_asked.emit(not roi.strokes)

    def _update_button_text(self) -> None:
        due = self._rois_to_classify()
        if user_shapes_layers(self._session.viewer, self._state.image):
            target = "the drawn outlines"
        elif len(due) > 1:
            target = f"{len(due)} regions"
        else:
            target = f"region {due[0].number}" if due and due[0].strokes else "image"
        self.button.setText(f"Classify {target}")

    def _on_layers(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "moved", "visible", "data"):
            self._text_timer.start()


class AnswerPanel(QWidget):
    """The chosen region's diagnosis, the model's class and how sure it is, and a second opinion."""

    def __init__(self, session: Session, model: ModelChoice) -> None:
        super().__init__()
        self._state, self._model = session.state, model
        self.opinion: Opinion | None = None
        """The opinion that is displayed, which is never a stale one."""
        self.diagnosis, self.verdict = text_label(_HEADLINE), text_label(wraps=False)
        self.headline, self.percent = text_label(_HEADLINE), text_label(_HEADLINE, wraps=False)
        self.message, self.second_opinion = text_label(), text_label()
        self.facts = text_label()
        """Counts and timings, which the dock places among its details."""
        self._bars = _Bars()
        title = row(self.verdict, self.headline, self.percent, stretch=1)
        self.peak, self.offer = PeakButton(session), ModelOffer(session.state, model)
        lower = self._bars, self.second_opinion
        fill(self, self.diagnosis, title, self.offer, self.message, self.peak, *lower, spacing=2)
        self._state.changed.connect(self._show)
        model.described.connect(self._show)
        self._show()

    def _show(self) -> None:
        roi = self._state.current
        result = self._state.review.fresh_result(roi) if roi else None
        opinion = result.opinions[0] if result else None
        if opinion is not self.opinion:
            self._bars.show_opinion(opinion)
        self.opinion = opinion
        reading = self._state.review.reading(roi) if roi and roi.result else Reading()
        self._show_headline(opinion.says if opinion else Headline("Out of date", ""), reading)
        message = f"{not_ruled_out(opinion)} {opinion.message}".strip() if opinion else _STALE
        if opinion and opinion.model.differs_from(self._model.note):
            message = f"From {opinion.model.title}, not the model above. {message}"
        show_text(self.message, message if roi and roi.result else "")
        self._show_second_opinion(result, reading)
        self.facts.setText(_facts(result) if result and opinion and opinion.prediction else "")
        self.setVisible(bool(roi and roi.result))

    def _show_headline(self, headline: Headline, reading: Reading) -> None:
        """Under a diagnosis, the model's answer is small."""
        show_text(self.diagnosis, reading.title)
        show_text(self.verdict, f"{verdict_in_words(reading)}:" if reading.diagnosis else "")
        self.headline.setText(headline.title)
        show_text(self.percent, headline.percent)
        if reading.diagnosis:
            style = _WARNING if reading.verdict == "disagrees" else "font-weight: bold;"
        else:
            style = _HEADLINE if headline.is_firm else _DOUBTFUL_HEADLINE
        for each in (self.verdict, self.headline, self.percent):
            _restyle(each, style)

    def _show_second_opinion(self, result: Result | None, reading: Reading) -> None:
        if result is None or result.second is None:
            show_text(self.second_opinion, "")
            return
        first, other = result.opinions[0], result.second
        _restyle(self.second_opinion, _WARNING if disagree(first, other) else "")
        view = second_opinion_in_words(first, other, reading)
        show_text(self.second_opinion, f"Second opinion ({other.model.network}): {view}")


class _Bars(QWidget):
    """Each class's probability. The rows are kept for the next answer, as making them is slow."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[tuple[QLabel, QProgressBar, QLabel]] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(0)
        self._grid.setHorizontalSpacing(2)

    def show_opinion(self, opinion: Opinion | None) -> None:
        # A long bar would persuade, even where it means nothing.
        self.setVisible(bool(opinion and opinion.is_meaningful))
        if not (opinion and opinion.is_meaningful):
            return
        classes, says = opinion.model.classes, opinion.says
        if list(classes.values()) != [label.text() for label, _, _ in self._rows]:
            self._lay_out(list(classes.values()))
        for name, (_, bar, number) in zip(classes, self._rows, strict=True):
            bar.setValue(round(100 * opinion.probabilities[name]))
            number.setText(percent(opinion.probabilities[name]))
            colour = SKY if says.is_firm and name in says.classes else "#868e93"
            _restyle(bar, f"{_BAR} QProgressBar::chunk {{ background: {colour}; }}")

    def _lay_out(self, titles: list[str]) -> None:
        """In two columns if the titles are short, as a laptop's screen has little height."""
        for widget in chain.from_iterable(self._rows):
            self._grid.removeWidget(widget)
            widget.hide()
            widget.deleteLater()
        self._rows = []
        is_short = max(map(len, titles)) <= _SHORT_TITLE
        lines = ceil(len(titles) / 2) if is_short else len(titles)
        self._grid.setColumnStretch(1, 1)
        self._grid.setColumnStretch(4, int(is_short))
        for index, title in enumerate(titles):
            side, line = divmod(index, lines)
            label = text_label("padding-left: 8px;" * side, text=title, wraps=False)
            bar, number = QProgressBar(), text_label(wraps=False)
            bar.setTextVisible(False)
            bar.setFixedHeight(9)
            bar.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self._grid.addWidget(label, line, 3 * side)
            self._grid.addWidget(bar, line, 3 * side + 1)
            self._grid.addWidget(number, line, 3 * side + 2, Qt.AlignmentFlag.AlignRight)
            self._rows.append((label, bar, number))


def _restyle(widget: QWidget, style: str) -> None:
    """Qt works through napari's whole style sheet even if nothing changes."""
    if widget.styleSheet() != style:
        widget.setStyleSheet(style)


def _facts(result: Result) -> str:
    opinion = result.opinions[0]
    facts = [counted(opinion.n_nuclei or 0, "nucleus", "nuclei")]
    if opinion.n_regions is not None:
        facts.append(counted(opinion.n_regions, "superpixel"))
    facts += [f"{opinion.tissue_mm2:.2g} mm²", f"{result.seconds:.1f} s on {result.device}"]
    facts += [EXPLAINER_NAMES[result.explainer]] * (result.explainer != DEFAULT_EXPLAINER)
    return " · ".join(facts + [_OWN_LABELS[kind] for kind in result.own_labels])
