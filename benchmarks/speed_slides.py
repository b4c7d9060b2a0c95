"""Scanning and streaming slides, and a review's files."""

import csv

import numpy as np
import shapely
from made_slide import CELL, GLASS, write_slide
from timing import command, seconds

import napari_hact
from napari_hact.analysis.stages import Stages
from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei
from napari_hact.exchange.saved_review import read_review, write_review
from napari_hact.images.reading import read_picture
from napari_hact.review.classifying import results
from napari_hact.review.marks import strokes_of
from napari_hact.review.review import Review, Slide
from napari_hact.runtime.bundled import BUNDLED_MODELS, SECOND_OPINION
from napari_hact.runtime.progress import silent

WRITERS = {
    "save": write_review,
    "export for QuPath": write_review_geojson,
    "export the nuclei's table": write_nuclei,
    "report": write_report,
}


def made_slide(path, image, mpp, side, tissue):
    """`side` cells of 1.05 mm² each way, with tissue in a block of rows and columns."""
    layout = np.full((side, side), GLASS)
    layout[1 : 1 + tissue[0], 1 : 1 + tissue[1]] = 0
    write_slide(path, [read_picture(image).region(mpp).at(0.5)], layout, 0.5, aperio=True)
    return path


def run(table, image, mpp, folder) -> None:
    table.section("Slides")
    small = made_slide(folder / "small.svs", image, mpp, 4, (1, 2))
    large = made_slide(folder / "large.svs", image, mpp, 49, (2, 6))
    for name, path in (("8,000", small), ("100,000", large)):
        spent, peak = command("scan", path, "--out", folder)
        with (folder / "windows.csv").open(encoding="utf-8") as file:
            area = sum(float(row["tissue_mm2"] or 0) for row in csv.DictReader(file))
        table.time(f"scan: {name} pixels square, {area:.0f} mm² of tissue", spent, f"{peak:.1f} GB")
    spent, peak = command("scan", large, "--every-window", "--out", folder)
    table.time("scan: then the rest of the larger in detail", spent, f"{peak:.1f} GB")
    spent, peak = command("classify", large, "--model", SECOND_OPINION, "--out", folder)
    table.time("MS-RGCN on all of the larger, as one graph", spent, f"{peak:.1f} GB")

    for count in (1, 30):
        review = classified_review(large, count)
        nuclei = sum(each.result.opinions[0].n_nuclei for each in review.regions)
        table.section(f"A review of {count} x 0.25 mm², with {nuclei:,} nuclei")
        for name, write in WRITERS.items():
            spent = seconds(write, review, path := folder / name)
            table.time(name, spent, f"{path.stat().st_size / 1e6:.1f} MB")
        table.time("reopen", seconds(read_review, folder / "save"))


def classified_review(path, count) -> Review:
    picture, models = read_picture(path), [napari_hact.load_model(n) for n in BUNDLED_MODELS[:2]]
    corners = CELL + 1000 * np.column_stack(np.divmod(np.arange(count), 4))
    outlines = [("", strokes_of(shapely.box(*each, *each + 1000))) for each in corners]
    review = Review(slide=Slide.of(picture, path.name), pixel_size=picture.pixel_size)
    for region in review.with_outlines(outlines).regions:
        *_, (result, _) = results(
            region, picture.extent(None, region.outline), models, Stages, silent
        )
        review = review.with_roi(region.model_copy(update={"result": result}))
    return review
