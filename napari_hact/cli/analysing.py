"""The commands that show and analyse images: view, segment, classify and scan."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from napari_hact.cli.options import (
    Device,
    Inputs,
    ModelName,
    Mpp,
    NucleiSource,
    Out,
    QuestionNumber,
    Report,
    RoiFile,
    SceneNumber,
    Scheduler,
    WorkerCount,
    echo_note,
    progress_bar,
)
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import claimed
from napari_hact.runtime.workers import started
from napari_hact.viewer.display import NO_DISPLAY, has_display

_WRITE_SECONDS = 30


def view(
    image: Annotated[
        Path | None, typer.Argument(help="An image, a slide, a saved review or a folder of cases.")
    ] = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Show the bundled skin image with its graphs.")
    ] = False,
) -> None:
    """Open napari with the Review dock."""
    if not has_display():
        raise InputError(NO_DISPLAY)
    from napari_hact.viewer.launch import launch

    launch(image, sample=sample)


def segment(
    inputs: Inputs,
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    scene: SceneNumber = None,
    device: Device = "auto",
    nuclei: NucleiSource = None,
) -> None:
    """Write each image's nuclei and superpixels as label images, and a table of the nuclei."""
    from napari_hact.batch.inputs import each_scene, find_inputs
    from napari_hact.batch.runs import segment_all
    from napari_hact.models.model import load_model

    images = each_scene(find_inputs(inputs, note=echo_note), scene)
    loaded = load_model(model, device)
    loaded = loaded.with_nuclei(nuclei) if nuclei else loaded
    report = Report([item.title for item in images])
    with claimed(out):
        report.echo(segment_all(images, loaded, mpp, out))
    report.exit()


def classify(
    inputs: Inputs,
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    roi: RoiFile = None,
    question: QuestionNumber = None,
    scene: SceneNumber = None,
    device: Device = "auto",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    nuclei: NucleiSource = None,
) -> None:
    """Classify images or outlined regions, and write predictions.csv. A stopped run resumes."""
    from napari_hact.batch.inputs import each_scene, find_inputs
    from napari_hact.batch.runs import PREDICTIONS, WHOLE_IMAGE, classify_all
    from napari_hact.exchange.outlines import read_outlines
    from napari_hact.exchange.review_tables import row_in_words
    from napari_hact.models.model import load_model
    from napari_hact.spec.answer import ModelNote

    images = find_inputs(inputs, with_graphs=True, note=echo_note)
    # Outlines belong to one scene, and their file does not say which.
    images = images if roi and scene is None else each_scene(images, scene)
    outlines = read_outlines(roi) if roi else WHOLE_IMAGE
    loaded = load_model(model, device)
    loaded = loaded.with_nuclei(nuclei) if nuclei else loaded
    loaded = loaded if question is None else loaded.asking(question)
    names = [item.title for item in images for _ in outlines]
    report = Report(names, partial(row_in_words, ModelNote.of(loaded.card)))
    with claimed(out), started(workers, scheduler) as pool:
        report.echo(classify_all(images, loaded, mpp, outlines, out, pool))
    typer.echo(f"Wrote {out / PREDICTIONS}")
    report.exit()


def scan(
    slide: Annotated[Path, typer.Argument(help="A slide or a large image.", metavar="SLIDE")],
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    roi: RoiFile = None,
    scene: SceneNumber = None,
    device: Device = "auto",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    every_window: Annotated[
        bool, typer.Option("--every-window", help="Classify all the tissue in detail.")
    ] = False,
) -> None:
    """Map a slide, and classify its most suspicious places in detail. A stopped scan resumes."""
    import shapely

    from napari_hact.batch.scanning import scan_steps
    from napari_hact.exchange.outlines import read_outlines
    from napari_hact.exchange.scan_files import write_scan
    from napari_hact.images.reading import shared_picture
    from napari_hact.models.model import load_model
    from napari_hact.review.slide_map import SlideMap

    picture = shared_picture(slide, scene)
    areas = roi and shapely.GeometryCollection([each.on(picture) for each in read_outlines(roi)])
    extent, loaded = picture.extent(mpp, areas), load_model(model, device)
    with claimed(out):
        so_far, written = None, time.monotonic()
        try:
            with started(workers, scheduler) as pool, progress_bar() as progress:
                for so_far in scan_steps(extent, loaded, progress, pool, every_window=every_window):
                    if time.monotonic() - written > _WRITE_SECONDS:
                        write_scan(so_far, picture, out)
                        written = time.monotonic()
        finally:
            if so_far:
                write_scan(so_far, picture, out)
                typer.echo(so_far.summary())
                for each in SlideMap(so_far).findings():
                    left, top, *_ = (each.lesion or each).outline.bounds
                    typer.echo(f"{each.caption}, x {left:.0f}, y {top:.0f}: {each.wording}")
                ending = "" if so_far.is_complete else " The same command tries the rest."
                typer.echo(f"Wrote the results to {out}.{ending}")
