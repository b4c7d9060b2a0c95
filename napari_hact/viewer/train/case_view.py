"""Showing a labelled case in the viewer, in place of the one shown before."""

import shapely
from napari.layers import Layer
from napari.viewer import ViewerModel

from napari_hact.images.grids import pixel_size
from napari_hact.images.region import Region
from napari_hact.training.datasets.cases import Case
from napari_hact.viewer.state.placement import zoom_to
from napari_hact.viewer.state.reader import OUTLINE, PATIENT, PIXEL_SIZE_FROM_FILE, SOURCE
from napari_hact.viewer.worker import Runner


class CaseView:
    def __init__(self, viewer: ViewerModel, runner: Runner) -> None:
        self._viewer, self.runner = viewer, runner
        self._shown: Layer | None = None

    def open(self, case: Case) -> None:
        self.runner.start(lambda _: [case.read()], lambda region: self._show(case, region))

    def _show(self, case: Case, region: Region) -> None:
        viewer, step = self._viewer, tuple(pixel_size(region.size_um, region.pixels.shape).tolist())
        if self._shown in viewer.layers:
            viewer.layers.remove(self._shown)
        # Other images would show around this one, as if they were part of it.
        for layer in viewer.layers:
            layer.visible = False
        details = {SOURCE: case.slide or str(case.path), PATIENT: case.patient}
        outline = region.outline and shapely.transform(region.outline, lambda xy: xy / step[::-1])
        image = viewer.add_image(
            region.pixels,
            name=f"{case.label}: {case.name}",
            rgb=True,
            scale=step,
            units=("µm", "µm"),
            metadata=details | {PIXEL_SIZE_FROM_FILE: step, OUTLINE: outline},
        )
        self._shown = image
        zoom_to(viewer, image, (0, 0, *region.pixels.shape[1::-1]))
