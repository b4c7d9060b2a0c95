from napari_hact.cli.research import NucleiSource
from napari_hact.cli.shared import Device, Inputs, ModelName, Mpp, Out, Report
from napari_hact.runtime.bundled import DEFAULT_MODEL


def segment(
    inputs: Inputs,
    out: Out,
    mpp: Mpp = None,
    model: ModelName = DEFAULT_MODEL,
    device: Device = "auto",
    nuclei: NucleiSource = None,
) -> None:
    """Write each image's nuclei and tissue regions as label images."""
    from napari_hact.batch.inputs import find_inputs
    from napari_hact.batch.runs import segment_all
    from napari_hact.models.model import load_model

    images = find_inputs(inputs)
    loaded = load_model(model, device)
    loaded = loaded.with_nuclei(nuclei) if nuclei else loaded
    out.mkdir(parents=True, exist_ok=True)
    report = Report(len(images))
    list(report.echo(segment_all(images, loaded, mpp, out)))
    report.exit()
