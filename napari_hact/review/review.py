"""All that was done on one slide, as plain data. `docs/formats.md` describes its file."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID, uuid4

import shapely
from pydantic import Field, PositiveFloat, field_validator, model_validator
from shapely.geometry.base import BaseGeometry

from napari_hact.images.grids import RGB
from napari_hact.images.limits import MAX_COORDINATE
from napari_hact.images.picture import Picture
from napari_hact.review.diagnoses import Commitment, Reading, gravest_diagnosis, label_of
from napari_hact.review.marks import (
    Correctable,
    Correction,
    Retyping,
    Stroke,
    outline_of,
    strokes_of,
)
from napari_hact.review.packing import Packed, as_jpeg, from_jpeg, intact, pack, unpack
from napari_hact.review.result import Result
from napari_hact.review.scan import Scan
from napari_hact.review.suspicion import suspicion_of
from napari_hact.runtime.errors import InputError
from napari_hact.spec.answer import Answer, ModelNote
from napari_hact.spec.settings import Settings

FORMAT_VERSION = 4
MAX_REGIONS = 500

_Length = Annotated[int, Field(gt=0, lt=MAX_COORDINATE)]


class Roi(Settings):
    """A region of interest: one numbered item of a review, with its outline and its result."""

    id: UUID = Field(default_factory=uuid4)
    number: int
    name: str = ""
    strokes: tuple[Stroke, ...] = ()
    revision: int = 0
    """It rises with each change to the outline or the corrections."""
    corrections: dict[Correctable, Correction] = Field(default_factory=dict)
    retypings: tuple[Retyping, ...] = Field(default=(), max_length=100_000)
    result: Result | None = None
    diagnosis: str = ""
    comment: str = ""

    @property
    def outline(self) -> BaseGeometry | None:
        return outline_of(self.strokes)

    @property
    def title(self) -> str:
        return f"{self.number} {self.name or ('' if self.strokes else 'Whole image')}".strip()

    def revised(self, **changes: Any) -> Self:
        return self.model_copy(update=changes | {"revision": self.revision + 1})


class Slide(Settings):
    name: str
    """The file's name, without its folders."""
    shape: tuple[_Length, _Length]
    overview: Packed

    @classmethod
    def of(cls, picture: Picture, name: str) -> Self:
        overview = pack({"overview": as_jpeg(picture.overview)})
        return cls(name=name, shape=picture.shape, overview=overview)

    @property
    @intact()
    def pixels(self) -> RGB:
        return from_jpeg(unpack(self.overview)["overview"])


