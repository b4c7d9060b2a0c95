"""Train both graph networks on one encoder. `breast.py` runs this for each fold."""

import pickle
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from bach import CLASSES, read_cases
from common import log_every
from encoder import fitted_encoder, fold_folder

from napari_hact.entities.nuclei_net import NucleiNet
from napari_hact.graphs.features import hact_graph, multiscale_graph
from napari_hact.graphs.multiscale import build_tile_grid
from napari_hact.graphs.structure import Hierarchy
from napari_hact.images.grids import Mask
from napari_hact.images.region import Region
from napari_hact.models.card import Preprocessing
from napari_hact.models.familiarity import Familiarity, appearance
from napari_hact.models.hact_net import HactSettings
from napari_hact.models.model import Classifier
from napari_hact.models.ms_rgcn import MsRgcnSettings
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.inference import for_inference
from napari_hact.runtime.weights import load_weights, save_weights
from napari_hact.training.classifier import augmented_pyramid, train_classifier
from napari_hact.training.loop import Schedule

ARCHITECTURES = {"breast-hact": HactSettings(), "breast-ms-rgcn": MsRgcnSettings()}
SETTINGS = Preprocessing()
COPIES = 4
SCHEDULE = Schedule(steps=400, batch_size=8, learning_rate=5e-4)


@dataclass(frozen=True)
class Segmented:
    normalised: Region
    tissue: Mask
    hierarchy: Hierarchy


def segmented_cases(options: Namespace) -> list[Segmented]:
    """Segment every image once: the structure is the same for all folds and augmentations."""
    cache = options.out / "segmented.pickle"
    if not cache.exists():
        device, log, cases = choose_device(options.device), log_every(30), read_cases(options.data)
        network = for_inference(load_weights(NucleiNet(), BUNDLED / "nuclei.safetensors", device))
        results = []
        for case in cases:
            log("Segmenting", len(results) / len(cases))
            stages = case.stages()
            image = stages.normalised(SETTINGS.stain)
            small = Region(image.at(SETTINGS.features.scales[0].mpp), image.size_um)
            results.append(Segmented(small, stages.tissue(), stages.hierarchy(SETTINGS, network)))
        cache.write_bytes(pickle.dumps(results))
    return pickle.loads(cache.read_bytes())


def fitted_classifiers(options: Namespace, left_out: int | None) -> Path:
    """Fill the fold's folder with the encoder and a subfolder for each model."""
    folder = fold_folder(options.out, left_out)
    if all((folder / name / "classifier.safetensors").exists() for name in ARCHITECTURES):
        return folder
    encoder = fitted_encoder(options, left_out).encoder
    save_weights(encoder, folder / "encoder.safetensors")
    for_inference(encoder)
    pairs = zip(read_cases(options.data), segmented_cases(options), strict=True)
    cases = [(case.label, segmented) for case, segmented in pairs if case.fold != left_out]
    rng, log = np.random.default_rng(0), log_every(30)
    cell_tissue_graphs, multiscale_graphs, tiles = [], [], []
    for _, case in cases:
        log("Encoding", len(tiles) / len(cases))
        pyramids = [
            augmented_pyramid(case.normalised, encoder, SETTINGS.features, rng)
            for _ in range(COPIES)
        ]
        grid = build_tile_grid(case.tissue, case.normalised.size_um, MsRgcnSettings().tile_um)
        cell_tissue_graphs.append([hact_graph(case.hierarchy, p).cpu() for p in pyramids])
        multiscale_graphs.append([multiscale_graph(grid, p).cpu() for p in pyramids])
        tiles.append(appearance(case.tissue, pyramids[0]).cpu())
    familiarity = Familiarity()
    familiarity.fit(torch.vstack(tiles))
    for name, graphs in zip(ARCHITECTURES, (cell_tissue_graphs, multiscale_graphs), strict=True):
        torch.manual_seed(SCHEDULE.seed)
        classifier = Classifier(ARCHITECTURES[name], len(CLASSES)).to(choose_device(options.device))
        classifier.familiarity = familiarity
        train_classifier(classifier.network, graphs, [label for label, _ in cases], SCHEDULE, log)
        (folder / name).mkdir(exist_ok=True)
        save_weights(classifier, folder / name / "classifier.safetensors")
    return folder
