"""The colour and width of each region's outline, at the present zoom."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
from napari.layers import Shapes
from napari.viewer import ViewerModel

from napari_hact.analysis.review import Review, ReviewedRegion
from napari_hact.viewer.desk import Desk
from napari_hact.viewer.placement import to_world

UNCLASSIFIED = "#00305a"
NEW_SHAPE = {"row": -1}

_SCREEN_PIXELS, _CHOSEN_SCREEN_PIXELS = 2.0, 3.5


def outline_colour(review: Review, region: ReviewedRegion) -> str:
    return review.colour(region) if region.result else UNCLASSIFIED


class RegionStyle:
    def __init__(self, viewer: ViewerModel, desk: Desk) -> None:
        self._viewer, self._desk = viewer, desk
        self._applied: object = None

    def forget(self) -> None:
        self._applied = None

    def apply(self, layer: Shapes, regions: Sequence[UUID | None]) -> None:
        """`regions` has the one that each shape belongs to."""
        pixel = 1 / self._viewer.scene.camera.zoom / np.linalg.norm(to_world(layer)[:2, 0])
        looks: dict[UUID | None, tuple[str, float]]
        looks = {region.id: self._look(region) for region in self._desk.regions}
        styles = [looks.get(region, (UNCLASSIFIED, _SCREEN_PIXELS)) for region in regions]
        if (styles, pixel) == self._applied:
            return
        self._applied = styles, pixel
        if styles:
            layer.edge_color = [colour for colour, _ in styles]
            layer.edge_width = [width * pixel for _, width in styles]
        with layer.block_update_properties():
            layer.current_edge_color = UNCLASSIFIED
            layer.current_edge_width = _SCREEN_PIXELS * pixel
        layer.feature_defaults = NEW_SHAPE
        layer.refresh(thumbnail=False)

    def _look(self, region: ReviewedRegion) -> tuple[str, float]:
        width = _CHOSEN_SCREEN_PIXELS if region is self._desk.current else _SCREEN_PIXELS
        return outline_colour(self._desk.review, region), width
