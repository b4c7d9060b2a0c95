"""InstanSeg's nuclei network alone, with random weights, on the pixels that ours reads."""

import torch
from timing import MPP, median_seconds, squares

import napari_hact
from napari_hact.backbone.tiling import network_input
from napari_hact.images.picture import Picture


def run(table, image, mpp, folder) -> None:
    table.section("The nuclei network alone: 0.25 mm² at 0.5 µm/px")
    try:
        from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet
    except ImportError:
        print("Install instanseg-torch to time it.")
        return
    regions = [Picture(each).region(MPP).at(0.5) for each in squares(image, mpp, 0.25, 5)]
    table.time(
        "Ours, with types",
        median_seconds(napari_hact.load_model(device="cpu").nuclei.maps, regions),
    )
    theirs = InstanSeg_UNet(3, [2, 2, 1]).eval().to(memory_format=torch.channels_last)
    batches = [network_input(each[None], torch.device("cpu")) for each in regions]
    with torch.inference_mode():
        table.time("InstanSeg", median_seconds(theirs, batches))
