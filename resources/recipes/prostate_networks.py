"""One run's pattern head, fitted to patches, and its MS-RGCN, fitted to mosaics of them."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import log_every
from networks import LICENCE
from numpy.random import Generator
from prostate_cores import BLOCK, GRADE_OF_PATTERN, Mosaics, random_shape
from prostate_patches import FEATURES, TILE_UM, Crop
from torch import Tensor
from torch.nn import functional

from napari_hact.entities.tissue import unchecked_tissue
from napari_hact.models.classifier import blank_classifier
from napari_hact.models.layers import aggregate
from napari_hact.models.model import Model
from napari_hact.models.ms_rgcn import graph_of_each_tile
from napari_hact.models.patterns import PatternHead
from napari_hact.models.quality import Quality
from napari_hact.runtime.bundled import PROSTATE_MODEL
from napari_hact.runtime.torch_libraries import Batch
from napari_hact.spec.architectures import MsRgcnSettings
from napari_hact.spec.card import ModelCard
from napari_hact.spec.encoders import TISSUE
from napari_hact.spec.folder import write_card
from napari_hact.training.datasets.near_duplicates import signature_of
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.features.encoding import Encoded, Example
from napari_hact.training.fit.calibration import unvalidated
from napari_hact.training.fit.loop import Hooks, Schedule, fit
from napari_hact.training.model_folder import write_weights
from napari_hact.training.splits.assignment import TRAIN
from napari_hact.training.splits.provenance import Provenance

TASK = PRESETS["grade-groups"]
ARCHITECTURE = MsRgcnSettings(tile_um=TILE_UM, width=32, patterns=True, self_loops=True)
SCHEDULE = Schedule(steps=900, batch_size=12, learning_rate=2e-3, weight_decay=0.2)
# Benign weighs as much as all cancer.
_PATTERN_SHARES = 0.5, 0.2, 0.18, 0.12
_GRADES = 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 4, 5
_RIDGE = 1.0
# It undoes some of the ridge's shrinking.
_SHARPNESS = 1.5


def fit_patterns(head: PatternHead, crops: Sequence[Crop], shared: Model) -> None:
    """A logistic regression on each crop's weighted mean, as the head is linear."""
    tissue = shared.encoder.head.get_submodule(TISSUE)
    head.tissue_weight, head.tissue_bias = tissue.weight.float(), tissue.bias.float()
    shares = (head.weights(each.features) for each in crops)
    x = torch.stack(
        [w / w.sum() @ c.features.float().flatten(1) for w, c in zip(shares, crops, strict=True)]
    )
    truth = torch.tensor([each.patch.pattern for each in crops])
    mean, spread = x.mean(dim=0), x.std(dim=0)
    standard, weights = (x - mean) / spread, torch.tensor(_PATTERN_SHARES) / truth.bincount()
    weight, bias = (torch.zeros_like(each, requires_grad=True) for each in (head.weight, head.bias))
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = functional.cross_entropy(standard @ weight.T + bias, truth, weights)
        (value := value + _RIDGE * weight.square().sum()).backward()
        return value

    optimiser.step(loss)
    head.weight = weight.detach() / spread
    head.bias = bias.detach() - head.weight @ mean


def write_model(
    folder: Path, crops: Sequence[Crop], shared: Model, seen: Sequence[Quality]
) -> None:
    """Its answers are not yet calibrated."""
    torch.manual_seed(0)
    # The nuclei network takes most prostate epithelium for stroma or lymphocytes.
    nuclei = shared.card.preprocessing.nuclei.model_copy(update={"keeps_types": False})
    settings = shared.card.preprocessing.model_copy(update={"features": FEATURES, "nuclei": nuclei})
    classifier = blank_classifier(ARCHITECTURE, settings.encoder.widths, list(TASK.classes))
    network, mosaics = classifier.network, Mosaics(crops)
    classifier.detector.fit(torch.vstack([each.embeddings[::2] for each in crops]).float())
    fit_patterns(network.patterns, crops, shared)

    def core(grade: int, rng: Generator) -> Encoded:
        return Encoded(mosaics.core(grade, random_shape(grade, rng), rng).as_hetero_data())

    def next_loss(rng: Generator) -> Tensor:
        batch = Batch.from_data_list([core(grade, rng).graph for grade in _GRADES])
        output, owners = network(batch), graph_of_each_tile(batch)
        truth = functional.one_hot(torch.tensor(_GRADES), len(TASK.classes)).float()
        # Many a lone cancer patch shows no cancer, so the pattern head's doubt is its label.
        weights = output.patterns.weights[:, None]
        means = aggregate(weights * output.patterns.near, owners, len(truth))
        taught = torch.zeros_like(truth)
        taught[:, GRADE_OF_PATTERN] = (
            _SHARPNESS * means / aggregate(weights, owners, len(truth))
        ).softmax(dim=1)
        is_patch = owners.bincount()[:, None] <= BLOCK**2
        targets = torch.where(is_patch, taught, truth)
        return functional.cross_entropy(output.logits, targets, label_smoothing=0.02)

    # With the encoder's features themselves, it would learn its few slides by heart. Their weights
    # stay at zero, and are there for fine-tuning on real cores.
    is_pattern = torch.arange(len(network.first.root))[:, None] >= settings.encoder.widths[-1]
    for weight in (network.first.weight, network.first.root):
        weight.data *= 4 * is_pattern
        weight.register_hook(lambda gradient: gradient * is_pattern)
    fit(network, next_loss, SCHEDULE, Hooks(log_every(60)))
    grades = np.arange(len(TASK.classes)).repeat(6).tolist()
    examples = [
        Example(partial(core, n, np.random.default_rng(i)), n) for i, n in enumerate(grades)
    ]
    regions = (each.read() for each in sorted({crop.patch for crop in crops}))
    signatures = [signature_of(each, unchecked_tissue(each)) for each in regions]
    provenance = Provenance(signatures, np.full(len(signatures), TRAIN))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(shared.file("encoder"), folder / "encoder.safetensors")
    card = ModelCard(
        **dict(TASK),
        name=PROSTATE_MODEL,
        title="Prostate (MS-RGCN)",
        architecture=ARCHITECTURE,
        preprocessing=settings,
        weights=write_weights(folder, shared.file("nuclei"), classifier, provenance, examples),
        trust=unvalidated(TASK, seen),
        training_data="",
        licence=LICENCE.replace("BACH's are", "BACH's, which the encoder learnt from, are"),
        scores=(),
    )
    write_card(card, folder)
