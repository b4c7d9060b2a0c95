"""A folder of cases for one reader: how far each has come, and what is left to classify."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_hact.batch.inputs import Input
from napari_hact.exchange.saved_review import WorkingCopies
from napari_hact.images.picture import Picture, PixelSize
from napari_hact.images.reading import read_picture
from napari_hact.review.review import Review, Roi, Slide
from napari_hact.runtime.errors import InputError
from napari_hact.spec.answer import ModelNote

DONE, BEGUN, NEW, UNREADABLE = "done", "in progress", "not started", "unreadable"


@dataclass(eq=False)
class ListedCase:
    item: Input
    fingerprint: str = ""
    file_pixel_size: PixelSize | None = None
    review: Review | None = None
    """Without its pictures and maps, so that a large folder fits in memory."""
    problem: str = ""
    """Why it could not be read or classified."""

    @property
    def path(self) -> Path:
        return self.item.path.resolve()

    @property
    def status(self) -> str:
        """Of the reader's own work, to which the model's does not count."""
        if (review := self.review) is None:
            return UNREADABLE if self.problem else "…"
        if review.is_done:
            return DONE
        has_work = any(roi.strokes or roi.diagnosis or roi.comment for roi in review.regions)
        return BEGUN if has_work or review.diagnosis else NEW

    def picture(self) -> Picture:
        return read_picture(self.item.path, self.item.scene)

    def follow(self, review: Review) -> None:
        slide = review.slide.model_copy(update={"overview": b""})
        regions = tuple(map(_without_maps, review.regions))
        self.review = review.model_copy(update={"slide": slide, "regions": regions})

    def due(self, model: ModelNote) -> list[Roi]:
        """The regions that lack the model's answer. A scan stands in for the whole image's."""
        if (review := self.review) is None:
            return []
        scan = review.fresh_scan
        is_scanned = bool(
            scan
            and scan.is_complete
            and scan.box.shape == review.slide.shape
            and not scan.model.differs_from(model)
        )
        rois = review.unanswered(model) if review.regions else [Roi(number=1)]
        return [roi for roi in rois if roi.strokes or not is_scanned]

    def diagnosed(self) -> Iterator[tuple[Roi, str]]:
        """Each region that has a diagnosis, with the label that it would be trained under."""
        if review := self.review:
            for roi in review.regions or [Roi(number=1)]:
                if (reading := review.reading(roi)).diagnosis:
                    yield roi, reading.label or reading.diagnosis


def read_case(item: Input, copies: WorkingCopies) -> ListedCase:
    """With its review as it was left, at the pixel size with which it would open."""
    case = ListedCase(item)
    try:
        picture = case.picture()
        case.fingerprint, case.file_pixel_size = picture.fingerprint, picture.pixel_size
        copy = copies.find(case.fingerprint)
    except InputError as error:
        case.problem = str(error)
        return case
    slide = Slide(name=item.path.name, shape=picture.shape, overview=b"")
    review = copy.review if copy else Review(slide=slide)
    if picture.pixel_size and not review.is_pixel_size_typed:
        review = review.model_copy(update={"pixel_size": picture.pixel_size})
    case.follow(review)
    return case


def by_suspicion(cases: Sequence[ListedCase], *, is_blinded: bool) -> list[ListedCase]:
    """The most suspicious first. Those without a suspicion on show follow, in their own order."""

    def place(case: ListedCase) -> float:
        review = case.review and case.review.on_show(is_blinded=is_blinded)
        suspicion = review.case_reading.suspicion if review else None
        return 1 if suspicion is None else -suspicion

    return sorted(cases, key=place)


def _without_maps(roi: Roi) -> Roi:
    if roi.result is None:
        return roi
    opinions = tuple(each.model_copy(update={"findings": b""}) for each in roi.result.opinions)
    result = roi.result.model_copy(update={"opinions": opinions, "place": b""})
    return roi.model_copy(update={"result": result})
