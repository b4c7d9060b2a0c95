"""The fields that take a diagnosis, of the chosen region and of the whole case."""

from collections.abc import Iterable
from typing import Any

from qtpy.QtWidgets import QSizePolicy, QTextEdit, QWidget

from napari_hact.review.diagnoses import label_of
from napari_hact.review.review import Review
from napari_hact.review.wording import blinding_in_words
from napari_hact.spec.answer import ModelNote
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import plain_tip, text_label
from napari_hact.viewer.widgets.controls import choice, typed_choice
from napari_hact.viewer.widgets.layouts import fill, row

_COUNTS_AS_TIP = (
    "The class that your words count as, for comparing with the model and for training."
)


class _DiagnosisField(QWidget):
    """A class of the model, or any words together with the class that they count as."""

    def __init__(self, state: ReviewState, tip: str) -> None:
        super().__init__()
        self._state = state
        self._model: ModelNote | None = None
        self._own_labels: list[str] = []
        self._is_showing = False
        self.caption = text_label(wraps=False)
        self.label = typed_choice(tip, "Your diagnosis")
        self.counts_as = choice(_COUNTS_AS_TIP)
        self._row = row(self.caption, self.label, self.counts_as, stretch=1)
        self._row.layout().setStretch(2, 1)
        self.label.currentTextChanged.connect(self._store_typed)
        self.counts_as.activated.connect(self._store_term)
        state.changed.connect(self._show)

    @property
    def typed(self) -> str:
        """The diagnosis. A class gets its own name however it was typed, so it counts once."""
        text = self.label.currentText().strip()
        return (self._model and self._model.label_for(text)) or text

    def offer(self, model: ModelNote | None = None, own: Iterable[str] | None = None) -> None:
        """List the model's classes and the training set's labels as choices."""
        self._model = model or self._model
        titles = self._model.titles if self._model else {}
        classes = self._model.classes if self._model else {}
        self._own_labels = list(self._own_labels if own is None else own)
        self._is_showing = True
        self.label.clear()
        names = dict.fromkeys([*classes, *self._own_labels])
        self.label.addItems([titles.get(name, name) for name in names])
        self.label.setCurrentIndex(-1)
        self.counts_as.clear()
        self.counts_as.addItem("Counts as no class", "")
        for name in dict.fromkeys([*classes, *titles]):
            self.counts_as.addItem(f"= {titles[name]}", name)
        self._show()

    def _stored(self) -> str:
        raise NotImplementedError

    def _with_typed(self, review: Review) -> Review:
        raise NotImplementedError

    def _show_more(self) -> None:
        raise NotImplementedError

    def _show(self) -> None:
        state, model, self._is_showing = self._state, self._model, True
        diagnosis = self._stored() if state.is_open else ""
        if diagnosis not in (self.typed, self.label.currentText().strip()):
            self.label.setCurrentIndex(-1)
            self.label.setEditText(model.titles.get(diagnosis, diagnosis) if model else diagnosis)
        is_own_words = bool(model and diagnosis and not model.label_for(diagnosis))
        if model and is_own_words:
            label = label_of(diagnosis, model, state.review.terms)
            self.counts_as.setCurrentIndex(self.counts_as.findData(label or ""))
        self.counts_as.setVisible(is_own_words)
        self._show_more()
        self.setEnabled(state.is_open)
        self._is_showing = False

    def _store_typed(self) -> None:
        state = self._state
        if self._is_showing or not state.is_open:
            return
        changes: dict[str, Any] = {"scheme": self._model or state.review.scheme}
        if self.typed in state.known_terms:
            changes["terms"] = {self.typed: state.known_terms[self.typed]} | state.review.terms
        state.update(self._with_typed(state.review).model_copy(update=changes))

    def _store_term(self) -> None:
        term = {self._stored(): self.counts_as.currentData()}
        self._state.known_terms |= term
        self._state.edit(terms=self._state.review.terms | term, scheme=self._model)


class CaseDiagnosis(_DiagnosisField):
    def __init__(self, state: ReviewState) -> None:
        super().__init__(state, "Your diagnosis of the whole case: a class, or any words.")
        fill(self, self._row)
        self._show()

    def _stored(self) -> str:
        return self._state.review.diagnosis

    def _with_typed(self, review: Review) -> Review:
        return review.model_copy(update={"diagnosis": self.typed})

    def _show_more(self) -> None:
        caption, tip, hint = "Case", "", "Your diagnosis of the case"
        if self._state.is_open:
            review = self._state.review
            if any(roi.diagnosis for roi in review.regions):
                hint = f"{review.case_reading.title}, from its regions"
            if review.commitment:
                tip = plain_tip(blinding_in_words(review))
                if then := review.as_blinded().case_reading.name:
                    caption += " (blinded)" if then == review.case_reading.name else " (revised)"
        self.caption.setText(caption)
        self.caption.setToolTip(tip)
        self.label.lineEdit().setPlaceholderText(hint)


class DiagnosisPanel(_DiagnosisField):
    """Of the chosen region, with a comment."""

    def __init__(self, state: ReviewState) -> None:
        super().__init__(state, "Your diagnosis of the chosen region: a class, or any words.")
        self.comment = QTextEdit()
        self.comment.setAcceptRichText(False)
        self.comment.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.comment.setPlaceholderText("Comment")
        self.comment.setToolTip("It goes into the report and the exports.")
        self.comment.setTabChangesFocus(True)
        self.comment.setFixedHeight(50)
        fill(self, self._row, self.comment)
        self.comment.textChanged.connect(self._store_typed)
        self._show()

    def _stored(self) -> str:
        return roi.diagnosis if (roi := self._state.current) else ""

    def _with_typed(self, review: Review) -> Review:
        roi = self._state.current
        if roi is None:  # The diagnosis is then about the whole image.
            review = review.with_outlines([("", ())])
            roi = review.regions[0]
        typed = {"diagnosis": self.typed, "comment": self.comment.toPlainText()}
        return review.with_roi(roi.model_copy(update=typed))

    def _show_more(self) -> None:
        roi = self._state.current
        self.caption.setText(f"Region {roi.number}" if roi else "Whole image")
        is_case = self._state.is_open and self._state.review.diagnosis and not (roi and roi.strokes)
        self.label.lineEdit().setPlaceholderText("As the case" if is_case else "Your diagnosis")
        if self.comment.toPlainText() != (comment := roi.comment if roi else ""):
            self.comment.setPlainText(comment)
