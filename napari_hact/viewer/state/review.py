"""The review of the chosen image. It is written to disk after every change."""

from collections.abc import Sequence
from contextlib import suppress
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
    """Holds the open review and the chosen region. Docks and layers change them only here."""

    opened = Signal()
    """Another review, or none, is now open. `changed` follows."""
    changed = Signal()
    failed = Signal(str)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self.working_copies = WorkingCopies()
        self.image: Image | None = None
        self.working_copy: WorkingCopy | None = None
        self.fingerprint = ""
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
        return self.require_review().review

    @property
    def rois(self) -> tuple[Roi, ...]:
        return self.review.regions if self.is_open else ()

    @property
    def current(self) -> Roi | None:
        """The region that the user chose, or else the last one."""
        return (self.review.roi(self._current) or self.rois[-1]) if self.rois else None

    @property
    def has_unsaved_work(self) -> bool:
        return bool(
            self.working_copy and not self.working_copy.is_saved and not self.review.is_empty
        )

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
        self._store(review=review, saved_as=str(saved_as.resolve()), is_saved=True)
        self.write_soon()
        self._show(self.working_copy)

    def save(self, path: Path) -> None:
        write_review(self.review, path)
        self._store(saved_as=str(path.resolve()), is_saved=True)
        self.write_soon()
        self.changed.emit()

    def update(self, review: Review, *, choose: UUID | None = None, write: bool = True) -> None:
        left = {roi.id for roi in review.regions}
        if gone := [each for each in self.rois if each.id not in left]:
            self.removed.append(gone)
        self._current = choose or self._current
        self._store(review=review, is_saved=False)
        self.changed.emit()
        if write:  # After the signal, so that drawing a result does not wait for the disk.
            self.write_soon()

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
        self.working_copy, self.removed = None, []
        if copy and self.image is not None:
            review, (size, _) = copy.review, pixel_size_of(self.image)
            if review.pixel_size and (review.is_pixel_size_typed or size is None):
                set_typed_mpp(self.image, max(review.pixel_size))
            self.working_copy = copy._replace(review=review.model_copy(update=self._pixel_size()))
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

    def _write(self) -> None:
        try:
            self.working_copies.write()
        except OSError as error:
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
