"""A scan as a table, GeoJSON and maps."""

from pathlib import Path

import imagecodecs

from napari_hact.exchange.figures import overview_with_map
from napari_hact.exchange.files import write_table
from napari_hact.exchange.qupath import scan_features, write_features
from napari_hact.exchange.review_tables import Row, answer_cells
from napari_hact.images.picture import Picture
from napari_hact.review.colouring import class_map, suspicion_map
from napari_hact.review.scan import Scan, Window
from napari_hact.runtime.files import replacing


def write_scan(scan: Scan, picture: Picture, folder: Path) -> None:
    ranks = {(each.row, each.column): rank for rank, each in enumerate(scan.top_windows(), start=1)}

    def row(window: Window) -> Row:
        box, suspicion = scan.box_of(window), scan.suspicion(window)
        return {
            "x": box.left,
            "y": box.top,
            "width": box.shape[1],
            "height": box.shape[0],
            "rank": ranks.get((window.row, window.column)),
            "suspicion": suspicion and round(suspicion, 4),
            "model": scan.model.name,
        } | answer_cells(window)

    columns = ["x", "y", "width", "height", "rank", "status", "prediction", "among", "suspicion"]
    columns += [f"p_{name}" for name in scan.model.classes]
    columns += ["n_nuclei", "tissue_mm2", "model", "message"]
    write_table(folder / "windows.csv", columns, map(row, scan.windows))
    write_features(folder / "windows.geojson", scan_features(scan))
    maps = {"class": class_map} | ({"suspicion": suspicion_map} if scan.weights else {})
    (folder / "suspicion.png").unlink(missing_ok=True)
    for name, draw in maps.items():
        pixels = overview_with_map(picture.overview, picture.shape, scan.box, draw(scan))
        with replacing(folder / f"{name}.png") as draft:
            draft.write_bytes(imagecodecs.png_encode(pixels))
