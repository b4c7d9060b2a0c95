"""The Classify button, and the panel that shows the chosen region's answer."""

from functools import partial
from typing import Any
from uuid import UUID

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QGridLayout, QProgressBar, QWidget

from napari_hact.analysis.opinion import Headline, percent
from napari_hact.analysis.review import Opinion, Result, ReviewedRegion
from napari_hact.analysis.wording import disagree, not_ruled_out, second_opinion_in_words
from napari_hact.models.evidence import DEFAULT_EXPLAINER, EXPLAINER_NAMES
from napari_hact.runtime.errors import InputError, TooLargeError
from napari_hact.viewer.layers.outlines import foreign_layers
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.review import Desk
from napari_hact.viewer.text import AMBER, SKY, counted, say, text_label
from napari_hact.viewer.widgets.activity import Activity
from napari_hact.viewer.widgets.controls import button, choice, main_button, shortcut
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import Runner, soon

_KEY, _KEYPAD_KEY = "Ctrl+Return", "Ctrl+Enter"
_HEADLINE = "font-size: 18px; font-weight: bold;"
_OWN_LABELS = {"nuclei": "your own nuclei", "regions": "your own tissue regions"}
_STALE = "The outline, your corrections or the pixel size changed. Press Classify."


class ClassifyPanel(QWidget):
    scan_asked = Signal(bool)
    """Whether it is for the whole image, or else for the chosen region."""

    def __init__(self, session: Session, picker: ImagePicker, model: ModelChoice) -> None:
        super().__init__()
        self._session, self._desk, self._picker, self._model = session, session.desk, picker, model
        self._unlisted: UUID | None = None
        self._too_large: ReviewedRegion | None = None
        self.runner = Runner(self)
        self.activity = Activity(self.runner)
        tip = f"Classify each region that has no current result, or else the image. ({_KEY})"
        self.button = main_button("", tip, self.classify)
        self.offer = button("Scan it instead", "Classify it window by window.", self._accept_offer)
        self.explainer = choice("How the evidence is worked out. Classify again to apply it.")
        for name, title in EXPLAINER_NAMES.items():
            self.explainer.addItem(title, name)
        self.offer.hide()
        fill(self, self.button, self.activity, self.offer)
        for key in (_KEY, _KEYPAD_KEY):
            shortcut(self, key, self.classify)

        self._namer = soon(self, self._name_the_target)
        self.runner.busy_changed.connect(self.button.setHidden)
        self.activity.cleared.connect(self.offer.hide)
        self._desk.changed.connect(self._name_the_target)
        model.described.connect(self._name_the_target)
        for source in (picker.changed, model.changed, self._desk.opened):
            source.connect(self.runner.cancel)
        session.viewer.layers.events.connect(self._on_layers)
        self._name_the_target()

    def classify(self) -> None:
        with self.activity.reporting():
            whole = self._picker.whole_extent()
            self._session.outlines.finish()
            self._session.results.keep_paint()
            self._session.overlays.put_tools_down()
            # The whole image is listed only once it has a result.
            regions = self._due() or [ReviewedRegion(number=1)]
            self._unlisted = None if self._desk.regions else regions[0].id
            maker = self._session.stages_maker(self._desk.image)
            model = self._model.chosen, self.explainer.currentData()
            self.runner.start(partial(jobs.classify, *model, regions, whole, maker), self._take)

    def _due(self) -> list[ReviewedRegion]:
        """Those without this model's current result, the chosen one first; or else just that."""
        current, note = self._desk.current, self._model.note
        due = [
            region
            for region in self._desk.regions
            if (result := self._desk.review.fresh_result(region)) is None
            or result.opinions[0].model.differs_from(note)
        ]
        return sorted(due, key=lambda each: each is not current) or ([current] if current else [])

    def _take(self, outcome: tuple[ReviewedRegion, Result | InputError]) -> None:
        region, result = outcome
        if isinstance(result, InputError):
            where = "" if region.id == self._unlisted else f"Region {region.number}: "
            self.activity.complain_also(f"{where}{result}")
            if isinstance(result, TooLargeError):
                self._too_large = region
                self.offer.show()
            return
        if region.id == self._unlisted:
            self._unlisted = None
            self._desk.update(self._desk.review.with_restored([region]))
        self._desk.edit_region(region.id, result=result)

    def _accept_offer(self) -> None:
        if region := self._too_large:
            self.runner.cancel()
            self.activity.complain("")
            self._desk.choose(region.id)
            self.scan_asked.emit(not region.strokes)

    def _name_the_target(self) -> None:
        due = self._due()
        if foreign_layers(self._session.viewer, self._desk.image):
            target = "the drawn regions"
        elif len(due) > 1:
            target = f"{len(due)} regions"
        else:
            target = f"region {due[0].number}" if due and due[0].strokes else "image"
        self.button.setText(f"Classify {target}")

    def _on_layers(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "moved", "visible", "data"):
            self._namer.start()


