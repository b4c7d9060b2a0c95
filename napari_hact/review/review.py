"""All that was done on one slide, as plain data. `docs/formats.md` describes its file."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self
from uuid import UUID, uuid4

import shapely
from pydantic import Field, PositiveFloat, field_validator, model_validator
from shapely.geometry.base import BaseGeometry

from napari_hact.images.grids import RGB
from napari_hact.images.limits import MAX_COORDINATE
from napari_hact.images.picture import Picture
from napari_hact.review.colouring import NO_CLASS, colour_of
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
from napari_hact.runtime.errors import InputError
from napari_hact.spec.answer import ModelNote
from napari_hact.spec.settings import Settings

FORMAT_VERSION = 3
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
    format_version: Literal[1, 2, 3] = 3
    slide: Slide
    pixel_size: tuple[PositiveFloat, PositiveFloat] | None = None
    is_pixel_size_typed: bool = False
    patient: str = ""
    regions: tuple[Roi, ...] = Field(default=(), max_length=MAX_REGIONS)
    scan: Scan | None = None
    is_done: bool = False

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
        return not (self.regions or self.scan or self.is_done)

    def roi(self, roi_id: UUID | None) -> Roi | None:
        return next((each for each in self.regions if each.id == roi_id), None)

    def with_roi(self, roi: Roi) -> Self:
        """In place of the one with its id, or else as one more."""
        regions = {each.id: each for each in (*self.regions, roi)}
        return self.model_copy(update={"regions": tuple(regions.values())})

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

    def status(self, roi: Roi) -> str:
        if roi.result is None:
            return "not classified"
        return "stale" if self.is_stale(roi) else roi.result.opinions[0].status

    def colour(self, roi: Roi) -> str:
        result = self.fresh_result(roi)
        return colour_of(result.opinions[0], result.opinions[0].model) if result else NO_CLASS

    def wording(self, roi: Roi) -> str:
        result = self.fresh_result(roi)
        return result.opinions[0].wording if result else "Out of date" if roi.result else ""

    def diagnosed(self, roi: Roi) -> tuple[str, ModelNote | None]:
        """The region's diagnosis, as a class of one of the review's models if it is one."""
        results = filter(None, (each.result for each in (roi, *self.regions)))
        models = [result.opinions[0].model for result in results]
        for model in [*models, self.scan.model] if self.scan else models:
            if name := model.label_for(roi.diagnosis):
                return name, model
        return roi.diagnosis, None

    @property
    def fresh_scan(self) -> Scan | None:
        return self.scan if self.scan and self.scan.pixel_size == self.pixel_size else None
