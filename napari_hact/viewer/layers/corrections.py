"""Nuclei and superpixels as the user has corrected them, until they are classified again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_hact.analysis.maps import Maps
from napari_hact.entities.segmentation import Segmentation, Types
from napari_hact.images.grids import Floats, Labels
from napari_hact.images.region import Region
from napari_hact.review.marks import Correctable
from napari_hact.review.packing import Packed
from napari_hact.review.result import Result
from napari_hact.review.review import Roi
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.drawing import Drawing

CORRECTABLE: dict[Correctable, drawing.Toggle] = {
    "nuclei": drawing.NUCLEI,
    "regions": drawing.SUPERPIXELS,
}


class Paintable(NamedTuple):
    """What a layer that can be painted on held when it was last stored."""

    packed_place: Packed
    place: Region
    found: Segmentation
    """With the type or tissue class of each label. Painting leaves gaps in their numbers."""

    def repainted(self, labels: Labels) -> "Paintable":
        return self._replace(found=_typed_by_overlap(labels, self.place, self))


def paintable(kind: Correctable, roi: Roi, result: Result, maps: Maps) -> Paintable:
    """The result's own labels, or the painted ones while it is out of date."""
    found = maps.nuclei if kind == "nuclei" else drawing.classed_superpixels(maps)
    assert found is not None
    own = Paintable(result.place, maps.region, found)
    if (painted := roi.corrections.get(kind)) and roi.revision != result.revision:
        place, labels = painted.painted()
        return Paintable(painted.place, place, _typed_by_overlap(labels, place, own))
    return own


def paintable_drawings(
    kind: Correctable, shown: Paintable, nuclei: Segmentation | None, concepts: dict[str, Floats]
) -> list[Drawing]:
    """The result's `nuclei` and their `concepts` become the features of the layer of nuclei."""
    draw = drawing.nuclei if kind == "nuclei" else drawing.superpixels
    *tint, contours = draw(shown.place, shown.found)
    style = contours.style
    if kind == "nuclei" and nuclei is not None:
        features = {"index": 1 + np.arange(len(nuclei)), **concepts, **nuclei.type_columns}
        style = style | {"features": features}
    return [*tint, replace(contours, style=style, is_correctable=True)]


def _typed_by_overlap(labels: Labels, place: Region, before: Paintable) -> Segmentation:
    """Give each label the type of one that lay there before. A new one has an empty name."""
    old = before.found
    if old.types is None:
        return Segmentation(labels, place.size_um)
    origins = np.zeros(int(labels.max()) + 1, np.int64)
    if place.lies_as(before.place) and labels.shape == old.labels.shape:
        is_shared = (labels > 0) & (old.labels > 0)
        origins[labels[is_shared]] = old.labels[is_shared]
    names, confidence = np.append("", old.types.names), np.pad(old.types.confidence, (1, 0))
    types = Types(names[origins[1:]], confidence[origins[1:]])
    return Segmentation(labels, place.size_um, types=types)