class Verdict(QWidget):
    def __init__(self, desk: Desk, model: ModelChoice) -> None:
        super().__init__()
        self._desk, self._model = desk, model
        self.opinion: Opinion | None = None
        """The one on show, which is never a stale one."""
        self.headline, self.percent = text_label(_HEADLINE), text_label(_HEADLINE)
        self.percent.setWordWrap(False)
        self.message, self.second_opinion, self.facts = text_label(), text_label(), text_label()
        self._bars = QWidget()
        title = row(self.headline, self.percent)
        fill(self, title, self.message, self._bars, self.second_opinion, self.facts, spacing=2)
        desk.changed.connect(self._show)
        model.described.connect(self._show)
        self._show()

    def _show(self) -> None:
        region = self._desk.current
        result = self._desk.review.fresh_result(region) if region else None
        opinion = result.opinions[0] if result else None
        if opinion is not self.opinion:
            self._show_bars(opinion)
        self.opinion = opinion
        headline = opinion.says if opinion else Headline("Out of date", "")
        self.headline.setText(headline.title)
        self.headline.setStyleSheet(
            _HEADLINE if headline.is_firm else f"{_HEADLINE} color: {AMBER};"
        )
        say(self.percent, headline.percent)
        message = f"{not_ruled_out(opinion)} {opinion.message}".strip() if opinion else _STALE
        if opinion and opinion.model.differs_from(self._model.note):
            message = f"From {opinion.model.title}, not the model above. {message}"
        say(self.message, message)
        self._show_second_opinion(result)
        say(self.facts, _facts(result) if result and opinion and opinion.prediction else "")
        self.setVisible(bool(region and region.result))

    def _show_second_opinion(self, result: Result | None) -> None:
        if result is None or result.second is None:
            say(self.second_opinion, "")
            return
        first, other = result.opinions[0], result.second
        style = f"color: {AMBER}; font-weight: bold;" if disagree(first, other) else ""
        self.second_opinion.setStyleSheet(style)
        view = second_opinion_in_words(first, other)
        say(self.second_opinion, f"Second opinion ({other.model.network}): {view}")

    def _show_bars(self, opinion: Opinion | None) -> None:
        old, self._bars = self._bars, QWidget()
        self.layout().replaceWidget(old, self._bars)
        old.hide()
        old.deleteLater()
        grid = QGridLayout(self._bars)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        # A long bar would persuade, even where it means nothing.
        if opinion is None or not opinion.is_meaningful:
            return
        for line, (name, title) in enumerate(opinion.model.classes.items()):
            chosen = opinion.says.is_firm and name in opinion.says.classes
            bar = QProgressBar()
            bar.setValue(round(100 * opinion.probabilities[name]))
            bar.setTextVisible(False)
            bar.setFixedHeight(9)
            bar.setStyleSheet(
                "QProgressBar { border: none; background: #30808080; }"
                f"QProgressBar::chunk {{ background: {SKY if chosen else '#868e93'}; }}"
            )
            caption, number = text_label(), text_label()
            for label, text in ((caption, title), (number, percent(opinion.probabilities[name]))):
                label.setText(text)
                label.setWordWrap(False)
            grid.addWidget(caption, line, 0)
            grid.addWidget(bar, line, 1)
            grid.addWidget(number, line, 2, Qt.AlignmentFlag.AlignRight)


def _facts(result: Result) -> str:
    opinion = result.opinions[0]
    facts = [counted(opinion.n_nuclei or 0, "nucleus", "nuclei")]
    if opinion.n_regions is not None:
        facts.append(counted(opinion.n_regions, "region"))
    facts += [f"{opinion.tissue_mm2:.2g} mm²", f"{result.seconds:.1f} s on {result.device}"]
    facts += [EXPLAINER_NAMES[result.explainer]] * (result.explainer != DEFAULT_EXPLAINER)
    return " · ".join(facts + [_OWN_LABELS[kind] for kind in result.own_labels])
