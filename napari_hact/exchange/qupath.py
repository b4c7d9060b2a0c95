"""Writing GeoJSON that QuPath opens with its classes and measurements."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import shapely
from PIL import ImageColor
from shapely.geometry import mapping
from shapely.geometry.base import BaseGeometry

from napari_hact.exchange.review_tables import (
    among_cell,
    measurement_cells,
    nucleus_outlines,
    nucleus_rows,
)
from napari_hact.images.outlines import Plane
from napari_hact.review.colouring import colour_of, type_colours
from napari_hact.review.result import Result
from napari_hact.review.review import Review, Roi
from napari_hact.review.scan import Scan, Window
from napari_hact.runtime.files import replacing
from napari_hact.spec.answer import Answer, ModelNote

type Feature = dict[str, Any]

_NUCLEUS = "Nucleus", "#00e5a0"


def write_review_geojson(review: Review, path: Path, plane: Plane | None = None) -> None:
    """`plane` is that of a stack on which the review was made."""
    # QuPath puts it in the geometry, and leaves out the first. A channel of -1 is all of them.
    place = {"plane": {"c": -1, **plane._asdict()}} if plane and any(plane) else {}
    features = _review_features(review)
    write_features(path, (each | {"geometry": each["geometry"] | place} for each in features))


def write_features(path: Path, features: Iterable[Feature]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, feature in enumerate(features):
            file.write((",\n" if index else "\n") + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")


def scan_features(scan: Scan) -> Iterator[Feature]:
    """Windows are tiles. The top ones are also annotations, which `--roi` and the dock read."""

    def feature(window: Window, kind: str, **more: object) -> Feature:
        measurements = _measurements(window) | {"Suspicion": scan.suspicion(window)}
        box = shapely.box(*scan.box_of(window))
        return _feature(kind, box, _class(window, scan.model), measurements, **more)

    for rank, window in enumerate(scan.top_windows(), start=1):
        yield feature(window, "annotation", name=f"Scan {rank}")
    for window in scan.windows:
        notes = {"metadata": {"Message": window.message}} if window.is_unjudged else {}
        if not window.is_bare:
            yield feature(window, "tile", **notes)


def _review_features(review: Review) -> Iterator[Feature]:
    blinded, case = review.as_blinded(), review.case_reading.name
    for roi, then in zip(review.regions, blinded.regions, strict=True):
        result = review.fresh_result(roi)
        if (outline := review.area_of(roi)).area > 0:
            notes = {"Case diagnosis": case, "Blinded diagnosis": blinded.reading(then).name}
            yield _annotation(review, roi, outline, notes)
        if result:
            yield from _nuclei(roi, result)
    if scan := review.fresh_scan:
        yield from (
            each for each in scan_features(scan) if each["properties"]["objectType"] == "tile"
        )


def _annotation(review: Review, roi: Roi, outline: BaseGeometry, more: dict[str, str]) -> Feature:
    reading = review.reading(roi)
    notes = {"Diagnosis": reading.name, "Comment": roi.comment, **more}
    notes |= {"Agreement": reading.verdict or "", "Status": review.status(roi)}
    named, measurements = None, {}
    if result := review.fresh_result(roi):
        first = result.opinions[0]
        notes["Model"], measurements = first.model.name, _measurements(first)
        if first.probabilities:
            named = _class(first, first.model)
        if first.is_meaningful:
            notes |= {"Prediction": first.says.label, "Among": among_cell(first.among)}
        if result.second:
            measurements |= _probabilities(result.second, "Second opinion p")
        measurements |= measurement_cells(result.measurements)
    if reading.name.strip():
        named = " ".join(reading.name.split()), reading.colour
    metadata = {name: text for name, text in notes.items() if text}
    feature = _feature(
        "annotation", outline, named, measurements, name=roi.title, metadata=metadata
    )
    return feature | {"id": str(roi.id)}


def _nuclei(roi: Roi, result: Result) -> Iterator[Feature]:
    maps = result.maps()
    colours = type_colours(maps.nuclei.types if maps.nuclei else None)
    for outline, row in zip(nucleus_outlines(maps), nucleus_rows(maps), strict=True):
        measurements: dict[str, Any] = {
            "Region": roi.number,
            "Tissue region": row.tissue_region,
            **row.concepts,
            **{f"Evidence for {name}": value for name, value in row.evidence.items()},
            "Type confidence": row.type.get("type_confidence"),
        }
        name = str(row.type.get("type", ""))
        kind = (name, colours[name]) if name else _NUCLEUS
        yield _feature("detection", outline, kind, measurements)


def _class(answer: Answer, model: ModelNote) -> tuple[str, str]:
    return answer.headline(model).label, colour_of(answer, model)


def _probabilities(answer: Answer, prefix: str) -> dict[str, float | None]:
    named = answer.probabilities if answer.is_meaningful else {}
    return {f"{prefix} {name}": round(p, 6) for name, p in named.items()}


def _measurements(answer: Answer) -> dict[str, float | None]:
    counts = {"Nuclei": answer.n_nuclei, "Tissue mm^2": answer.tissue_mm2}
    return _probabilities(answer, "p") | counts


def _feature(
    kind: str,
    geometry: BaseGeometry,
    named: tuple[str, str] | None,
    measurements: Mapping[str, float | None],
    **more: object,
) -> Feature:
    properties = {"objectType": kind, **more}
    if named:
        properties["classification"] = {"name": named[0], "color": ImageColor.getrgb(named[1])}
    properties["measurements"] = {
        k: value for k, value in measurements.items() if value is not None
    }
    return {"type": "Feature", "geometry": mapping(geometry), "properties": properties}
