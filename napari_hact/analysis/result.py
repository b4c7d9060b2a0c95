"""What analysing a region gives."""

from dataclasses import dataclass, field

import numpy as np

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
    """A `refused` analysis has only a status, a message and a card."""

    status: Status
    message: str
    card: ModelCard = field(repr=False)
    probabilities: dict[str, float] = field(default_factory=dict)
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
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def tissue_mm2(self) -> float | None:
        return None if self.signals is None else self.signals.tissue_mm2

    @property
    def n_nuclei(self) -> int | None:
        return None if self.nuclei is None else len(self.nuclei)

    def decisive_places(self, name: str, count: int, apart_um: float) -> list[Floats]:
        """The (y, x) micrometres of the regions with the most evidence for a class, spread out."""
        if self.hierarchy is None or name not in self.evidence:
            return []
        heat, positions = self.evidence[name].regions.copy(), self.hierarchy.tissue.positions_um
        places: list[Floats] = []
        while len(places) < count and heat.max() > 0:
            places.append(positions[heat.argmax()])
            heat[np.hypot(*(positions - places[-1]).T) < apart_um] = 0
        return places
