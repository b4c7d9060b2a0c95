"""Starting napari with the Review dock."""

import gc
from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QCoreApplication

from napari_hact.runtime.errors import InputError
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.overlays import Subject
from napari_hact.viewer.pipeline.jobs import Outcome, Stage, run_stage
from napari_hact.viewer.review.dock import ReviewDock

_ON_SHOW = drawing.NUCLEI, drawing.CELL_GRAPH, drawing.TISSUE_GRAPH


def launch(path: Path | None, *, sample: bool) -> None:
    if path and not path.exists():
        raise InputError(f"There is no {path}.")
    viewer = napari.Viewer()
    frame, dock = viewer.window.add_plugin_dock_widget("napari-hact", "Review")
    window = frame.window()
    # Resizing acts at once, so the image is fitted to the canvas that it will have.
    window.resize(window.screen().availableSize())
    window.showMaximized()
    QCoreApplication.processEvents()
    # napari collects garbage whenever a layer is removed. What exists by now need not be searched.
    gc.freeze()
    if sample:
        viewer.open_sample("napari-hact", "skin")
    if path:
        dock.open(path)
    elif sample:
        show_graphs(dock)
    napari.run()


def show_graphs(dock: ReviewDock) -> None:
    """Show the image's typed nuclei and its graphs, without asking a model for a class."""
    session, image = dock.session, dock.picker.image
    if session.state.current and session.state.current.result:  # From an earlier visit.
        for toggle in _ON_SHOW:
            session.overlays.set_shown(toggle, True)
        return

    def show(outcome: Outcome) -> None:
        # The checkboxes are left as they were, so these will not cover the first evidence.
        drawings = [replace(x, is_always_shown=x.toggle in _ON_SHOW) for x in outcome.drawings]
        if session.overlays.owner is None:
            session.overlays.draw(image, drawings)
            session.overlays.subject = Subject(image, outcome.maps)

    extent, maker = dock.picker.whole_extent(), session.stages_maker(image)
    work = partial(run_stage, Stage.GRAPHS, {}, None, "", session.device)
    dock.runner.start(partial(work, lambda mpp: maker(extent.read(mpp))), show)
