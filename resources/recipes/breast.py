"""Rebuild breast-hact and breast-ms-rgcn, and print the figures in their documentation.

The same recipe is run without each validation fold, for scores and thresholds, and then on all
folds, for the models that are bundled. Finished steps are kept, so a run can be resumed.
"""

import shutil
from argparse import Namespace
from itertools import compress

from bach import ARCHITECTURES, mean_pooled, read_cases, uncalibrated_model
from common import arguments
from figures import Answer, Fold, fit_trust, print_figures, scores
from records import encoded_trials
from trials import changed_regions, other_sources

from napari_hact.models.folder import write_card
from napari_hact.runtime.bundled import BUNDLED

VALIDATION_FOLDS = 0, 4


def validated(options: Namespace, name: str, fold: int) -> Fold:
    model, (cases, folds) = uncalibrated_model(options, name, fold), read_cases(options.data)
    regions = changed_regions(list(compress(cases, folds == fold)))
    trials = encoded_trials(f"fold {fold}", regions, model)
    return Fold(model, mean_pooled(options, fold), [Answer(t, t.prediction(model)) for t in trials])


def main() -> None:
    options = arguments(__doc__).parse_args()
    for name in ARCHITECTURES:
        folds = [validated(options, name, fold) for fold in VALIDATION_FOLDS]
        model = uncalibrated_model(options, name, None)
        others = encoded_trials("other sources", other_sources(options.data), model)
        card = model.card.model_copy(
            update={"trust": fit_trust(model.card, folds), "scores": scores(folds)}
        )
        (BUNDLED / name).mkdir(exist_ok=True)
        shutil.copy(model.file("encoder"), BUNDLED)
        for role in ("classifier", "memory"):
            shutil.copy(model.file(role), BUNDLED / name)
        write_card(card, BUNDLED / name)
        print_figures(card, folds, [Answer(each, each.prediction(model)) for each in others])


if __name__ == "__main__":
    main()
