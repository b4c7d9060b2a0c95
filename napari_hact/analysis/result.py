"""What analysing a region gives."""

from dataclasses import dataclass, field

from napari_hact.analysis.opinion import likeliest
from napari_hact.entities.segmentation import Segmentation
from napari_hact.graphs.multiscale import TileGrid
from napari_hact.graphs.structure import Hierarchy
from napari_hact.images.grids import Floats
from napari_hact.images.region import Region
from napari_hact.models.card import ModelCard
from napari_hact.models.evidence import Evidence
from napari_hact.models.trust import Signals, Status


@dataclass(frozen=True, eq=False)
class Analysis:
    """A `refused` analysis has only a status, a message and a card.

    One that was streamed has neither `normalised` nor `nuclei`.
    """

    status: Status
    message: str
    card: ModelCard = field(repr=False)
    probabilities: dict[str, float] = field(default_factory=dict)
    n_nuclei: int | None = None
    signals: Signals | None = field(default=None, repr=False)
    normalised: Region | None = field(default=None, repr=False)
    nuclei: Segmentation | None = field(default=None, repr=False)

    # From HACT-Net
    regions: Segmentation | None = field(default=None, repr=False)
    hierarchy: Hierarchy | None = field(default=None, repr=False)
    evidence: dict[str, Evidence] = field(default_factory=dict, repr=False)

    # From MS-RGCN
    tiles: TileGrid | None = field(default=None, repr=False)
    attention: Floats | None = field(default=None, repr=False)

    @property
    def prediction(self) -> str | None:
        return likeliest(self.probabilities)

    @property
    def tissue_mm2(self) -> float | None:
        return None if self.signals is None else self.signals.tissue_mm2
