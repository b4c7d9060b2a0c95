"""Showing a labelled case in the viewer, in place of the one shown before."""

import numpy as np
import shapely
from napari.layers import Layer
from napari.viewer import ViewerModel

from napari_hact.images.grids import pixel_size
from napari_hact.images.region import Region
from napari_hact.training.datasets.cases import Case
from napari_hact.viewer.opening import PATIENT, PIXEL_SIZE_FROM_FILE, SOURCE
from napari_hact.viewer.review.outline import outline_layer
from napari_hact.viewer.worker import Runner


class CaseView:
    def __init__(self, viewer: ViewerModel, runner: Runner) -> None:
        self._viewer, self.runner = viewer, runner
        self._shown: list[Layer] = []

    def open(self, case: Case) -> None:
        self.runner.start(lambda _: [case.read()], lambda region: self._show(case, region))

    def _show(self, case: Case, region: Region) -> None:
        viewer, step = self._viewer, tuple(pixel_size(region.size_um, region.shape).tolist())
        for layer in self._shown:
            if layer in viewer.layers:
                viewer.layers.remove(layer)
        # Other images would show around this one, as if they were part of it.
        for layer in viewer.layers:
            layer.visible = False
        details = {SOURCE: case.slide or str(case.path), PATIENT: case.patient}
        image = viewer.add_image(
            region.pixels,
            name=f"{case.label}: {case.name}",
            rgb=True,
            scale=step,
            units=("µm", "µm"),
            metadata=details | {PIXEL_SIZE_FROM_FILE: step},
        )
        self._shown = [image]
        if region.outline is not None:
            corners = [
                np.array(part.exterior.coords)[:-1, ::-1] / step - 0.5
                for part in shapely.get_parts(region.outline)
            ]
            outline = outline_layer(viewer, image, "Labelled outline")
            outline.add_polygons(corners)
            outline.selected_data = set(range(len(corners)))
            self._shown.append(outline)
        # Other images may be far larger, so the view is fitted to this one.
        viewer.scene.camera.center = tuple(np.divide(region.size_um, 2))
        viewer.scene.camera.zoom = 560 / max(region.size_um)
