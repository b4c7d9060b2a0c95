"""The Shapes layer that shows the regions' outlines, and writes edits back to the review."""

from collections import defaultdict
from itertools import takewhile
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import shapely
from napari.layers import Image, Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject

from napari_hact.analysis.review import Review, ReviewedRegion
from napari_hact.analysis.strokes import Stroke
from napari_hact.images.grids import Floats
from napari_hact.runtime.errors import HactError
from napari_hact.viewer.layers.outline_style import NEW_SHAPE, UNCLASSIFIED, RegionStyle, RegionTags
from napari_hact.viewer.state.placement import (
    RANK,
    follow,
    insert_above,
    on_move,
    placement,
    to_world,
    transformed,
)
from napari_hact.viewer.state.review import Desk
from napari_hact.viewer.worker import soon

NAME = "Regions"
_RANK = 100
_NO_AREA = "A line encloses no tissue, so it was removed. Draw around the lesion."
_KINDS = {"rectangle", "ellipse", "polygon"}
_MOST_SHOWN_CORNERS = 1000


class _Row(NamedTuple):
    region: UUID
    stroke: Stroke
    vertices: Floats
    """As the layer held them, to tell whether the user has moved them."""


class RegionLayer(QObject):
    def __init__(self, viewer: ViewerModel, desk: Desk) -> None:
        super().__init__()
        self._viewer, self._desk = viewer, desk
        self.layer: Shapes | None = None
        self._cuts_hole = False
        self._rows: list[_Row] = []
        self._style, self.tags = RegionStyle(viewer, desk), RegionTags(viewer, desk)
        self._is_writing = self._is_for_another_review = False
        self._shower, self._reader = soon(self, self._show), soon(self, self._read)
        self._restyler = soon(self, self._restyle, 60)
        desk.opened.connect(self._forget)
        desk.changed.connect(self._shower.start)
        viewer.scene.camera.events.zoom.connect(self._on_zoom)
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def settled(self) -> bool:
        return not (self._shower.isActive() or self._reader.isActive())

    def draw(self, mode: str, *, cuts_hole: bool = False) -> None:
        """Hand the user one of napari's drawing tools."""
        self._show(is_wanted=True)
        if self.layer is not None:
            self.layer.visible = True
            self._viewer.layers.selection.active = self.layer
            self.layer.mode = mode
            self._cuts_hole = cuts_hole

    def finish(self) -> None:
        """Close a polygon that is still being drawn, and take in all that the user has drawn."""
        if self.layer is not None:
            self.layer.mode = "pan_zoom"
            self._read()
            # Its highlight would hide the class's colour.
            self.layer.selected_data, self._cuts_hole = set(), False
        image = self._desk.image
        for layer in foreign_layers(self._viewer, image) if self._desk.copy else ():
            layer.mode = "pan_zoom"
            known = [region.strokes for region in self._desk.regions]
            strokes = [(each,) for each in foreign_strokes(layer, image).values()]
            if new := [("", each) for each in strokes if each not in known]:
                self._desk.add(new)
            layer.visible = False

    def _show(self, is_wanted: bool = False) -> None:
        image, regions = self._desk.image, self._desk.regions
        if self._is_for_another_review and self.layer is not None:
            self._viewer.layers.remove(self.layer)
        self._is_for_another_review = False
        wanted = [(region.id, stroke) for region in regions for stroke in region.strokes]
        if self.layer is None:
            if not (self._desk.copy and (wanted or is_wanted)):
                return
            self.layer, self._rows = self._blank_layer(), []
            self._style.forget()
            insert_above(self._viewer, image, self.layer, _RANK)
            on_move(image, self._follow_image)
        if self._reader.isActive():
            return  # It will show the review again.
        if _by_region(wanted) != _by_region([row[:2] for row in self._rows]):
            self._rewrite(wanted)
        self._restyle()

    def _blank_layer(self) -> Shapes:
        layer = Shapes(
            name=NAME,
            ndim=2,
            face_color="transparent",
            edge_color=UNCLASSIFIED,
            opacity=1.0,
            features={"row": np.empty(0, int)},
            feature_defaults=NEW_SHAPE,
            **placement(self._desk.image, np.eye(3)),
        )
        layer.events.data.connect(self._on_data)
        layer.events.mode.connect(self._on_mode)
        layer.selected_data.events.items_changed.connect(self._on_selection)
        return layer

    def _rewrite(self, wanted: list[tuple[UUID, Stroke]]) -> None:
        assert self.layer is not None
        self._is_writing = True
        self.layer.selected_data = set()
        self.layer.data = []
        # napari keeps the features of the shapes that are gone.
        self.layer.features, self.layer.feature_defaults = self.layer.features[:0], NEW_SHAPE
        if wanted:
            kinds = [stroke.kind for _, stroke in wanted]
            self.layer.add([vertices_of(stroke) for _, stroke in wanted], shape_type=kinds)
        self._number(
            [_Row(*each, v.copy()) for each, v in zip(wanted, self.layer.data, strict=True)]
        )
        self._is_writing = False

    def _number(self, rows: list[_Row]) -> None:
        """A shape carries its row's number, which survives whatever napari does to the others."""
        assert self.layer is not None
        self._rows = rows
        self._style.forget()
        self.layer.features["row"] = np.arange(len(rows))

    def _shapes_rows(self) -> list[_Row | None]:
        """A new shape has no number, or a copy of that of the selected one."""
        assert self.layer is not None
        unclaimed = dict(enumerate(self._rows))
        return [unclaimed.pop(number, None) for number in self.layer.features["row"]]

    def _read(self) -> None:
        self._reader.stop()
        layer, desk = self.layer, self._desk
        if layer is None or desk.copy is None or self._is_for_another_review:
            return
        kept, new = {}, {}
        try:
            for index, (row, now) in enumerate(zip(self._shapes_rows(), layer.data, strict=True)):
                if row and np.array_equal(row.vertices, now):
                    kept[index] = row
                elif stroke := stroke_of(layer, index, desk.image):
                    if row is None:
                        new[index] = stroke
                    else:
                        stroke = stroke.model_copy(update={"is_hole": row.stroke.is_hole})
                        kept[index] = _Row(row.region, stroke, now.copy())
                else:
                    desk.failed.emit(_NO_AREA)
            review = desk.review
            if [row[:2] for row in kept.values()] != [row[:2] for row in self._rows]:
                review = review.with_strokes(_by_region([row[:2] for row in kept.values()]))
            chosen = desk.current.id if desk.current else None
            for index, stroke in new.items():
                review, region = self._with_new(review, stroke, chosen)
                chosen, kept[index] = (
                    region.id,
                    _Row(region.id, region.strokes[-1], layer.data[index].copy()),
                )
        except HactError as error:
            desk.failed.emit(str(error))
            review, kept, chosen = desk.review, {}, None
        if len(kept) == layer.nshapes:
            self._number([kept[index] for index in sorted(kept)])
        else:
            self._rewrite([(each.id, stroke) for each in review.regions for stroke in each.strokes])
        if review is not desk.review:
            desk.update(review, choose=chosen)
        self._shower.start()

    def _with_new(
        self, review: Review, stroke: Stroke, chosen: UUID | None
    ) -> tuple[Review, ReviewedRegion]:
        if self._cuts_hole:
            region = review.holed(stroke, chosen)
            return review.with_region(region), region
        review = review.with_outlines([("", (stroke,))])
        return review, review.regions[-1]

    def _restyle(self) -> None:
        if self.layer is not None and self._desk.copy and not self._is_for_another_review:
            regions = [row.region if row else None for row in self._shapes_rows()]
            self._style.apply(self.layer, regions)
            self.tags.follow(self.layer)

    def _on_data(self, event: Any) -> None:
        if not self._is_writing and event.action in ("added", "removed", "changed"):
            self._reader.start()

    def _on_selection(self, *_: Any) -> None:
        if self.layer is not None and self.layer.mode in ("select", "direct") and self.settled:
            rows = self._shapes_rows()
            if chosen := [
                row for i in self.layer.selected_data if i < len(rows) and (row := rows[i])
            ]:
                self._desk.choose(chosen[-1].region)

    def _on_mode(self, event: Any) -> None:
        """Holding the space bar pans, and must not end the hole."""
        self._cuts_hole &= event.mode in ("pan_zoom", "add_polygon", "add_polygon_lasso")

    def _on_zoom(self, _: Any) -> None:
        self._restyler.start()

    def _follow_image(self, _: Any) -> None:
        if self.layer is not None and self._desk.image is not None:
            follow(self._desk.image, self.layer, np.eye(3))
            self._restyler.start()

    def _forget(self) -> None:
        self._is_for_another_review = True

    def _on_removed(self, event: Any) -> None:
        """Deleting the layer deletes no region. It comes back when it is next needed."""
        if event.value is self.layer:
            self.layer = None
            self.tags.follow(None)


