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
    Scheduler,
    WorkerCount,
)
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.workers import started


def classify(
    inputs: Inputs,
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    roi: Roi = None,
    question: QuestionNumber = None,
    device: Device = "auto",
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    nuclei: NucleiSource = None,
) -> None:
    """Classify images or outlined regions, and write predictions.csv. A stopped run resumes."""
    from napari_hact.batch.inputs import find_inputs
    from napari_hact.batch.runs import WHOLE_IMAGE, classify_all, prediction_columns
    from napari_hact.exchange.files import write_table
    from napari_hact.exchange.outlines import read_outlines
    from napari_hact.models.model import load_model

    images = find_inputs(inputs, with_graphs=True)
    outlines = read_outlines(roi) if roi else WHOLE_IMAGE
    loaded = load_model(model, device)
    loaded = loaded.with_nuclei(nuclei) if nuclei else loaded
    loaded = loaded if question is None else loaded.asking(question)
    report = Report(len(images) * len(outlines))
    with started(workers, scheduler) as pool:
        rows = report.echo(classify_all(images, loaded, mpp, outlines, out, pool))
        write_table(out / "predictions.csv", prediction_columns(loaded), rows)
    typer.echo(f"Wrote {out / 'predictions.csv'}")
    report.exit()
