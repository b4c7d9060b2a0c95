"""The worklist's cases, kept in step with the open review, the blinding and the model's work."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_hact.batch.cases import ListedCase, read_case
from napari_hact.batch.inputs import Input, each_scene, find_inputs
from napari_hact.exchange.saved_review import WorkingCopies, WorkingCopy
from napari_hact.images.picture import PixelSize
from napari_hact.review.review import Review
from napari_hact.runtime.errors import InputError, describe
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.review.jobs import Answered
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.worker import FILES, Runner

type _Listed = list[Input] | str | tuple[int, ListedCase]


def _list_cases(folder: Path, copies: WorkingCopies, _: Progress) -> Iterator[_Listed]:
    """Yield the list of cases, then notes on skipped files, then each case with its review."""
    notes: list[str] = []
    yield (items := each_scene(find_inputs([folder], note=notes.append)))
    yield from notes
    for index, item in enumerate(items):
        yield index, read_case(item, copies)


class Cases(QObject):
    listed = Signal()
    """There is another list, whose cases have yet to be read."""
    noted = Signal(str)
    read = Signal(object)
    """It carries a case whose file has just been read."""
    changed = Signal(object)
    """It carries a list of cases."""

    def __init__(self, owner: QObject, state: ReviewState) -> None:
        super().__init__(owner)
        self._state = state
        self.all: list[ListedCase] = []
        self.folder = Path()
        self.lister = Runner(self, FILES)
        self._mpp: dict[PixelSize | None, float] = {}
        """The folder's pixel size for the files that state no size, or the same wrong one."""
        state.changed.connect(self._follow_review)
        state.blinding_changed.connect(self._follow_blinding)

    @property
    def open(self) -> list[ListedCase]:
        """Those of the open review. Copies of one slide share it."""
        fingerprint = self._state.fingerprint if self._state.is_open else None
        return [each for each in self.all if each.fingerprint == fingerprint]

    @property
    def distinct(self) -> list[ListedCase]:
        """The readable ones, with a slide that is there twice counted once."""
        return list({each.fingerprint: each for each in self.all if each.review}.values())

    def on_show(self, case: ListedCase) -> Review | None:
        return case.review and case.review.on_show(is_blinded=self._state.is_blinded)

    def withheld(self) -> set[str]:
        reviews = {each.fingerprint: each.review for each in self.all if each.review}
        return {key for key, each in reviews.items() if each.is_withheld and each.has_answers}

    def open_folder(self, folder: Path) -> None:
        work = partial(_list_cases, folder, self._state.working_copies)
        self.lister.start(work, partial(self._on_listed, folder))

    def opened(self, case: ListedCase) -> None:
        """The open review is this case's, even if its file has changed since it was listed."""
        case.fingerprint = self._state.fingerprint
        self._follow_review()

    def sized(self, case: ListedCase, review: Review) -> Review:
        mpp = self._mpp.get(case.file_pixel_size)
        return review.with_folder_mpp(mpp) if mpp else review

    def would_take(self, like: ListedCase, mpp: float) -> list[ListedCase]:
        """The other cases whose pixel size `share_mpp` would change."""
        return [
            case
            for case in self._alike(like.file_pixel_size)
            if case.review and case.fingerprint != like.fingerprint
            if case.review.with_folder_mpp(mpp).pixel_size != case.review.pixel_size
        ]

    def share_mpp(self, like: ListedCase, mpp: float) -> None:
        """Give it to every case whose file says the same of its pixel size as this one's."""
        self._mpp[like.file_pixel_size] = mpp
        alike = self._alike(like.file_pixel_size)
        self._amend(alike, partial(Review.with_folder_mpp, mpp=mpp))

    def keep(self, answered: Answered) -> str:
        """Put what the model found into the case's review, or else return why there is nothing."""
        case, slide, outcome = answered
        try:
            if isinstance(outcome, InputError):
                raise outcome
            assert case.review is not None
            blank = WorkingCopy(case.review.model_copy(update={"slide": slide}), str(case.path))
            change = outcome if case in self.open else lambda old: outcome(self.sized(case, old))
            review = self._state.amend(case.fingerprint, change, blank)
        except (InputError, OSError) as error:
            case.problem = describe(error)
            self.changed.emit([case])
            return case.problem
        self._follow([each for each in self.all if each.fingerprint == case.fingerprint], review)
        return ""

    def _alike(self, file_pixel_size: PixelSize | None) -> list[ListedCase]:
        return [each for each in self.all if each.file_pixel_size == file_pixel_size]

    def _amend(self, cases: Iterable[ListedCase], change: Callable[[Review], Review]) -> None:
        changed = []
        for case in cases:
            if case.review and (review := change(case.review)) != case.review:
                if not case.review.is_empty:
                    self._state.amend_soon(case.fingerprint, change)
                case.review = review
                changed.append(case)
        self.changed.emit(changed)

    def _on_listed(self, folder: Path, listed: _Listed) -> None:
        if isinstance(listed, str):
            self.noted.emit(listed)
        elif isinstance(listed, list):
            self.folder, self._mpp, self.all = folder, {}, [ListedCase(item) for item in listed]
            self.listed.emit()
        else:
            case = self.all[listed[0]]
            vars(case).update(vars(listed[1]))
            if review := case.review:
                self._state.set_blinded(self._state.is_blinded or review.is_withheld)
                if review.folder_mpp and case.file_pixel_size not in self._mpp:
                    self.share_mpp(case, review.folder_mpp)
                self._amend([case], partial(self.sized, case))
            if case in self.open:
                case.follow(self._state.whole_review)
            self.changed.emit([case])
            self.read.emit(case)

    def _follow(self, cases: list[ListedCase], review: Review) -> None:
        for case in cases:
            case.follow(review)
        self.changed.emit(cases)

    def _follow_review(self) -> None:
        if self.all and self._state.is_open:
            self._follow(self.open, self._state.whole_review)

    def _follow_blinding(self) -> None:
        """The list shows every answer that is not hidden, so those have then been seen."""
        if not self._state.is_blinded:
            self._amend(self.all, partial(Review.as_read, is_blinded=False))
        self.changed.emit(self.all)
