"""A review's nuclei, in full-resolution slide pixels, as the exports give them."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.findings import Findings
from napari_hact.images.grids import Floats, pixel_size


class NucleusRow(NamedTuple):
    x: float
    y: float
    tissue_region: int | None
    concepts: dict[str, float | None]
    evidence: dict[str, float]
    type: dict[str, str | float]
    """Empty unless the full HoVer-Net gave one."""


def nucleus_rows(findings: Findings) -> Iterator[NucleusRow]:
    nuclei, graphs = findings.nuclei, findings.graphs
    if nuclei is None:
        return
    centres = _in_slide_pixels(findings, nuclei.centroids_um[:, ::-1]).round(1).tolist()
    evidence = {
        name: each.nuclei.astype(float).round(4) for name, each in findings.evidence.items()
    }
    measures = {
        name: [None if np.isnan(each) else float(f"{each:.5g}") for each in values.tolist()]
        for name, values in findings.concepts.items()
    }
    for index, (x, y) in enumerate(centres):
        yield NucleusRow(
            x,
            y,
            (int(graphs.assignment[index]) + 1 or None) if graphs else None,
            {name: values[index] for name, values in measures.items()},
            {name: float(values[index]) for name, values in evidence.items()},
            {name: values[index].item() for name, values in nuclei.type_columns.items()},
        )


def nucleus_outlines(findings: Findings) -> list[BaseGeometry]:
    nuclei, outlines = findings.nuclei, []
    if nuclei is None:
        return []
    for number, (rows, columns) in enumerate(ndimage.find_objects(nuclei.labels), start=1):
        # A contour runs through the centres of marked points, so the pixels' corners are marked.
        inside = np.zeros((rows.stop - rows.start + 1, columns.stop - columns.start + 1), np.uint8)
        inside[:-1, :-1] = nuclei.labels[rows, columns] == number
        corners = cv2.dilate(inside, np.ones((2, 2)))
        contours, _ = cv2.findContours(
            corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(columns.start, rows.start)
        )
        outlines.append(shapely.Polygon(max(contours, key=cv2.contourArea)[:, 0]))
    step = nuclei.pixel_size[::-1]
    placed = shapely.transform(outlines, lambda xy: _in_slide_pixels(findings, xy * step).round(2))
    return list(shapely.make_valid(placed, method="structure", keep_collapsed=False))


def _in_slide_pixels(findings: Findings, xy_um: Floats) -> Floats:
    region = findings.region
    return xy_um / pixel_size(region.size_um, region.shape)[::-1] + region.origin[::-1]
