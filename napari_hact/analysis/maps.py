"""The maps of a region: all that was found in it and can be drawn."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_hact.entities.concepts import concepts, texture_measures
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.graphs.structure import LinkedGraphs, TileGrid
from napari_hact.images.grids import Floats, Indices
from napari_hact.images.region import Region
from napari_hact.models.evidence import Evidence

PLACES = 6
PLACE_UM = 80.0


@dataclass(frozen=True, eq=False, repr=False)
class Maps:
    """All that was found in a region. A map that was not made is None."""

    region: Region
    normalised: Region | None = None
    nuclei: Segmentation | None = None
    texture: Floats | None = None
    """Of each nucleus. A review keeps it, because it stores `normalised` as a JPEG."""
    lesion: Floats | None = None
    """On a grid of about 50 µm, the probability that the tissue there is of a severe class."""

    # From HACT-Net
    superpixels: Segmentation | None = None
    tissue_classes: Types | None = None
    """Of each superpixel."""
    hierarchy: LinkedGraphs | None = None
    evidence: dict[str, Evidence] = field(default_factory=dict)

    # From MS-RGCN
    tiles: TileGrid | None = None
    attention: Floats | None = None
    patterns: Floats | None = None
    """For each tile, the probability of benign tissue and of Gleason patterns 3, 4 and 5."""

    @property
    def made(self) -> dict[str, Any]:
        """The maps that there are, by name."""
        maps = {name: getattr(self, name) for name in MAP_NAMES}
        maps["evidence"] = self.evidence or None
        return {name: each for name, each in maps.items() if each is not None}

    def extended(self, **more: Any) -> Maps:
        extended = replace(self, **more)
        if "nuclei" not in more and "concepts" in vars(self):
            vars(extended)["concepts"] = self.concepts  # They take long to measure again.
        return extended

    @cached_property
    def concepts(self) -> dict[str, Floats]:
        """The 24 measures of each nucleus."""
        if self.nuclei is None or self.normalised is None:
            return {}
        if self.texture is not None:
            return concepts(self.nuclei, self.texture)
        return concepts(self.nuclei, texture_measures(self.nuclei, self.normalised.pixels))

    def with_patterns(self, patterns: Floats | None) -> Maps:
        """With the lesion map that follows from them."""
        if patterns is None or self.tiles is None:
            return self
        lesion = np.pad(1 - patterns[:, 0], (1, 0)).astype(np.float32)[self.tiles.labels]
        return replace(self, patterns=patterns, lesion=lesion)

    def decisive_places(self, name: str) -> list[Floats]:
        """The (y, x) micrometres of the superpixels with the most evidence, spread out."""
        if self.hierarchy is None:
            return []
        heat, positions = self.evidence[name].regions.copy(), self.hierarchy.tissue.positions_um
        if self.tissue_classes:
            heat[self.tissue_classes.names == "empty"] = 0
        places: list[Floats] = []
        while len(places) < PLACES and heat.max() > 0:
            places.append(positions[heat.argmax()])
            heat[np.hypot(*(positions - places[-1]).T) < PLACE_UM] = 0
        return places


MAP_NAMES = tuple(each.name for each in fields(Maps) if each.name != "region")
NO_MAPS = Maps(Region(np.zeros((0, 0, 3), np.uint8), (0, 0)))
"""For an analysis that holds no pixels, as of a graph file or a streamed biopsy."""


def likeliest_patterns(probabilities: Floats) -> Indices:
    """The index in `PATTERNS` of the first that outweighs all the later ones together."""
    later = np.flip(np.flip(probabilities, -1).cumsum(axis=-1), -1) - probabilities
    return (probabilities >= later).argmax(axis=-1)
