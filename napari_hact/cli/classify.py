from functools import partial

import typer

from napari_hact.cli.research import NucleiSource
from napari_hact.cli.shared import (
    Device,
    Inputs,
    ModelName,
    Mpp,
    Out,
    QuestionNumber,
    Report,
    Roi,
    SceneNumber,
    Scheduler,
    WorkerCount,
    echo_note,
)
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.files import claimed
from napari_hact.runtime.workers import started


def classify(
    inputs: Inputs,
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    roi: Roi = None,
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
