from napari_hact.cli.research import NucleiSource
from napari_hact.cli.shared import (
    Device,
    Inputs,
    ModelName,
    Mpp,
    Out,
    Report,
    SceneNumber,
    echo_note,
)
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.files import claimed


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
