"""What analysing a region gives: one answer, its maps and its measurements."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from napari_hact.analysis.maps import MAP_NAMES, NO_MAPS, Maps
from napari_hact.analysis.measurements import measure
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.tensors import GraphTensors
from napari_hact.models.classifier import Prediction
from napari_hact.models.trust import Signals, may_be_another_organ
from napari_hact.spec.answer import Answer
from napari_hact.spec.card import ModelCard

if TYPE_CHECKING:
    from napari_hact.runtime.torch_libraries import HeteroData


_OF_THE_ANSWER = *Answer.model_fields, "prediction"
_FORWARDED = *_OF_THE_ANSWER, *MAP_NAMES, "concepts"


@dataclass(frozen=True, eq=False)
class Analysis:
    """The fields of `answer` and of `maps` can be read as attributes of this, like `.status`."""

    answer: Answer
    card: ModelCard = field(repr=False)
    maps: Maps = field(default=NO_MAPS, repr=False)
    tensors: GraphTensors | None = field(default=None, repr=False)
    signals: Signals | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls, prediction: Prediction, card: ModelCard, maps: Maps, graph: GraphTensors
    ) -> Analysis:
        """On another organ or unfamiliar tissue, a map of Gleason patterns would mean nothing."""
        answer, maps = prediction.answer(card), replace(maps, attention=prediction.attention)
        if answer.is_meaningful and not may_be_another_organ(card, prediction.signals):
            maps = maps.with_patterns(prediction.patterns)
        return cls(answer, card, maps, graph, prediction.signals)

    @cached_property
    def graph(self) -> HeteroData | None:
        """With its features, as the network got it."""
        return None if self.tensors is None else self.tensors.as_hetero_data()

    @property
    def regions(self) -> Segmentation | None:
        """The superpixels, which the paper calls tissue regions."""
        return self.maps.superpixels

    @cached_property
    def measurements(self) -> dict[str, float]:
        """A lesion is measured only if the answer leaves a severe class open."""
        answer = self.answer
        if not answer.tissue_mm2:
            return {}
        with_lesion = answer.is_meaningful and not {*answer.among}.isdisjoint(self.card.severe)
        return measure(self.maps, answer.tissue_mm2, with_lesion=with_lesion)

    def __getattr__(self, name: str) -> Any:
        if name not in _FORWARDED:
            raise AttributeError(f"An Analysis has no attribute {name!r}")
        return getattr(self.answer if name in _OF_THE_ANSWER else self.maps, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_FORWARDED]
