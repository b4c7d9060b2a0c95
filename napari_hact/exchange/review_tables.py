"""A review's regions and nuclei as rows, in full-resolution slide pixels, and as tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.maps import Maps
from napari_hact.analysis.measurements import MEASURES
from napari_hact.entities.concepts import CONCEPTS
from napari_hact.entities.segmentation import TYPE_COLUMNS
from napari_hact.exchange.files import write_table
from napari_hact.images.grids import Floats, pixel_size
from napari_hact.review.diagnoses import Reading
from napari_hact.review.review import Review
from napari_hact.spec.answer import Answer, ModelNote

type Row = dict[str, Any]

_LAST = "n_nuclei", "tissue_mm2", "model", "message"
_SECOND = "second_model", "second_status", "second_prediction", "second_among"
_READING = "diagnosis_class", "agreement", "blinded_diagnosis", "blinded_agreement"
_CASE = "case_diagnosis", "case_headline", *(f"case_{name}" for name in _READING), "committed"


def among_cell(among: Sequence[str]) -> str:
    return "|".join(among)


def answer_cells(answer: Answer) -> Row:
    return {
        "status": answer.status,
        "prediction": answer.prediction,
        "among": among_cell(answer.among),
        **{f"p_{name}": round(p, 8) for name, p in answer.probabilities.items()},
        "n_nuclei": answer.n_nuclei,
        "tissue_mm2": answer.tissue_mm2 and round(answer.tissue_mm2, 4),
        "message": answer.message,
    }


def measurement_cells(measurements: Mapping[str, float]) -> Row:
    """Counts are whole numbers."""
    return {name: x if MEASURES[name].unit else round(x) for name, x in measurements.items()}


def row_in_words(model: ModelNote, row: Row) -> str:
    """The headline of a row of `answer_cells`, or else why there is none."""
    if row["status"] not in ("ok", "uncertain"):
        return row["message"]
    named = {name: row[f"p_{name}"] for name in model.classes}
    among = tuple(name for name in named if f"|{name}|" in f"|{row['among']}|")
    return Answer(status=row["status"], message="", probabilities=named, among=among).summary(model)


def region_rows(review: Review) -> Iterator[Row]:
    """A case that has a diagnosis or a scan, but no region, gets a row all the same."""
    blinded = review.as_blinded()
    case = {"image": review.slide.name} | _case_cells(review, blinded)
    if not review.regions and (case["case_diagnosis"] or case["case_headline"]):
        yield case
    for roi, then in zip(review.regions, blinded.regions, strict=True):
        row = case | {"region": roi.title, "status": review.status(roi), "comment": roi.comment}
        row |= _reading_cells(review.reading(roi), blinded.reading(then))
        if result := review.fresh_result(roi):
            first, *others = result.opinions
            row |= answer_cells(first) | {"model": first.model.name, "headline": first.wording}
            row |= measurement_cells(result.measurements)
            for other in others:
                cells = other.model.name, other.status, other.prediction, among_cell(other.among)
                row |= zip(_SECOND, cells, strict=True)
        yield row


def _reading_cells(now: Reading, blinded: Reading) -> Row:
    cells = now.label, now.verdict, blinded.name, blinded.verdict
    return {"diagnosis": now.name} | dict(zip(_READING, cells, strict=True))


def _case_cells(review: Review, blinded: Review) -> Row:
    reading = review.case_reading
    cells = _reading_cells(reading, blinded.case_reading) | {"headline": reading.answered}
    committed = review.commitment and review.commitment.at.isoformat(timespec="seconds")
    return {f"case_{name}": cell for name, cell in cells.items()} | {"committed": committed}


def write_region_table(path: Path, rows: Sequence[Row], first: Sequence[str] = ()) -> None:
    """Regions may have been classified by models with different classes."""
    classes = dict.fromkeys(name for row in rows for name in row if name.startswith("p_"))
    leading = "image", *first, "region", "diagnosis", "comment", "status", "prediction", "among"
    later = *_LAST, *_SECOND, *_READING, *_CASE, "headline", *MEASURES
    write_table(path, [*leading, *classes, *later], rows)


def write_regions(review: Review, path: Path) -> None:
    write_region_table(path, list(region_rows(review)))


def write_nuclei(review: Review, path: Path) -> None:
    fresh = [(each, result) for each in review.regions if (result := review.fresh_result(each))]
    classes = dict.fromkeys(
        name for _, result in fresh for name in result.opinions[0].model.classes
    )
    columns = ["image", "region", "nucleus", "x", "y", "tissue_region"]
    rows = (
        dict(zip(columns, (review.slide.name, roi.title, number, *row[:3]), strict=True))
        | row.concepts
        | row.type
        | {"tissue_class": row.tissue_class}
        | {f"evidence_{name}": value for name, value in row.evidence.items()}
        for roi, result in fresh
        for number, row in enumerate(nucleus_rows(result.maps()), start=1)
    )
    evidence = (f"evidence_{name}" for name in classes)
    write_table(path, [*columns, *CONCEPTS, *evidence, *TYPE_COLUMNS, "tissue_class"], rows)


class NucleusRow(NamedTuple):
    x: float
    y: float
    tissue_region: int | None
    concepts: dict[str, float | None]
    evidence: dict[str, float]
    type: dict[str, str | float]
    """Empty if the nuclei network gives none."""
    tissue_class: str | None
    """That of its superpixel."""


def nucleus_rows(maps: Maps) -> Iterator[NucleusRow]:
    nuclei, graphs, classes = maps.nuclei, maps.hierarchy, maps.tissue_classes
    if nuclei is None:
        return
    centres = _in_slide_pixels(maps, nuclei.centroids_um[:, ::-1]).round(1).tolist()
    evidence = {name: each.nuclei.astype(float).round(4) for name, each in maps.evidence.items()}
    measures = {
        name: [None if np.isnan(each) else float(f"{each:.5g}") for each in values.tolist()]
        for name, values in maps.concepts.items()
    }
    for index, (x, y) in enumerate(centres):
        superpixel = (int(graphs.assignment[index]) + 1 or None) if graphs else None
        yield NucleusRow(
            x,
            y,
            superpixel,
            {name: values[index] for name, values in measures.items()},
            {name: float(values[index]) for name, values in evidence.items()},
            {name: values[index].item() for name, values in nuclei.type_columns.items()},
            str(classes.names[superpixel - 1]) if classes and superpixel else None,
        )


def nucleus_outlines(maps: Maps) -> list[BaseGeometry]:
    nuclei, outlines = maps.nuclei, []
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
    placed = shapely.transform(outlines, lambda xy: _in_slide_pixels(maps, xy * step).round(2))
    return list(shapely.make_valid(placed, method="structure", keep_collapsed=False))


def _in_slide_pixels(maps: Maps, xy_um: Floats) -> Floats:
    region = maps.region
    return xy_um / pixel_size(region.size_um, region.shape)[::-1] + region.origin[::-1]
