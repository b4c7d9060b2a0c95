"""Blinded reading: its switch, and what stands in place of the model's answer until a commit."""

from collections.abc import Callable

from qtpy.QtWidgets import QCheckBox, QWidget

from napari_hact.review.wording import blinding_in_words
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import counted, text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import button, confirmed
from napari_hact.viewer.widgets.layouts import fill

_SEEN = " Its answers for this case were shown before, so that will not count as blinded."


class BlindingSwitch(QCheckBox):
    def __init__(self, state: ReviewState, withheld_elsewhere: Callable[[], set[str]]) -> None:
        """`withheld_elsewhere` gives the fingerprints of other cases that unticking would show."""
        super().__init__("Blinded")
        self._state, self._withheld_elsewhere = state, withheld_elsewhere
        self.setToolTip("Hide all that the model says of a case until you commit your diagnosis.")
        self.clicked.connect(self._switch)
        state.blinding_changed.connect(self._show)
        self._show()

    def _switch(self, is_wanted: bool) -> None:
        state, withheld = self._state, self._withheld_elsewhere()
        if state.is_open and state.whole_review.is_withheld and state.whole_review.has_answers:
            withheld |= {state.fingerprint}
        question = (
            f"This shows the model's answers for {counted(len(withheld), 'case')} that you have "
            "not committed, which can then never count as read blinded. Show them?"
        )
        if is_wanted or not withheld or confirmed(self, question):
            state.set_blinded(is_wanted)
        self._show()

    def _show(self) -> None:
        self.setChecked(self._state.is_blinded)


class CommitPanel(QWidget):
    def __init__(self, session: Session, show_error: Callable[[str], None]) -> None:
        super().__init__()
        self._session, self._state, self._show_error = session, session.state, show_error
        self.words = text_label()
        tip = "Record your diagnoses as they are now. The record cannot be changed."
        self.button = button("Commit my diagnosis and show the model", tip, self._commit)
        fill(self, self.words, self.button)
        self._state.changed.connect(self._show)
        self._show()

    def _commit(self) -> None:
        with showing_errors(self._show_error):
            self._session.finish_edits()
            self._state.commit()

    def _show(self) -> None:
        state = self._state
        if state.is_model_hidden:
            is_spoilt = state.whole_review.is_model_seen
            self.words.setText(blinding_in_words(state.review) + _SEEN * is_spoilt)
        self.setVisible(state.is_model_hidden)
