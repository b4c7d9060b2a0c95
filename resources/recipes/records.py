"""What the models say of each trial. The graphs are kept, as they outlast a graph network."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from common import log_every
from torch_geometric.data import HeteroData

from napari_hact.analysis.stages import Stages
from napari_hact.graphs.features import ASSIGNMENT
from napari_hact.images.region import Region
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.models.explainers import explain
from napari_hact.models.familiarity import appearance
from napari_hact.models.graphing import graph_for
from napari_hact.models.hact_net import HactSettings
from napari_hact.models.model import Model
from napari_hact.models.ms_rgcn import MsRgcnSettings
from napari_hact.models.prediction import Prediction, predict
from napari_hact.models.trust import Facts
from napari_hact.runtime.errors import RefusedError
from napari_hact.training.cache import cached
from napari_hact.training.datasets.cases import Case


@dataclass(frozen=True, eq=False)
class Trial:
    kind: str
    case: Case | None
    graphs: dict[str, HeteroData]
    looks: torch.Tensor
    facts: Facts
    mean_feature: torch.Tensor

    def prediction(self, model: Model) -> Prediction:
        graph = self.graphs[model.card.architecture.kind].to(model.device)
        return predict(model.classifier, graph, self.looks, self.facts)


def encoded_trials(
    name: str, regions: Iterable[tuple[str, Case | None, Region]], model: Model
) -> list[Trial]:
    def make() -> list[Trial]:
        trials, log = [], log_every(30)
        for kind, case, region in regions:
            log(f"{name}: {len(trials)} trials", 0)
            try:
                trials.append(_trial(kind, case, Stages(region), model))
            except RefusedError as reason:
                print(f"Refused, {kind}: {reason}")
        return trials

    return cached(("trials", name, model.card.weights.encoder), make)


def logits_without_a_fifth(trial: Trial, model: Model, label: int) -> dict[str, np.ndarray]:
    """Without the regions with the most evidence by each explainer, and without random ones."""
    graph, network = trial.graphs["hact"], model.classifier.network
    count = len(graph["tissue"].x)
    cell, region = graph[ASSIGNMENT].edge_index

    def without(order: np.ndarray) -> np.ndarray:
        kept = {kind: torch.ones_like(x[:, 0], dtype=bool) for kind, x in graph.x_dict.items()}
        kept["tissue"][order[: count // 5]] = False
        kept["cell"][cell] = kept["tissue"][region]
        return network(graph.subgraph(kept)).logits[0].cpu().numpy()

    shuffled = np.random.default_rng(0).permutation(count)
    heats = {
        title: explain(network, graph, name)[label].regions
        for name, title in EXPLAINER_NAMES.items()
    }
    # Regions that tie go in random order, and not from the top of the image down.
    orders = {
        title: shuffled[np.argsort(-heat[shuffled], kind="stable")] for title, heat in heats.items()
    }
    return {title: without(order) for title, order in (orders | {"Random": shuffled}).items()}


def _trial(kind: str, case: Case | None, stages: Stages, model: Model) -> Trial:
    settings = model.card.preprocessing
    stages.require_tissue()
    pyramid = stages.pyramid(settings, model.encoder)
    hierarchy, material = partial(stages.hierarchy, settings, model.nuclei), stages.material(model)
    graphs = {
        each.kind: graph_for(each, material, stages.tissue(), hierarchy)
        for each in (HactSettings(), MsRgcnSettings())
    }
    means = [view.maps[-1].mean(dim=(1, 2)) for views in pyramid for view in views]
    looks, facts = appearance(stages.tissue(), pyramid), stages.facts(settings, model.nuclei)
    return Trial(kind, case, graphs, looks, facts, torch.cat(means).mean(dim=0))
