"""From a region to a class."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_hact.analysis.result import Analysis
from napari_hact.analysis.stages import Stages
from napari_hact.entities.tissue import require_area
from napari_hact.graphs.features import hact_graph, multiscale_graph
from napari_hact.graphs.multiscale import build_tile_grid
from napari_hact.models.evidence import graph_grad_cam
from napari_hact.models.familiarity import appearance, fine_detail, typical_nucleus_um2
from napari_hact.models.hact_net import HactNet
from napari_hact.models.model import Model
from napari_hact.models.trust import Signals, judge
from napari_hact.runtime.errors import ModelError, RefusedError
from napari_hact.runtime.progress import Progress, part, silent


@torch.no_grad()
def analyse(
    stages: Stages, model: Model, *, explain: bool = True, progress: Progress = silent
) -> Analysis:
    """Classify a region with the settings of the model's card."""
    card, settings, network = model.card, model.card.preprocessing, model.classifier.network
    progress("Checking the tissue", 0.0)
    try:
        require_area(stages.region.area_mm2)
        require_area(stages.tissue_mm2())
    except RefusedError as reason:
        return Analysis("refused", str(reason), card)
    progress("Normalising the stain", 0.03)
    stages.normalised(settings.stain)
    stages.nuclei(settings, model.nuclei, part(progress, 0.06, 0.5))
    pyramid = stages.pyramid(settings, model.encoder, part(progress, 0.55, 0.8))

    if isinstance(network, HactNet):
        progress("Finding tissue regions", 0.8)
        regions = stages.regions(settings)
        progress("Building the graphs", 0.88)
        hierarchy = stages.hierarchy(settings, model.nuclei)
        graph = hact_graph(hierarchy, pyramid)
        progress("Classifying", 0.92)
        evidence = graph_grad_cam(network, graph) if explain else []
        return replace(
            _answer(stages, model, network(graph).logits),
            regions=regions,
            hierarchy=hierarchy,
            evidence=dict(zip(card.classes, evidence, strict=explain)),
        )
    progress("Classifying", 0.9)
    tiles = build_tile_grid(stages.tissue(), stages.region.size_um, network.tile_um)
    logits, attention = network(multiscale_graph(tiles, pyramid))
    return replace(_answer(stages, model, logits), tiles=tiles, attention=attention.cpu().numpy())


def _answer(stages: Stages, model: Model, logits: Tensor) -> Analysis:
    card, settings = model.card, model.card.preprocessing
    if not logits.isfinite().all():
        raise ModelError(f"The model {card.name} gave scores that are not numbers.")
    probabilities = (logits[0].cpu().double() / card.trust.temperature).softmax(dim=0).tolist()
    normalised, nuclei = stages.normalised(settings.stain), stages.nuclei(settings, model.nuclei)
    tiles = appearance(stages.tissue(), stages.pyramid(settings, model.encoder))
    signals = Signals(
        novelty=model.classifier.familiarity.novelty(tiles),
        fine_detail=fine_detail(normalised, stages.tissue()),
        nucleus_um2=typical_nucleus_um2(nuclei),
        tissue_mm2=stages.tissue_mm2(),
        mpp=stages.region.mpp,
    )
    return Analysis(
        *judge(card, max(probabilities), signals),
        card,
        probabilities=dict(zip(card.classes, probabilities, strict=True)),
        signals=signals,
        normalised=normalised,
        nuclei=nuclei,
    )
