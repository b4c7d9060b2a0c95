"""The review of the chosen image. It is written to disk after every change."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from napari.layers import Image
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject, Signal

from napari_hact.exchange.saved_review import WorkingCopies, WorkingCopy, write_review
from napari_hact.review.marks import Stroke, strokes_of
from napari_hact.review.review import Review, Roi, Slide
from napari_hact.runtime.errors import HactError, InputError, describe
from napari_hact.viewer.state.images import (
    NO_IMAGE,
    TYPED_MPP,
    path_of,
    picture_of,
    pixel_size_of,
    set_typed_mpp,
)
from napari_hact.viewer.state.reader import OUTLINE, PATIENT
from napari_hact.viewer.worker import FILES


class ReviewState(QObject):
    """Holds the open review and the chosen region. Docks and layers change them only here.

    While the reading is blinded, `review` has no result and no scan, so nothing can show them.
    They are put back into whatever `update` is given.
    """

    opened = Signal()
    """Another review, or none, is now open. `changed` follows."""
    changed = Signal()
    blinding_changed = Signal()
    failed = Signal(str)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self.working_copies = WorkingCopies()
        self.image: Image | None = None
        self.working_copy: WorkingCopy | None = None
        self.fingerprint = ""
        self.is_blinded = False
        self.known_terms: dict[str, str] = {}
        """The `terms` of the reviews that have been open, so that each is asked for once."""
        self._on_show: tuple[Review, bool, Review] | None = None
        self.removed: list[list[Roi]] = []
        self._current: UUID | None = None
        self._why_closed = NO_IMAGE
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.dims.events.current_step.connect(self._on_step)

    @property
    def is_open(self) -> bool:
        return self.working_copy is not None

    @property
    def review(self) -> Review:
        """The open review, as far as the user may see it."""
        whole, known = self.whole_review, self._on_show
        if not (known and known[0] is whole and known[1] == self.is_blinded):
            known = whole, self.is_blinded, whole.on_show(is_blinded=self.is_blinded)
            self._on_show = known
        return known[2]

    @property
    def whole_review(self) -> Review:
        """With the answers that blinding hides. Nothing on screen may come from it."""
        return self.require_review().review

    @property
    def is_model_hidden(self) -> bool:
        return self.is_open and self.review.is_withheld

    @property
    def rois(self) -> tuple[Roi, ...]:
        return self.review.regions if self.is_open else ()

    @property
    def current(self) -> Roi | None:
        """The region that the user chose, or else the last one."""
        return (self.review.roi(self._current) or self.rois[-1]) if self.rois else None

    @property
    def has_unsaved_work(self) -> bool:
        copy = self.working_copy
        return bool(copy and not copy.is_saved and not copy.review.is_empty)

    def require_review(self) -> WorkingCopy:
        if self.working_copy is None:
            raise InputError(self._why_closed)
        return self.working_copy

    def open(self, image: Image | None) -> None:
        """Open an image's review as it was left. For the same image, update the pixel size."""
        if image is not self.image:
            self._load(image)
        elif (
            self.working_copy
            and self.review.pixel_size != (size := self._pixel_size())["pixel_size"]
        ):
            self.edit(**size)

    def restore(self, review: Review, saved_as: Path) -> None:
        """Replace the open review with one that was read from a file."""
        review = review.model_copy(update={"slide": self.review.slide})  # It may have a new name.
        if self.whole_review.is_model_seen:
            review = review.model_copy(update={"exposure": "shown"})
        self._store(review=review, saved_as=str(saved_as.resolve()), is_saved=True)
        self.write_soon()
        self._show(self.working_copy)

    def save(self, path: Path) -> None:
        write_review(self.whole_review, path)
        self._store(saved_as=str(path.resolve()), is_saved=True)
        self.write_soon()
        self.changed.emit()

    def update(self, review: Review, *, choose: UUID | None = None, write: bool = True) -> None:
        whole, left = self.whole_review, {roi.id for roi in review.regions}
        if gone := [each for each in whole.regions if each.id not in left]:
            self.removed.append(gone)
        self._current = choose or self._current
        self._replace(review.with_answers_of(whole) if self.is_model_hidden else review, write)

    def set_blinded(self, is_blinded: bool) -> None:
        if is_blinded != self.is_blinded:
            self.is_blinded = is_blinded
            if self.is_open:
                whole = self.whole_review
                if whole.as_read(is_blinded=is_blinded) is whole:
                    self.changed.emit()
                else:
                    self._replace(whole)
            self.blinding_changed.emit()

    def commit(self) -> None:
        """Record the diagnoses as they now are, and show the model."""
        if self.is_model_hidden:
            self._replace(self.whole_review.committed(datetime.now().astimezone()))

    def amend(
        self, fingerprint: str, change: Callable[[Review], Review], blank: WorkingCopy
    ) -> Review:
        """Change any slide's whole review, open or not, or else `blank`, and return it."""
        if self.is_open and fingerprint == self.fingerprint:
            self._replace(change(self.whole_review))
            return self.whole_review
        copy = self.working_copies.find(fingerprint) or blank
        review = change(copy.review.as_read(is_blinded=self.is_blinded))
        review = review.as_read(is_blinded=self.is_blinded)
        self.working_copies.keep(fingerprint, copy._replace(review=review, is_saved=False))
        self.write_soon()
        return review

    def amend_soon(self, fingerprint: str, change: Callable[[Review], Review]) -> None:
        """Change a slide's review, if it has one that is not open, without making the user wait."""
        if not (self.is_open and fingerprint == self.fingerprint):
            FILES.submit(self._write, partial(self.working_copies.amend, fingerprint, change))

    def edit(self, **changes: Any) -> None:
        self.update(self.review.model_copy(update=changes))

    def edit_roi(self, roi_id: UUID, **changes: Any) -> None:
        if roi := self.review.roi(roi_id):
            self.update(self.review.with_roi(roi.model_copy(update=changes)))

    def add(self, outlines: Sequence[tuple[str, tuple[Stroke, ...]]]) -> Roi:
        """Add a region for each named outline, and choose the first."""
        review = self.review.with_outlines(outlines)
        self.update(review, choose=(first := review.regions[-len(outlines)]).id)
        return first

    def choose(self, roi_id: UUID) -> None:
        self._current = roi_id
        self.changed.emit()

    def restore_removed(self) -> None:
        if self.removed:
            restored = self.removed.pop()
            self.update(self.review.with_restored(restored), choose=restored[0].id)

    def write_soon(self) -> None:
        # Not through a Runner: this must finish even if the window closes.
        FILES.submit(self._write)

    def _replace(self, whole: Review, write: bool = True) -> None:
        self._store(review=whole.as_read(is_blinded=self.is_blinded), is_saved=False)
        self.changed.emit()
        if write:  # After the signal, so that drawing a result does not wait for the disk.
            self.write_soon()

    def _load(self, image: Image | None) -> None:
        self.image, self.working_copy, self._why_closed = image, None, NO_IMAGE
        copy = None
        if image is not None:
            image.events.data.connect(self._on_data)
            try:
                copy = self._copy_for(image)
            except HactError as error:
                self._why_closed = str(error)
        self._show(copy)

    def _copy_for(self, image: Image) -> WorkingCopy:
        picture, path = picture_of(self._viewer, image), path_of(image)
        self.fingerprint, copy = picture.fingerprint, None
        slide = Slide.of(picture, Path(path).name if path else image.name)
        try:
            copy = self.working_copies.find(self.fingerprint)
        except (HactError, OSError) as error:
            self.failed.emit(describe(error))
        if copy:
            return copy._replace(
                review=copy.review.model_copy(update={"slide": slide}), slide_path=path
            )
        review = Review(slide=slide, patient=image.metadata.get(PATIENT, ""))
        if outline := image.metadata.get(OUTLINE):
            review = review.with_outlines([("", strokes_of(outline))])
        return WorkingCopy(review, path, is_saved=True)

    def _show(self, copy: WorkingCopy | None) -> None:
        # While no review is open, the change of scale below is not taken for an edit.
        self.working_copy, self._on_show, self.removed = None, None, []
        if copy and self.image is not None:
            review, (size, _) = copy.review, pixel_size_of(self.image)
            # A blinded reading goes on where it stopped, in any window and on any day.
            self.set_blinded(self.is_blinded or review.is_withheld)
            review = review.as_read(is_blinded=self.is_blinded)
            if review.pixel_size and (review.is_pixel_size_typed or size is None):
                set_typed_mpp(self.image, max(review.pixel_size))
            self.working_copy = copy._replace(review=review.model_copy(update=self._pixel_size()))
            self.known_terms = review.terms | self.known_terms
            self._current = review.regions[0].id if review.regions else None
        self.opened.emit()
        self.changed.emit()

    def _pixel_size(self) -> dict[str, Any]:
        assert self.image is not None
        is_typed = bool(self.image.metadata.get(TYPED_MPP))
        return {"pixel_size": pixel_size_of(self.image)[0], "is_pixel_size_typed": is_typed}

    def _store(self, **changes: Any) -> None:
        self.working_copy = self.require_review()._replace(**changes)
        self.working_copies.keep(self.fingerprint, self.working_copy)

    def _write(self, first: Callable[[], None] = lambda: None) -> None:
        try:
            first()
            self.working_copies.write()
        except (HactError, OSError) as error:
            with suppress(RuntimeError):  # The window has gone.
                self.failed.emit(
                    f"Your work could not be kept on disk. Save it elsewhere. {describe(error)}"
                )

    def _on_removed(self, event: Any) -> None:
        if event.value is self.image:
            self._load(None)

    def _on_data(self, event: Any) -> None:
        if event.source is self.image:
            self._load(self.image)

    def _on_step(self, _: Any) -> None:
        """Each plane of a stack has a review of its own."""
        if self.image is not None and self.image.ndim > 2:
            self._load(self.image)
