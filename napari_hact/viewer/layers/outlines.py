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

from napari_hact.images.grids import Floats
from napari_hact.review.marks import Stroke
from napari_hact.review.review import Review, Roi
from napari_hact.runtime.errors import HactError
from napari_hact.viewer.layers.outline_style import (
    NEW_SHAPE,
    UNCLASSIFIED,
    OutlineStyle,
    OutlineTags,
)
from napari_hact.viewer.state.placement import (
    RANK,
    follow,
    insert_above,
    on_move,
    placement,
    to_world,
    transformed,
)
from napari_hact.viewer.state.review import ReviewState
from napari_hact.viewer.worker import single_shot

NAME = "Regions"
_RANK = 100
_NO_AREA = "A line encloses no tissue, so it was removed. Draw around the lesion."
_AREA_KINDS = {"rectangle", "ellipse", "polygon"}
_MAX_SHOWN_CORNERS = 1000


class _Row(NamedTuple):
    """One shape of the layer, and the stroke of an outline that it stands for."""

    roi_id: UUID
    stroke: Stroke
    vertices: Floats
    """The vertices as the layer last held them, to tell whether the user has moved them."""


class OutlineLayer(QObject):
    def __init__(self, viewer: ViewerModel, state: ReviewState) -> None:
        super().__init__()
        self._viewer, self._state = viewer, state
        self.layer: Shapes | None = None
        self._cuts_hole = False
        self._rows: list[_Row] = []
        self._style, self.tags = OutlineStyle(viewer, state), OutlineTags(viewer, state)
        self._is_writing = self._is_for_another_review = False
        self._show_timer = single_shot(self, self._show)
        self._read_timer = single_shot(self, self._read)
        self._style_timer = single_shot(self, self._restyle, 60)
        state.opened.connect(self._on_review_opened)
        state.changed.connect(self._show_timer.start)
        viewer.scene.camera.events.zoom.connect(self._on_zoom)
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def settled(self) -> bool:
        return not (self._show_timer.isActive() or self._read_timer.isActive())

    def draw(self, mode: str, *, cuts_hole: bool = False) -> None:
        """Select the layer, with one of napari's drawing tools."""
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
        image = self._state.image
        for layer in user_shapes_layers(self._viewer, image) if self._state.is_open else ():
            layer.mode = "pan_zoom"
            known = [roi.strokes for roi in self._state.rois]
            strokes = [(each,) for each in strokes_in(layer, image).values()]
            if new := [("", each) for each in strokes if each not in known]:
                self._state.add(new)
            layer.visible = False

    def _show(self, is_wanted: bool = False) -> None:
        image, rois = self._state.image, self._state.rois
        if self._is_for_another_review and self.layer is not None:
            self._viewer.layers.remove(self.layer)
        self._is_for_another_review = False
        wanted = [(roi.id, stroke) for roi in rois for stroke in roi.strokes]
        if self.layer is None:
            if not (self._state.is_open and (wanted or is_wanted)):
                return
            self.layer, self._rows = self._blank_layer(), []
            self._style.invalidate()
            insert_above(self._viewer, image, self.layer, _RANK)
            on_move(image, self._follow_image)
        if self._read_timer.isActive():
            return  # It will show the review again.
        if _by_roi(wanted) != _by_roi([row[:2] for row in self._rows]):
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
            **placement(self._state.image, np.eye(3)),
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
            self.layer.add([_vertices_of(stroke) for _, stroke in wanted], shape_type=kinds)
        shapes = zip(wanted, self.layer.data, strict=True)
        self._number([_Row(*each, vertices.copy()) for each, vertices in shapes])
        self._is_writing = False

    def _number(self, rows: list[_Row]) -> None:
        """Give each shape its row's number, which survives whatever napari does to the others."""
        assert self.layer is not None
        self._rows = rows
        self._style.invalidate()
        self.layer.features["row"] = np.arange(len(rows))

    def _rows_of_shapes(self) -> list[_Row | None]:
        """Find each shape's row. A new shape has no number, or a copy of the selected one's."""
        assert self.layer is not None
        unclaimed = dict(enumerate(self._rows))
        return [unclaimed.pop(number, None) for number in self.layer.features["row"]]

    def _read(self) -> None:
        """Write what the user has drawn, moved or deleted into the review."""
        self._read_timer.stop()
        layer, state = self.layer, self._state
        if layer is None or not state.is_open or self._is_for_another_review:
            return
        rows, kept, new = self._rows_of_shapes(), {}, {}
        try:
            for index, (row, now) in enumerate(zip(rows, layer.data, strict=True)):
                if row and np.array_equal(row.vertices, now):
                    kept[index] = row
                elif stroke := _stroke_of(layer, index, state.image):
                    if row is None:
                        new[index] = stroke
                    else:
                        stroke = stroke.model_copy(update={"is_hole": row.stroke.is_hole})
                        kept[index] = _Row(row.roi_id, stroke, now.copy())
                else:
                    state.failed.emit(_NO_AREA)
            review = state.review
            if [row[:2] for row in kept.values()] != [row[:2] for row in self._rows]:
                review = review.with_strokes(_by_roi([row[:2] for row in kept.values()]))
            chosen = state.current.id if state.current else None
            for index, stroke in new.items():
                review, roi = self._with_new(review, stroke, chosen)
                kept[index] = _Row(roi.id, roi.strokes[-1], layer.data[index].copy())
                chosen = roi.id
        except HactError as error:
            state.failed.emit(str(error))
            review, kept, chosen = state.review, {}, None
        if len(kept) == layer.nshapes:
            self._number([kept[index] for index in sorted(kept)])
        else:
            self._rewrite([(each.id, stroke) for each in review.regions for stroke in each.strokes])
        if review is not state.review:
            state.update(review, choose=chosen)
        self._show_timer.start()

    def _with_new(self, review: Review, stroke: Stroke, chosen: UUID | None) -> tuple[Review, Roi]:
        if self._cuts_hole:
            roi = review.holed(stroke, chosen)
            return review.with_roi(roi), roi
        review = review.with_outlines([("", (stroke,))])
        return review, review.regions[-1]

    def _restyle(self) -> None:
        if self.layer is not None and self._state.is_open and not self._is_for_another_review:
            roi_ids = [row.roi_id if row else None for row in self._rows_of_shapes()]
            self._style.apply(self.layer, roi_ids)
            self.tags.follow(self.layer)

    def _on_data(self, event: Any) -> None:
        if not self._is_writing and event.action in ("added", "removed", "changed"):
            self._read_timer.start()

    def _on_selection(self, *_: Any) -> None:
        if self.layer is not None and self.layer.mode in ("select", "direct") and self.settled:
            rows = self._rows_of_shapes()
            selected = (rows[index] for index in self.layer.selected_data if index < len(rows))
            if chosen := [row for row in selected if row]:
                self._state.choose(chosen[-1].roi_id)

    def _on_mode(self, event: Any) -> None:
        """Holding the space bar pans, and must not end the hole."""
        self._cuts_hole &= event.mode in ("pan_zoom", "add_polygon", "add_polygon_lasso")

    def _on_zoom(self, _: Any) -> None:
        self._style_timer.start()

    def _follow_image(self, _: Any) -> None:
        if self.layer is not None and self._state.image is not None:
            follow(self._state.image, self.layer, np.eye(3))
            self._style_timer.start()

    def _on_review_opened(self) -> None:
        self._is_for_another_review = True

    def _on_removed(self, event: Any) -> None:
        """Deleting the layer deletes no region. It comes back when it is next needed."""
        if event.value is self.layer:
            self.layer = None
            self.tags.follow(None)


