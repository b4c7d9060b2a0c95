"""The offer of another organ's model. The model is never switched without a click."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_hact.runtime.bundled import MODEL_FOR_ORGAN
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.controls import button
from napari_hact.viewer.widgets.layouts import fill, row


class ModelOffer(QWidget):
    accepted = Signal()

    def __init__(self, state: ReviewState, model: ModelChoice) -> None:
        super().__init__()
        self._state, self._model, self._offered = state, model, ""
        self.label = text_label("font-weight: bold;", wraps=False)
        self.button = button("", "Switch to that model, and classify again.", self._accept)
        fill(self, row(self.label, self.button, stretch=1))
        state.changed.connect(self._show)
        model.changed.connect(self._show)
        self.hide()

    def _show(self) -> None:
        roi = self._state.current
        organ = roi.result.opinions[0].looks_like if roi and roi.result else ""
        self._offered = MODEL_FOR_ORGAN.get(organ, "")
        show_text(self.label, f"This looks like {organ}.")
        self.button.setText(f"Use the {organ} model?")
        self.setVisible(self._offered not in ("", self._model.name))

    def _accept(self) -> None:
        self._model.choose(self._offered)
        self.accepted.emit()