def _by_region(strokes: list[tuple[UUID, Stroke]]) -> dict[UUID, tuple[Stroke, ...]]:
    grouped: dict[UUID, tuple[Stroke, ...]] = defaultdict(tuple)
    for region, stroke in strokes:
        grouped[region] += (stroke,)
    return dict(grouped)


def stroke_of(layer: Shapes, index: int, image: Image) -> Stroke | None:
    """None for a line, and for a shape without area."""
    to_image = np.linalg.inv(to_world(image)) @ to_world(layer)
    # napari counts (row, column) from a pixel's centre, and outlines (x, y) from its corner.
    corners = transformed(to_image, np.asarray(layer.data[index], float)[:, -2:])[:, ::-1] + 0.5
    if layer.shape_type[index] not in _KINDS or len(corners) < 3:
        return None
    stroke = Stroke.checked({"kind": layer.shape_type[index], "corners": corners.round(3).tolist()})
    return stroke if stroke.area.area > 0 else None


def vertices_of(stroke: Stroke) -> Floats:
    """In the image's data coordinates, and no more than napari draws quickly."""
    corners, tolerance = np.array(stroke.corners), 0.5
    while len(corners) > _MOST_SHOWN_CORNERS:
        corners = shapely.get_coordinates(shapely.simplify(shapely.LineString(corners), tolerance))
        tolerance *= 2
    return corners[:, ::-1] - 0.5


def foreign_layers(viewer: ViewerModel, image: Image | None) -> list[Shapes]:
    """The user's own visible Shapes layers that hold an area, the top one first.

    Layers beneath the image do not count: nobody can see them, and they belong to another image.
    """
    return [
        layer
        for layer in takewhile(lambda layer: layer is not image, reversed(viewer.layers))
        if isinstance(layer, Shapes) and layer.visible and RANK not in layer.metadata
        if set(layer.shape_type) & _KINDS
    ]


def foreign_strokes(layer: Shapes, image: Image) -> dict[int, Stroke]:
    strokes = {index: stroke_of(layer, index, image) for index in range(layer.nshapes)}
    return {index: stroke for index, stroke in strokes.items() if stroke}