def _by_roi(strokes: list[tuple[UUID, Stroke]]) -> dict[UUID, tuple[Stroke, ...]]:
    grouped: dict[UUID, tuple[Stroke, ...]] = defaultdict(tuple)
    for roi_id, stroke in strokes:
        grouped[roi_id] += (stroke,)
    return dict(grouped)


def _stroke_of(layer: Shapes, index: int, image: Image) -> Stroke | None:
    """Convert a shape to a stroke, or to None if it is a line or has no area."""
    to_image = np.linalg.inv(to_world(image)) @ to_world(layer)
    # napari counts (row, column) from a pixel's centre, and outlines (x, y) from its corner.
    corners = transformed(to_image, np.asarray(layer.data[index], float)[:, -2:])[:, ::-1] + 0.5
    if layer.shape_type[index] not in _AREA_KINDS or len(corners) < 3:
        return None
    stroke = Stroke.checked({"kind": layer.shape_type[index], "corners": corners.round(3).tolist()})
    return stroke if stroke.area.area > 0 else None


def _vertices_of(stroke: Stroke) -> Floats:
    """Convert a stroke to a shape's vertices, simplified so that napari draws it quickly."""
    corners, tolerance = np.array(stroke.corners), 0.5
    while len(corners) > _MAX_SHOWN_CORNERS:
        corners = shapely.get_coordinates(shapely.simplify(shapely.LineString(corners), tolerance))
        tolerance *= 2
    return corners[:, ::-1] - 0.5


def user_shapes_layers(viewer: ViewerModel, image: Image | None) -> list[Shapes]:
    """Return the user's own visible Shapes layers that hold an area, the top one first.

    Layers beneath the image do not count: nobody can see them, and they belong to another image.
    """
    return [
        layer
        for layer in takewhile(lambda layer: layer is not image, reversed(viewer.layers))
        if isinstance(layer, Shapes) and layer.visible and RANK not in layer.metadata
        if set(layer.shape_type) & _AREA_KINDS
    ]


def strokes_in(layer: Shapes, image: Image) -> dict[int, Stroke]:
    strokes = {index: _stroke_of(layer, index, image) for index in range(layer.nshapes)}
    return {index: stroke for index, stroke in strokes.items() if stroke}