class Review(Settings):
    format_version: Literal[1, 2, 3, 4] = 4
    slide: Slide
    pixel_size: tuple[PositiveFloat, PositiveFloat] | None = None
    is_pixel_size_typed: bool = False
    patient: str = ""
    regions: tuple[Roi, ...] = Field(default=(), max_length=MAX_REGIONS)
    scan: Scan | None = None
    is_done: bool = False
    folder_mpp: PositiveFloat | None = None
    """The pixel size that a worklist gave it. Another `pixel_size` is the case's own."""
    diagnosis: str = ""
    """Of the whole case."""
    terms: dict[str, str] = Field(default_factory=dict)
    """The class or group that a diagnosis in the user's own words counts as, or "" for none."""
    scheme: ModelNote | None = None
    """The model whose classes were offered for the diagnoses."""
    exposure: Literal["none", "withheld", "shown"] = "none"
    """Of the model's answers to the reader. Answers in a review that says `none` were shown."""
    commitment: Commitment | None = None

    @field_validator("format_version")
    @classmethod
    def _is_written_in_this_format(cls, _: int) -> int:
        return FORMAT_VERSION

    @model_validator(mode="after")
    def _holds_its_scan(self) -> Self:
        if self.scan:
            (left, top, right, bottom), (height, width) = self.scan.box, self.slide.shape
            if not (0 <= left < right <= width and 0 <= top < bottom <= height):
                raise ValueError("the scan lies outside the slide")
        return self

    @property
    def is_empty(self) -> bool:
        return not (self.regions or self.scan or self.is_done or self.diagnosis or self.commitment)

    def roi(self, roi_id: UUID | None) -> Roi | None:
        return next((each for each in self.regions if each.id == roi_id), None)

    def with_roi(self, roi: Roi) -> Self:
        """In place of the one with its id, or else as one more."""
        regions = {each.id: each for each in (*self.regions, roi)}
        return self.model_copy(update={"regions": tuple(regions.values())})

    def with_result(self, roi: Roi, result: Result) -> Self:
        """The whole image is listed if it is not yet. An outline that has gone stays gone."""
        wholes = (each for each in self.regions if not (each.strokes or roi.strokes))
        if listed := self.roi(roi.id) or next(wholes, None):
            return self.with_roi(listed.model_copy(update={"result": result}))
        return self if roi.strokes else self.with_restored([roi]).with_result(roi, result)

    def with_outlines(self, outlines: Iterable[tuple[str, tuple[Stroke, ...]]]) -> Self:
        """With a new region for each name and strokes."""
        first = max((each.number for each in self.regions), default=0) + 1
        regions = self.regions + tuple(
            Roi(number=number, name=name, strokes=strokes)
            for number, (name, strokes) in enumerate(outlines, start=first)
        )
        if len(regions) > MAX_REGIONS:
            raise InputError(
                f"{len(regions):,} regions are over the limit of {MAX_REGIONS} a slide."
            )
        return self.model_copy(update={"regions": regions})

    def with_strokes(self, strokes: Mapping[UUID, tuple[Stroke, ...]]) -> Self:
        """With these as the drawn regions' outlines. One that has only holes left is gone."""
        regions = []
        for roi in self.regions:
            now = strokes.get(roi.id, ())
            if now == roi.strokes:
                regions.append(roi)
            elif not all(each.is_hole for each in now):
                regions.append(roi.revised(strokes=now))
        return self.model_copy(update={"regions": tuple(regions)})

    def with_restored(self, regions: Iterable[Roi]) -> Self:
        """Each keeps its number, unless another region has taken it."""
        review = self
        for roi in regions:
            taken = {each.number for each in review.regions}
            number = max(taken) + 1 if roi.number in taken else roi.number
            review = review.with_roi(roi.model_copy(update={"number": number}))
        return review.model_copy(
            update={"regions": tuple(sorted(review.regions, key=lambda r: r.number))}
        )

    def holed(self, stroke: Stroke, preferred: UUID | None) -> Roi:
        """The region that a stroke lies in, with the stroke cut out of it."""
        around = [each for each in self.regions if self.area_of(each).intersects(stroke.area)]
        if not around:
            raise InputError("Draw a hole within a region.")
        roi = max(reversed(around), key=lambda each: each.id == preferred)
        strokes = roi.strokes or strokes_of(self.area_of(roi))
        return roi.revised(strokes=(*strokes, stroke.model_copy(update={"is_hole": True})))

    def with_folder_mpp(self, mpp: float) -> Self:
        """Unless the user has given this case another pixel size of its own."""
        if self.folder_mpp:
            is_own = self.pixel_size not in ((self.folder_mpp,) * 2, (mpp, mpp), None)
        else:
            is_own = self.is_pixel_size_typed and self.pixel_size != (mpp, mpp)
        sized = {"pixel_size": (mpp, mpp), "is_pixel_size_typed": True, "folder_mpp": mpp}
        return self if is_own else self.model_copy(update=sized)

    def area_of(self, roi: Roi) -> BaseGeometry:
        return roi.outline if roi.strokes else shapely.box(0, 0, *self.slide.shape[::-1])

    def is_stale(self, roi: Roi) -> bool:
        """Whether its outline, its corrections or the pixel size changed after its result."""
        result = roi.result
        return result is not None and (result.revision, result.pixel_size) != (
            roi.revision,
            self.pixel_size,
        )

    def fresh_result(self, roi: Roi) -> Result | None:
        return None if self.is_stale(roi) else roi.result

    @property
    def fresh_scan(self) -> Scan | None:
        return self.scan if self.scan and self.scan.pixel_size == self.pixel_size else None

    def unanswered(self, model: ModelNote | None) -> list[Roi]:
        """The regions that lack this model's current result."""
        return [
            roi
            for roi in self.regions
            if (result := self.fresh_result(roi)) is None
            or result.opinions[0].model.differs_from(model)
        ]

    def status(self, roi: Roi) -> str:
        if roi.result is None:
            return "blinded" if self.is_withheld else "not classified"
        return "stale" if self.is_stale(roi) else roi.result.opinions[0].status

    def colour(self, roi: Roi) -> str:
        return self.reading(roi).colour

    def wording(self, roi: Roi) -> str:
        return self.reading(roi).wording or ("Out of date" if roi.result else "")

    def reading(self, roi: Roi) -> Reading:
        """The whole image has the case's diagnosis, unless it has one of its own."""
        diagnosis = roi.diagnosis or ("" if roi.strokes else self.diagnosis)
        if result := self.fresh_result(roi):
            return self._reading(diagnosis, result.opinions[0], result.opinions[0].model)
        return self._reading(diagnosis)

    @property
    def case_reading(self) -> Reading:
        """The case's diagnosis, or its gravest region's, beside the most suspicious answer."""
        regions = [self.reading(roi) for roi in self.regions]
        answers = [(each.answer, each.model) for each in regions if each.answer and each.model]
        if (scan := self.fresh_scan) and scan.is_complete and (window := scan.overall()):
            answers.append((window, scan.model))
        diagnosis = self.diagnosis or gravest_diagnosis(regions)
        if not answers:
            return self._reading(diagnosis)
        gravest = max(answers, key=lambda each: (each[0].is_meaningful, suspicion_of(*each) or 0))
        return self._reading(diagnosis, *gravest)

    def _reading(
        self, diagnosis: str, answer: Answer | None = None, model: ModelNote | None = None
    ) -> Reading:
        for each in ([model] if model else self._models()) if diagnosis else ():
            if label := label_of(diagnosis, each, self.terms):
                return Reading(diagnosis, label, answer, each)
        return Reading(diagnosis, None, answer, model)

    def _models(self) -> Iterator[ModelNote]:
        yield from [self.scheme] if self.scheme else ()
        yield from (roi.result.opinions[0].model for roi in self.regions if roi.result)
        yield from [self.scan.model] if self.scan else ()

    @property
    def has_answers(self) -> bool:
        return bool(self.scan or any(roi.result for roi in self.regions))

    @property
    def is_withheld(self) -> bool:
        return self.exposure == "withheld"

    @property
    def is_model_seen(self) -> bool:
        return self.exposure == "shown" or (self.exposure == "none" and self.has_answers)

    def as_read(self, *, is_blinded: bool) -> Self:
        """Note that it is being read, blinded or not. What was once shown stays so."""
        if self.is_model_seen:
            exposure = "shown"
        elif is_blinded and not self.commitment:
            exposure = "withheld"
        else:
            exposure = "shown" if self.has_answers else "none"
        return self if exposure == self.exposure else self.model_copy(update={"exposure": exposure})

    def on_show(self, *, is_blinded: bool) -> Self:
        """What the reader may see. Blinded, that is nothing of any model until they commit."""
        if self.commitment or not is_blinded:
            return self
        regions = tuple(roi.model_copy(update={"result": None}) for roi in self.regions)
        return self.model_copy(update={"regions": regions, "scan": None, "exposure": "withheld"})

    def with_answers_of(self, whole: "Review") -> Self:
        """Put back what `on_show` left out of `whole`, where nothing newer has taken its place."""
        results = {roi.id: roi.result for roi in whole.regions}
        regions = tuple(
            roi.model_copy(update={"result": roi.result or results.get(roi.id)})
            for roi in self.regions
        )
        hidden = {"regions": regions, "scan": self.scan or whole.scan, "exposure": whole.exposure}
        return self.model_copy(update=hidden)

    def committed(self, at: datetime) -> Self:
        if not self.case_reading.diagnosis:
            raise InputError("Give your diagnosis first. The model stays hidden until then.")
        commitment = Commitment(
            at=at,
            was_blinded=not self.is_model_seen,
            diagnosis=self.diagnosis,
            regions={roi.id: roi.diagnosis for roi in self.regions if roi.diagnosis},
            terms=self.terms,
        )
        return self.model_copy(update={"commitment": commitment})

    def as_blinded(self) -> Self:
        """With only the diagnoses that were made before the model was first shown."""
        made = self.commitment if self.commitment and self.commitment.was_blinded else None
        regions = tuple(
            roi.model_copy(update={"diagnosis": made.regions.get(roi.id, "") if made else ""})
            for roi in self.regions
        )
        then = {"diagnosis": made.diagnosis, "terms": self.terms | made.terms} if made else {}
        return self.model_copy(update={"regions": regions, "diagnosis": ""} | then)
