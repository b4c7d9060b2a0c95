"""From a region to an answer and its maps."""

import torch

from napari_hact.analysis.result import Analysis
from napari_hact.analysis.stages import Stages
from napari_hact.analysis.streaming import analyse_streamed
from napari_hact.graphs.features import node_widths
from napari_hact.graphs.tensors import GraphTensors
from napari_hact.images.limits import MAX_AREA_MM2
from napari_hact.images.picture import Extent
from napari_hact.models.classifier import answer_for_stored, predict
from napari_hact.models.evidence import DEFAULT_EXPLAINER, Explainer
from napari_hact.models.explainers import explain, traced
from napari_hact.models.model import Model
from napari_hact.models.trust import may_be_another_organ
from napari_hact.runtime.errors import InputError, RefusedError, TooLargeError
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.spec.answer import Answer


@torch.no_grad()
def analyse(
    stages: Stages,
    model: Model,
    *,
    explainer: Explainer | None = DEFAULT_EXPLAINER,
    progress: Progress = silent,
) -> Analysis:
    """Classify a region with the settings of the model's card."""
    stages, card, classifier = stages.using(model), model.card, model.classifier
    # Crops take far longer than all the rest.
    early = part(progress, 0.0, 0.2 if card.architecture.features == "crops" else 1.0)
    early("Checking the tissue", 0.0)
    try:
        stages.require_tissue()
    except RefusedError as reason:
        return Analysis(Answer.of_error(reason), card, stages.maps())

    stages.find_all(part(early, 0.03, 0.85))
    embeddings, quality = stages.embeddings(), stages.quality()

    early("Building the graphs", 0.88)
    graph = stages.graph(part(progress, 0.2, 0.92))
    stages.tissue_classes()

    progress("Classifying", 0.92)
    is_explained = explainer and card.architecture.kind == "hact"
    output = traced(classifier.network, graph) if is_explained else None
    prediction = predict(classifier, graph, embeddings, quality, card, output)
    if not may_be_another_organ(card, prediction.signals):
        stages.lesion(card.task)
    by_class = explain(classifier.network, graph, explainer, part(progress, 0.92, 1.0), output)
    evidence = {list(card.classes)[index]: each for index, each in by_class.items()}
    maps = stages.maps(evidence=evidence)
    return Analysis.of(prediction, card, maps, graph)


def analyse_extent(
    extent: Extent,
    model: Model,
    *,
    explainer: Explainer | None = DEFAULT_EXPLAINER,
    progress: Progress = silent,
) -> Analysis:
    """Read the extent whole if it is small enough, or else stream it."""
    if is_streamed(extent, model):
        return analyse_streamed(extent, model, progress)
    stages = Stages(extent.read(model.card.preprocessing.stain.mpp))
    return analyse(stages, model, explainer=explainer, progress=progress)


def is_streamed(extent: Extent, model: Model) -> bool:
    if extent.span_mm2 > MAX_AREA_MM2 and model.card.architecture.kind == "hact":
        raise TooLargeError(
            f"The region spans {extent.span_mm2:,.1f} mm², over the limit of {MAX_AREA_MM2:g} mm² "
            "for HACT-Net. Scan it, outline a smaller one, or choose an MS-RGCN model."
        )
    return extent.span_mm2 > MAX_AREA_MM2


def analyse_graph(graph: GraphTensors, model: Model) -> Analysis:
    """Classify a graph that was built elsewhere."""
    card, architecture = model.card, model.card.architecture
    if architecture.kind != "hact":
        raise InputError(f"Graph files need a HACT-Net model, and {card.name} is not one.")
    widths = node_widths(architecture.features, card.preprocessing.encoder.widths)
    for kind, width in zip(("cell", "tissue"), widths, strict=True):
        if kind in architecture.node_types and graph[kind].x.shape[1:] != (width,):
            raise InputError(
                f"The {kind} graph has {graph[kind].x.shape[-1]} features, and {card.name} was "
                f"trained on {width}. Pass the --model that these graphs were built for."
            )
    stores = [graph[kind] for kind in graph.node_types]
    if architecture.needs_composition and any("composition" not in nodes for nodes in stores):
        raise InputError(
            f"The graphs have no nucleus types or tissue classes, which {card.name} was trained "
            "on. Pass the --model that these graphs were built for."
        )
    for nodes in stores:
        nodes.x = nodes.x.float()
    return Analysis(answer_for_stored(model.classifier, graph, card), card, tensors=graph)
