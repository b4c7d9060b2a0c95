"""A scan as tables, GeoJSON and maps."""

from pathlib import Path

import imagecodecs
from shapely.geometry import mapping

from napari_hact.exchange.figures import overview_with_map
from napari_hact.exchange.files import write_table
from napari_hact.exchange.qupath import Feature, scan_features, write_features
from napari_hact.exchange.review_tables import Row, answer_cells
from napari_hact.images.picture import Picture
from napari_hact.review.scan import Scan, Window
from napari_hact.review.scan_colours import CLASS, LESION, SUSPICION, map_colours, map_names
from napari_hact.review.slide_map import Lesion, SlideMap
from napari_hact.runtime.files import replacing

_BOX = "x", "y", "width", "height"
_LESION_COLUMNS = "lesion", *_BOX, "extent_mm", "area_mm2", "n_windows", "n_in_detail", "answer"


def write_scan(scan: Scan, picture: Picture, folder: Path) -> None:
    slide = SlideMap(scan)
    _write_windows(scan, folder)
    _write_lesions(slide, folder)
    for name in (LESION, SUSPICION, CLASS):
        path = folder / f"{name.lower()}.png"
        if name not in map_names(slide):
            path.unlink(missing_ok=True)
            continue
        colours = map_colours(slide, name)
        pixels = overview_with_map(picture.overview, picture.shape, scan.box, colours)
        with replacing(path) as draft:
            draft.write_bytes(imagecodecs.png_encode(pixels))


def _write_windows(scan: Scan, folder: Path) -> None:
    ranks = {each.place: rank for rank, each in enumerate(scan.top_windows(), start=1)}
    probabilities = [f"p_{name}" for name in scan.model.classes]

    def row(window: Window) -> Row:
        box, suspicion = scan.box_of(window), scan.suspicion(window)
        cells = dict(zip(_BOX, (box.left, box.top, *box.shape[::-1]), strict=True)) | {
            "rank": ranks.get(window.place),
            "suspicion": suspicion and round(suspicion, 4),
            "model": scan.model.name,
            "look": "glance" if window.is_glanced else "detail" * bool(window.probabilities),
        }
        unsaid = dict.fromkeys(["prediction", *probabilities] * window.is_glanced)
        return cells | answer_cells(window) | unsaid

    columns = [*_BOX, "rank", "status", "prediction", "among", "suspicion", *probabilities]
    columns += ["n_nuclei", "tissue_mm2", "model", "message", "look"]
    write_table(folder / "windows.csv", columns, map(row, scan.windows))
    write_features(folder / "windows.geojson", scan_features(scan))


def _write_lesions(slide: SlideMap, folder: Path) -> None:
    table, outlines = folder / "lesions.csv", folder / "lesions.geojson"
    if slide.lesion is None:  # An empty table would say that there are none.
        for path in (table, outlines):
            path.unlink(missing_ok=True)
        return
    numbered = list(enumerate(slide.lesions, start=1))
    write_table(table, _LESION_COLUMNS, (_lesion_row(slide, *each) for each in numbered))
    write_features(outlines, (_lesion_feature(slide, *each) for each in numbered))


def _lesion_row(slide: SlideMap, number: int, lesion: Lesion) -> Row:
    left, top, right, bottom = map(round, lesion.outline.bounds)
    cells = (
        *(number, left, top, right - left, bottom - top),
        *(round(lesion.extent_mm, 2), round(lesion.area_mm2, 4)),
        *(len(lesion.windows), lesion.n_in_detail, slide.wording(lesion)),
    )
    return dict(zip(_LESION_COLUMNS, cells, strict=True))


def _lesion_feature(slide: SlideMap, number: int, lesion: Lesion) -> Feature:
    properties = {
        "objectType": "annotation",
        "name": f"Lesion {number}",
        "metadata": {"Answer": slide.wording(lesion)},
        "measurements": {
            "Extent mm": round(lesion.extent_mm, 2),
            "Area mm^2": round(lesion.area_mm2, 4),
            "Windows": len(lesion.windows),
            "Windows in detail": lesion.n_in_detail,
        },
    }
    return {"type": "Feature", "geometry": mapping(lesion.outline), "properties": properties}
