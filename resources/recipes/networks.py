"""One run's graph networks, trained on its encoder by the `train` that users call."""

import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
from common import log_every
from corpus import HEADS
from encoder import encoder_file
from nuclei import TYPED_NUCLEI
from runs import RUNS, breast_cases

import napari_hact
from napari_hact.exchange.files import write_table
from napari_hact.models.classifier import blank_classifier
from napari_hact.models.model import Model
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.files import sha256
from napari_hact.spec.architectures import BaselineSettings
from napari_hact.spec.card import ModelCard
from napari_hact.spec.encoders import VitSettings
from napari_hact.spec.folder import CARD, write_card
from napari_hact.spec.preprocessing import FeatureSettings, Preprocessing, Scale
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.features.preparation import Prepared, Segmenter, prepare
from napari_hact.training.fit.calibration import unvalidated
from napari_hact.training.model_folder import write_weights
from napari_hact.training.splits.assignment import TRAIN
from napari_hact.training.splits.provenance import Provenance

TASK = PRESETS["bach"]
ARCHITECTURES = {"breast-hact": "hact", "breast-ms-rgcn": "ms-rgcn"}
SETTINGS = Preprocessing(
    nuclei=TYPED_NUCLEI,
    encoder=VitSettings(heads=HEADS),
    features=FeatureSettings(
        scales=(Scale(mpp=1.2, views=1), Scale(mpp=2, views=2), Scale(mpp=3.2, views=2)),
        normalised=False,
    ),
)
LICENCE = (
    "Non-commercial research only. The terms of each data set that it learnt from are in the "
    "package's TERMS.md: BACH's are CC BY-NC-ND 4.0."
)


def prepared(options: Namespace) -> list[Prepared]:
    nuclei = BUNDLED / "nuclei.safetensors"
    segmenter = Segmenter(SETTINGS, nuclei, sha256(nuclei), LICENCE, options.device)
    items, unusable = prepare(breast_cases(options.data), segmenter, log_every(60))
    for each in unusable:
        print(f"{each.case.name}: {each.message}")
    return items


def uncalibrated_model(options: Namespace, run: str, name: str) -> Model:
    folder = options.out / run / name
    if not (folder / CARD).exists():
        table = options.out / run / "cases.csv"
        rows = [
            {
                "image": case.path,
                "label": case.label,
                "patient": case.patient,
                "mpp": case.pixel_size[0],
                "split": "test" if RUNS[run].leaves_out(case) else "train",
            }
            for case in breast_cases(options.data)
        ]
        write_table(table, list(rows[0]), rows)
        napari_hact.train(
            table,
            folder,
            start=_start(options, run),
            arch=ARCHITECTURES[name],
            fine_tune=False,
            epochs=RUNS[run].network_epochs,
            device=options.device,
            progress=log_every(60),
        )
    return napari_hact.load_model(folder, options.device)


def _start(options: Namespace, run: str) -> Path:
    """A model to train from, which holds the encoder and knows the images that it has seen."""
    folder = options.out / run / "start"
    if not (folder / CARD).exists():
        folder.mkdir(parents=True, exist_ok=True)
        seen = [item for item in prepared(options) if not RUNS[run].leaves_out(item.case)]
        shutil.copyfile(encoder_file(options, run), folder / "encoder.safetensors")
        architecture = BaselineSettings(pooling="mean")
        blank = blank_classifier(architecture, SETTINGS.encoder.widths, list(TASK.classes))
        provenance = Provenance([item.signature for item in seen], np.full(len(seen), TRAIN))
        card = ModelCard(
            **dict(TASK),
            name="start",
            title="An encoder with an untrained classifier",
            architecture=architecture,
            preprocessing=SETTINGS,
            weights=write_weights(folder, BUNDLED / "nuclei.safetensors", blank, provenance),
            trust=unvalidated(TASK, [item.quality for item in seen]),
            training_data="",
            licence=LICENCE,
            scores=(),
        )
        write_card(card, folder)
    return folder
