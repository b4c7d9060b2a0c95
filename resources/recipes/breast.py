"""Rebuild breast-hact and breast-ms-rgcn, and print the figures in their documentation.

There are two runs, which leave out different patients. One gives the bundled weights, and the other
leaves out a whole laboratory too. Finished steps are kept, so the recipe can be resumed.
"""

import shutil
from argparse import Namespace
from pathlib import Path

from common import arguments
from figures import (
    cross_judged,
    print_encoder_alone,
    print_faithfulness,
    print_figures,
    print_placement,
    print_tissue_classes,
    scores,
)
from networks import ARCHITECTURES, uncalibrated_model
from records import records
from runs import RUNS
from thresholds import Tried, fit_trust

from napari_hact.runtime.bundled import BUNDLED
from napari_hact.spec.folder import write_card

TRAINING_DATA = (
    "695 breast images of BACH (Aresta et al., 2019) and BreaKHis (Spanhol et al., 2016). The "
    "encoder started from DINOv2-S, and also learnt from BRCA-M2C, Cruz-Roa's tiles, and other "
    "organs from the Pathology Atlas, PANDA, MoNuSeg, CRCHistoPhenotypes and Kather's tiles. "
    "Nuclei: MoNuSeg, TNBC, NuInsSeg, BRCA-M2C, CoNSeP and CRCHistoPhenotypes."
)


def bundle(options: Namespace, name: str) -> list:
    """Return each run's model with its trials."""
    models = {run: uncalibrated_model(options, run, name) for run in RUNS}
    runs = [(model, records(options, run, model)) for run, model in models.items()]
    tried = [Tried(each.trial, each.prediction(model)) for model, own in runs for each in own]
    model = models["bundled"]
    judged = cross_judged(model.card, tried)
    changes = {
        "title": f"Breast ({model.card.architecture.title})",
        "trust": fit_trust(model.card, tried),
        "training_data": TRAINING_DATA,
        "scores": scores(model.card, judged),
    }
    card = model.card.model_copy(update=changes)
    shutil.copy(model.file("encoder"), BUNDLED)
    for role in ("classifier", "memory"):
        shutil.copy(model.file(role), BUNDLED / name)
    write_card(card, BUNDLED / name)
    print_figures(card, judged)
    return runs


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("more", type=Path, help="the folder that holds the further repositories")
    chosen = parser.parse_args()
    found = {name: bundle(chosen, name) for name in ARCHITECTURES}
    print_encoder_alone(found["breast-hact"])
    print_faithfulness(found["breast-hact"])
    print_placement(found["breast-hact"])
    print_tissue_classes(chosen.data, found["breast-hact"][0][0])
