"""Each trial's graphs and signals. They are cached, as they outlast a graph network."""

from argparse import Namespace
from dataclasses import dataclass, replace

import numpy as np
import torch
from common import log_every
from runs import RUNS
from trials import Trial, all_trials

from napari_hact.analysis.stages import Stages
from napari_hact.graphs.tensors import ASSIGNMENT
from napari_hact.models.classifier import Prediction, predict
from napari_hact.models.embeddings import Embeddings
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.models.explainers import explain
from napari_hact.models.model import Model
from napari_hact.models.quality import Quality
from napari_hact.runtime.errors import RefusedError
from napari_hact.runtime.torch_libraries import HeteroData
from napari_hact.spec.architectures import HactSettings, MsRgcnSettings
from napari_hact.training.cache import cached
from napari_hact.training.variants import TYPED


@dataclass(frozen=True, eq=False)
class Record:
    trial: Trial
    graphs: dict[str, HeteroData]
    embeddings: Embeddings
    quality: Quality
    lesion: np.ndarray
    size_um: tuple[float, float]

    def prediction(self, model: Model) -> Prediction:
        graph = self.graphs[model.card.architecture.kind]
        return predict(model.classifier, graph, self.embeddings, self.quality, model.card)


def records(options: Namespace, run: str, model: Model) -> list[Record]:
    def make() -> list[Record]:
        found, log = [], log_every(60)
        for trial, region in all_trials(options.data, options.more, RUNS[run]):
            log(f"{run}: {len(found)} trials", 0)
            try:
                found.append(_record(trial, Stages(region), model))
            except RefusedError as reason:
                print(f"Refused: {trial}. {reason}")
        return found

    return cached(("trials", run, model.card.weights.encoder, model.card.preprocessing), make)


def logits_without_a_fifth(record: Record, model: Model, label: int) -> dict[str, np.ndarray]:
    """Without the superpixels with the most evidence by each explainer, and without random ones."""
    graph, network = record.graphs["hact"], model.classifier.network
    count = len(graph["tissue"].x)
    cell, superpixel = graph[ASSIGNMENT].edge_index

    def without(order: np.ndarray) -> np.ndarray:
        kept = {kind: torch.ones_like(x[:, 0], dtype=bool) for kind, x in graph.x_dict.items()}
        kept["tissue"][order[: count // 5]] = False
        kept["cell"][cell] = kept["tissue"][superpixel]
        return network(graph.subgraph(kept)).logits[0].cpu().numpy()

    shuffled = np.random.default_rng(0).permutation(count)
    heats = {
        title: explain(network, graph, name)[label].regions
        for name, title in EXPLAINER_NAMES.items()
    }
    # Superpixels that tie go in random order, and not from the top of the image down.
    orders = {
        title: shuffled[np.argsort(-heat[shuffled], kind="stable")] for title, heat in heats.items()
    }
    return {title: without(order) for title, order in (orders | {"Random": shuffled}).items()}


@torch.no_grad()
def _record(trial: Trial, stages: Stages, model: Model) -> Record:
    (stages := stages.using(model)).require_tissue()
    both = HactSettings(**TYPED["hact"]), MsRgcnSettings(**TYPED["ms-rgcn"])
    graphs = {
        each.kind: replace(stages, architecture=each).graph().as_hetero_data() for each in both
    }
    lesion, size_um = stages.lesion(model.card.task), stages.region.size_um
    return Record(trial, graphs, stages.embeddings(), stages.quality(), lesion, size_um)
