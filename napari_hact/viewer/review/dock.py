"""One click from an image to a class."""

from functools import partial

import napari
from napari.layers import Image
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut, QWidget

from napari_hact.runtime.errors import HactError
from napari_hact.viewer.picker import ImagePicker
from napari_hact.viewer.review import jobs
from napari_hact.viewer.review.evidence import EvidencePanel
from napari_hact.viewer.review.labelling import Labelling
from napari_hact.viewer.review.model_choice import ModelChoice
from napari_hact.viewer.review.outline import OutlineTools
from napari_hact.viewer.review.toggles import Toggles
from napari_hact.viewer.review.verdict import Verdict
from napari_hact.viewer.session import Clickable, session_of
from napari_hact.viewer.widgets import (
    Activity,
    fill_with_column,
    main_button,
    share_a_tab,
    text_label,
)
from napari_hact.viewer.worker import Runner

_CLASSIFY_KEY = "Ctrl+Return"


class ReviewDock(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.session = session_of(viewer)
        self.runner = Runner(self)
        self.picker = ImagePicker(self.session, self.runner)
        self.model = ModelChoice()
        self.outline = OutlineTools(self.session.viewer, self.picker)
        self.classify_button = main_button(
            "", f"Classify the outlined region, or else the image. ({_CLASSIFY_KEY})", self.classify
        )
        self.activity = Activity(self.runner)
        self.verdict = Verdict()
        self.toggles = Toggles(self.session.overlays)
        self.evidence = EvidencePanel(self.session)
        self.labelling = Labelling(self.session, self.picker, self.outline)
        notice = text_label("color: gray;")
        notice.setText("For research use only. Not a medical device.")

        self.picker.form.insertRow(2, "Model", self.model)
        self.picker.form.insertRow(3, "Outline", self.outline)
        parts = self.picker, self.classify_button, self.activity, self.verdict, self.toggles
        fill_with_column(self, *parts, self.evidence, self.labelling, notice)
        share_a_tab(self)

        QShortcut(QKeySequence(_CLASSIFY_KEY), self).activated.connect(self.classify)
        self.model.loader.failed.connect(self.activity.complain)
        self.model.described.connect(lambda card: self.labelling.offer(card.classes))
        self.session.model_trained.connect(self.model.choose_folder)
        self.model.lister.failed.connect(self.activity.complain)
        self.outline.changed.connect(self._name_the_target)
        self.session.superseded.connect(self._forget)
        self.picker.changed.connect(self._withdraw)
        self.model.changed.connect(self._withdraw)
        self._name_the_target()

    def classify(self) -> None:
        image = self.picker.image
        self.outline.finish()
        try:
            if not self.picker.take_typed_mpp():
                return
            prepare = self.session.begin(image)
        except HactError as error:
            self.activity.complain(str(error))
            return
        work = partial(jobs.classify, self.model.name, self.model.question, prepare)
        self.runner.start(work, partial(self._show, image))

    def _show(self, image: Image, answer: jobs.Answer) -> None:
        analysis = answer.analysis
        if answer.is_second_opinion:
            self.verdict.show_second_opinion(analysis)
        else:
            self.verdict.show_answer(answer)
        if analysis.nuclei is not None and analysis.regions is not None and analysis.hierarchy:
            self.evidence.show_answer(image, answer)
            self.session.clickable = Clickable(
                image, answer.region, analysis.nuclei, analysis.regions, analysis.hierarchy
            )
        self.session.overlays.draw(image, answer.drawings)

    def _name_the_target(self) -> None:
        self.classify_button.setText(f"Classify {'region' if self.outline.drawn else 'image'}")

    def _withdraw(self) -> None:
        """An answer must not stand beside an image, pixel size or model that did not give it."""
        self.activity.complain("")
        self.session.reset()

    def _forget(self) -> None:
        self.runner.cancel()
        self.verdict.clear()
        self.evidence.clear()
