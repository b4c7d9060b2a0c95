"""Scans with maps that are known, whatever the bundled models say."""

import numpy as np
from made_answers import CLASSES, GROUPS, answer_fields

from napari_hact.review.scan import Scan, Window
from napari_hact.spec.answer import ModelNote


def made_scan(model, kinds, lesion, tissue=None, mpp=2.0):
    """Windows of 0.5 mm, with a kind of answer or "glanced" for each, under maps of 50 µm."""
    grid, side = np.shape(kinds), round(500 / mpp)
    tissue = np.ones(lesion.shape, bool) if tissue is None else tissue
    plan = Scan(
        model=ModelNote.of(model.card).model_copy(update={"groups": GROUPS}),
        pixel_size=(mpp, mpp),
        box=(0, 0, side * grid[1], side * grid[0]),
        grid=grid,
        planned=np.size(kinds),
        cells=(10, 10),
    )

    def window(row, column):
        kind, own = kinds[row][column], np.s_[10 * row : 10 * row + 10, 10 * column :]
        glance = answer_fields("no carcinoma") | {"among": CLASSES, "is_glanced": True}
        answer = glance if kind == "glanced" else answer_fields(kind)
        maps = plan.stored_maps(tissue[own][:, :10], lesion[own][:, :10])
        return Window(row=row, column=column, message=kind, tissue_mm2=0.25, **answer, **maps)

    return Scan(**dict(plan) | {"windows": [window(*each) for each in np.ndindex(grid)]})
