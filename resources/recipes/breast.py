"""Rebuild breast-hact and breast-ms-rgcn, and print the figures in their documentation.

The same recipe is run without each validation fold, for scores and thresholds, and then on all
folds, for the models that are bundled. Finished steps are kept in OUT, so a run can be resumed.
"""

import json
import shutil
from argparse import Namespace
from pathlib import Path

from bach import CLASSES, read_cases
from classifiers import ARCHITECTURES, SETTINGS, fitted_classifiers
from common import arguments, log_every
from encoder import fitted_encoder, fold_folder
from figures import UNCALIBRATED, fit_trust, print_figures, scores
from trials import changed_regions, other_sources, record

from napari_hact.models.card import ModelCard, Weights
from napari_hact.models.model import CARD, Model, load_model
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.weights import sha256

VALIDATION_FOLDS = 0, 4
TITLES = {
    "breast-hact": "Breast, 4 classes (HACT-Net)",
    "breast-ms-rgcn": "Breast, 4 classes (MS-RGCN)",
}


def uncalibrated_models(options: Namespace, left_out: int | None) -> list[Model]:
    fold = fitted_classifiers(options, left_out)
    for name, architecture in ARCHITECTURES.items():
        shutil.copy(fold / "encoder.safetensors", fold / name)
        shutil.copy(BUNDLED / "nuclei.safetensors", fold / name)
        hashes = {
            role: sha256(fold / name / f"{role}.safetensors") for role in Weights.model_fields
        }
        card = ModelCard(
            name=name,
            title=TITLES[name],
            organ="breast",
            classes=CLASSES,
            cannot_call="atypia (ADH, FEA)",
            architecture=architecture,
            preprocessing=SETTINGS,
            weights=hashes,
            trust=UNCALIBRATED,
            training_data=(
                "268 regions of BACH (Aresta et al., 2019), from one laboratory. Nuclei: MoNuSeg "
                "(Kumar et al., 2017), TNBC (Naylor et al., 2019) and NuInsSeg (Mahbod et al., "
                "2024)."
            ),
            licence=(
                "Non-commercial research only. BACH is CC BY-NC-ND 4.0, MoNuSeg is CC BY-NC-SA "
                "4.0, and TNBC and NuInsSeg are CC BY 4.0."
            ),
            scores=(),
        )
        write_card(card, fold / name)
    return [load_model(fold / name, options.device) for name in ARCHITECTURES]


def held_out_records(options: Namespace, fold: int) -> list[dict]:
    path = fold_folder(options.out, fold) / "trials.json"
    if not path.exists():
        models, head = uncalibrated_models(options, fold), fitted_encoder(options, fold).head
        cases = [case for case in read_cases(options.data) if case.fold == fold]
        records, log = [], log_every(30)
        for kind, case, region in changed_regions(cases):
            log("Validating", cases.index(case) / len(cases))
            records.append(record(kind, region, models, case, head))
        path.write_text(json.dumps(records))
    return json.loads(path.read_text())


def other_records(options: Namespace, models: list[Model]) -> list[dict]:
    path = fold_folder(options.out, None) / "trials.json"
    if not path.exists():
        records = [record(kind, region, models) for kind, region in other_sources(options.data)]
        path.write_text(json.dumps(records))
    return json.loads(path.read_text())


def write_card(card: ModelCard, folder: Path) -> None:
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def main() -> None:
    options = arguments(__doc__).parse_args()
    folds = [held_out_records(options, fold) for fold in VALIDATION_FOLDS]
    models = uncalibrated_models(options, None)
    others = other_records(options, models)
    for model in models:
        name = model.card.name
        trust = fit_trust(name, [each for fold in folds for each in fold])
        card = model.card.model_copy(update={"trust": trust, "scores": scores(model.card, folds)})
        (BUNDLED / name).mkdir(exist_ok=True)
        shutil.copy(model.folder / "classifier.safetensors", BUNDLED / name)
        shutil.copy(model.folder / "encoder.safetensors", BUNDLED)
        write_card(card, BUNDLED / name)
        print_figures(card, folds, others)


if __name__ == "__main__":
    main()
