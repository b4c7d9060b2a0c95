"""Both breast models on one encoder, fitted to BACH by the code that `napari-hact train` runs."""

import shutil
from argparse import Namespace
from functools import cache
from pathlib import Path

import numpy as np
from common import log_every

from napari_hact.exchange.tables import read_table
from napari_hact.graphs.encoder import ResNetEncoder
from napari_hact.models.card import ModelCard, Preprocessing
from napari_hact.models.folder import CARD, write_card
from napari_hact.models.hact_net import HactSettings
from napari_hact.models.model import Model, load_model
from napari_hact.models.ms_rgcn import MsRgcnSettings
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.weights import load_weights, save_weights, sha256
from napari_hact.training.building import store_weights
from napari_hact.training.calibration import unvalidated
from napari_hact.training.cohort import Cohort, cohort_of
from napari_hact.training.datasets.cases import Case
from napari_hact.training.datasets.table import read_cases_table
from napari_hact.training.encoder import MeanPooled
from napari_hact.training.encoder_stage import fitted_encoder, stored_encoding
from napari_hact.training.job import Job
from napari_hact.training.network_stage import fitted_classifier
from napari_hact.training.options import TrainingOptions
from napari_hact.training.preparation import Segmenter, prepare
from napari_hact.training.presets import PRESETS
from napari_hact.training.recipe import Recipe
from napari_hact.training.splits import LEFT_OUT, TRAIN
from napari_hact.training.timeline import Listener, Timeline

TASK = PRESETS["bach"]
ARCHITECTURES = {"breast-hact": HactSettings(), "breast-ms-rgcn": MsRgcnSettings()}
TRAINING_DATA = (
    "268 regions of BACH (Aresta et al., 2019), from one laboratory. Nuclei: MoNuSeg (Kumar et "
    "al., 2017), TNBC (Naylor et al., 2019) and NuInsSeg (Mahbod et al., 2024)."
)
LICENCE = (
    "Non-commercial research only. BACH is CC BY-NC-ND 4.0, MoNuSeg is CC BY-NC-SA 4.0, and TNBC "
    "and NuInsSeg are CC BY 4.0."
)
# The sizes that `trials.py` checks, and limits that hardly any BACH image reaches.
LIMITS = {
    "min_fine_detail": -0.95,
    "min_nucleus_um2": 14.5,
    "min_tissue_mm2": 0.1,
    "max_tissue_mm2": 2.25,
    "max_mpp": 1.02,
}


def read_cases(data: Path) -> tuple[list[Case], np.ndarray]:
    """The cases, and the fold of each."""
    table = data.resolve() / "bach/labels.csv"
    rows = read_table(table, {"fold": ["fold"]}, required=["fold"])
    return list(read_cases_table(table).cases), np.array([int(row.cells["fold"]) for row in rows])


def fold_folder(out: Path, left_out: int | None) -> Path:
    return out / ("all-folds" if left_out is None else f"without-fold-{left_out}")


@cache
def segmenter(device: str) -> Segmenter:
    path = BUNDLED / "nuclei.safetensors"
    return Segmenter(Preprocessing(), path, sha256(path), LICENCE, device)


def job_for(options: Namespace, name: str) -> Job:
    chosen, log = TrainingOptions(minutes=600, device=options.device), log_every(30)
    recipe = Recipe(ARCHITECTURES[name], segmenter(options.device))
    return Job(TASK, recipe, chosen, options.out, Listener(), Timeline(log))


def split(options: Namespace, left_out: int | None) -> tuple[Cohort, np.ndarray]:
    cases, folds = read_cases(options.data)
    items, _ = prepare(cases, segmenter(options.device), log_every(30))
    cohort = cohort_of(items, job_for(options, "breast-hact"))
    return cohort, np.where(folds == left_out, LEFT_OUT, TRAIN)


def mean_pooled(options: Namespace, left_out: int | None) -> MeanPooled:
    path, job = (
        fold_folder(options.out, left_out) / "mean-pooled.safetensors",
        job_for(options, "breast-hact"),
    )
    if not path.exists():
        cohort, sides = split(options, left_out)
        training = cohort.labelled(sides == TRAIN)
        effort = job.effort(len(training))
        path.parent.mkdir(parents=True, exist_ok=True)
        save_weights(fitted_encoder(job, training, [], effort), path)
    return load_weights(MeanPooled(ResNetEncoder(), len(TASK.classes)), path, job.device)


def uncalibrated_model(options: Namespace, name: str, left_out: int | None) -> Model:
    folder = fold_folder(options.out, left_out) / name
    if not (folder / CARD).exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        job, (cohort, sides) = job_for(options, name), split(options, left_out)
        training = cohort.labelled(sides == TRAIN)
        encoding = stored_encoding(job, mean_pooled(options, left_out).encoder, folder)
        effort = job.effort(len(training))
        fitted = fitted_classifier(job, encoding, training, [], effort)
        trust = unvalidated(TASK, [item.facts for item, _ in training])
        card = ModelCard(
            **dict(TASK),
            name=name,
            title=f"Breast, 4 classes ({job.architecture.title})",
            architecture=job.architecture,
            preprocessing=Preprocessing(),
            weights=store_weights(job, cohort, sides, fitted, folder),
            trust=trust.model_copy(update=LIMITS),
            training_data=TRAINING_DATA,
            licence=LICENCE,
            scores=(),
        )
        write_card(card, folder)
    return load_model(folder, options.device)
