"""What the models said of one region, with the maps that they made."""

from typing import Any, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from napari_hact.analysis.maps import Maps
from napari_hact.analysis.measurements import MEASURES
from napari_hact.images.picture import PixelSize
from napari_hact.models.evidence import Explainer
from napari_hact.review.marks import Correctable
from napari_hact.review.packing import Packed, intact
from napari_hact.review.stored_maps import unpack_maps, unpack_place
from napari_hact.spec.answer import Answer, Headline, ModelNote
from napari_hact.spec.settings import Settings


class Opinion(Answer):
    """One model's answer."""

    model: ModelNote
    n_regions: int | None
    """The number of superpixels."""
    findings: Packed
    """Its maps, less those that the first opinion holds."""

    @model_validator(mode="after")
    def _names_the_models_classes(self) -> Self:
        if self.probabilities and self.probabilities.keys() != self.model.classes.keys():
            raise ValueError("the probabilities are not of the model's classes")
        if self.probabilities and None in (self.n_nuclei, self.tissue_mm2):
            raise ValueError("a class comes with n_nuclei and tissue_mm2")
        return self

    @property
    def says(self) -> Headline:
        return self.headline(self.model)

    @property
    def wording(self) -> str:
        return self.summary(self.model)

    @intact()
    def unpacked(self, earlier: Maps) -> dict[str, Any]:
        """The maps that it adds to the `earlier` ones."""
        made = unpack_maps(self.findings, earlier)
        explained = made.get("evidence", {}).keys()
        if ("hierarchy" in made) != (self.n_regions is not None) or (
            "hierarchy" in made and not {self.prediction} <= explained <= self.model.classes.keys()
        ):
            raise ValueError("its evidence is not for the model's classes")
        return made


class Result(Settings):
    revision: int
    """That of the region when it was classified."""
    pixel_size: PixelSize
    place: Packed
    opinions: tuple[Opinion, ...] = Field(min_length=1, max_length=2)
    """The chosen model's, and perhaps a second one."""
    explainer: Explainer
    own_labels: tuple[Correctable, ...]
    seconds: float
    device: str
    measurements: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """By their names in `MEASURES`. Reviews before format 3 have none."""

    @field_validator("measurements")
    @classmethod
    def _are_known(cls, measurements: dict[str, float]) -> dict[str, float]:
        if not measurements.keys() <= MEASURES.keys():
            raise ValueError("a measurement is unknown")
        return measurements

    @property
    def second(self) -> Opinion | None:
        """Unfamiliar tissue gets no class from another model either."""
        first, *others = self.opinions
        return others[0] if others and first.is_meaningful else None

    def maps(self) -> Maps:
        """Unpack all that the opinions found."""
        maps = Maps(unpack_place(self.place))
        for opinion in self.opinions:
            maps = self.extended(maps, opinion, opinion.unpacked(maps))
        return maps

    def extended(self, earlier: Maps, opinion: Opinion, made: dict[str, Any]) -> Maps:
        """With the maps that one opinion made. In unfamiliar tissue none may speak of a class."""
        if not (opinion.is_meaningful and self.opinions[0].is_meaningful):
            blanks: dict[str, Any] = {"evidence": {}, "lesion": None}
            made = {name: blanks.get(name, each) for name, each in made.items()}
        return earlier.extended(**made)

    def shown_unasked(self, opinion: Opinion, maps: Maps) -> list[str]:
        """The classes whose evidence is shown, the likeliest first.

        A heatmap reads as a diagnosis, so it is only for classes that the headline names.
        """
        named = {*opinion.says.classes} & {*self.opinions[0].says.classes}
        explained = [name for name in maps.evidence if name in named]
        return sorted(explained, key=opinion.probabilities.__getitem__, reverse=True)
