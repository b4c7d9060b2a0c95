"""One region through the Python API, on the GPU if there is one."""

import statistics
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from timing import MPP, median_seconds, seconds, squares

import napari_hact
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.backbone.building import blank_encoder
from napari_hact.graphs.composition import N_COMPOSITION
from napari_hact.graphs.structure import build_tile_grid
from napari_hact.graphs.tensors import tile_graph
from napari_hact.images.picture import Picture
from napari_hact.runtime.bundled import SECOND_OPINION
from napari_hact.runtime.weights import load_weights
from napari_hact.spec.encoders import N_SCALES

CORE_UM = 1150


def run(table, image, mpp, folder) -> None:
    warming, *regions = squares(image, mpp, 0.25, 8)
    first, second = napari_hact.load_model(), napari_hact.load_model(SECOND_OPINION)
    classify = partial(napari_hact.classify, mpp=MPP)
    table.section(f"Python: 0.25 mm² with {classify(warming).n_nuclei:,} nuclei, on {first.device}")
    table.time("napari_hact.classify", warm := median_seconds(classify, regions))
    runs = [stage_seconds(pixels, first, second) for pixels in regions]
    for stage in runs[0]:
        table.time(f"  {stage}", statistics.median(each[stage] for each in runs))
    table.time("The same without bfloat16", without_bfloat16(regions))
    small = squares(image, mpp, 0.01, 8)
    table.time("An outline of 0.01 mm²", median_seconds(classify, small))
    dense = [crowded(each, first) for each in regions[:3]]
    table.time(
        "Dense nuclei", median_seconds(classify, dense), f"{classify(dense[0]).n_nuclei:,} nuclei"
    )
    large = median_seconds(classify, squares(image, mpp, 2.5, 3))
    table.time("Ten times as large", large, f"{large / warm:.1f} times")
    table.time("MS-RGCN's graph network on a TMA core", core_seconds(second))


def stage_seconds(pixels, first, second) -> dict[str, float]:
    """One after another on all the cores, though `classify` runs some side by side."""
    stages = Stages(Picture(pixels).region(MPP)).using(first)
    names = "tissue", "normalised", "nuclei", "superpixels", "pyramid", "graph"
    spent = {name: seconds(getattr(stages, name)) for name in names}
    spent["class, evidence and lesion map"] = seconds(analyse, stages, first)
    return spent | {"the second model, after the first": seconds(analyse, stages, second)}


def without_bfloat16(regions) -> float:
    model = napari_hact.load_model()
    plain = load_weights(
        blank_encoder(model.card.preprocessing.encoder), model.file("encoder"), model.device
    )
    return median_seconds(
        partial(napari_hact.classify, mpp=MPP, model=replace(model, encoder=plain)), regions
    )


def crowded(pixels, model, side=100):
    """Its most crowded 25 µm, mirrored out to the same size."""
    centres = napari_hact.classify(pixels, MPP, model=model).nuclei.centroids_um / MPP
    places, counts = np.unique(centres // side, axis=0, return_counts=True)
    top, left = (places[counts.argmax()] * side).astype(int)
    piece = pixels[top : top + side, left : left + side]
    return np.pad(
        piece, [(0, n - m) for n, m in zip(pixels.shape, piece.shape, strict=True)], "reflect"
    )


@torch.no_grad()
def core_seconds(model) -> float:
    disc = np.hypot(*np.ogrid[-1:1:100j, -1:1:100j]) < 1
    grid = build_tile_grid(disc, (CORE_UM, CORE_UM), model.card.architecture.tile_um)
    width = model.card.preprocessing.encoder.widths[-1]
    features = torch.rand(len(grid.graph), N_SCALES, width, device=model.device)
    graph = tile_graph(grid, features, torch.rand(len(grid.graph), N_COMPOSITION))
    return median_seconds(lambda _: model.classifier.network(graph).logits.cpu(), range(30))
