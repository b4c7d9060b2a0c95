"""The label, colour and width of each region's outline, at the present zoom."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
from napari.layers import Shapes
from napari.viewer import ViewerModel

from napari_hact.analysis.review import ReviewedRegion
from napari_hact.viewer.desk import Desk
from napari_hact.viewer.placement import to_world

UNCLASSIFIED = "#00305a"
NEW_SHAPE = {"row": -1, "label": ""}

_SCREEN_PIXELS, _CHOSEN_SCREEN_PIXELS = 2.0, 3.5
_WORDED_SCREEN_PIXELS = 110


class RegionStyle:
    def __init__(self, viewer: ViewerModel, desk: Desk) -> None:
        self._viewer, self._desk = viewer, desk
        self._applied: object = None

    def forget(self) -> None:
        self._applied = None

    def apply(self, layer: Shapes, regions: Sequence[UUID | None]) -> None:
        """`regions` has the one that each shape belongs to."""
        pixel = 1 / self._viewer.scene.camera.zoom / np.linalg.norm(to_world(layer)[:2, 0])
        looks: dict[UUID | None, tuple[str, str, float]]
        looks = {region.id: self._look(region, pixel) for region in self._desk.regions}
        styles = []
        for region in regions:
            label, colour, width = looks.get(region, ("", UNCLASSIFIED, _SCREEN_PIXELS))
            styles.append((label, colour, width * pixel))
            looks[region] = "", colour, width  # Only its first stroke is labelled.
        if (styles, pixel) == self._applied:
            return
        self._applied = styles, pixel
        if styles:
            labels, colours, widths = map(list, zip(*styles, strict=True))
            layer.features["label"] = labels
            layer.edge_color, layer.edge_width = colours, widths
            layer.refresh_text()
        with layer.block_update_properties():
            layer.current_edge_color = UNCLASSIFIED
            layer.current_edge_width = _SCREEN_PIXELS * pixel
        layer.feature_defaults = NEW_SHAPE
        layer.refresh(thumbnail=False)

    def _look(self, region: ReviewedRegion, pixel: float) -> tuple[str, str, float]:
        review = self._desk.review
        colour = review.colour(region) if region.result else UNCLASSIFIED
        width = _CHOSEN_SCREEN_PIXELS if region is self._desk.current else _SCREEN_PIXELS
        # From afar, the classes of neighbouring regions would be written over each other.
        is_wide = any(
            np.ptp(each.corners, axis=0)[0] > _WORDED_SCREEN_PIXELS * pixel
            for each in region.strokes[:1]
        )
        return (
            f"{region.number}  {review.wording(region) if is_wide else ''}".strip(),
            colour,
            width,
        )
