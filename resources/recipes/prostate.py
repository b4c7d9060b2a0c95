"""Rebuild prostate-ms-rgcn on the bundled encoder, and print the figures in its documentation.

One run gives the bundled weights. The other leaves out Zurich, which then is a new laboratory.
"""

import shutil
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from common import arguments, kept
from prostate_cores import GRADE_OF_PATTERN, Mosaics
from prostate_networks import TASK, write_model
from prostate_patches import TILE_UM, ZURICH, training_crops
from prostate_trials import BIOPSY, CORE, OTHER_ORGAN, PANDA, RESTAINED, Record, biopsy, records

from napari_hact.analysis.maps import Maps, likeliest_patterns
from napari_hact.analysis.result import Analysis
from napari_hact.images.grids import resize_nearest
from napari_hact.models.classifier import Prediction
from napari_hact.models.model import Model, load_model
from napari_hact.runtime.bundled import BUNDLED, PROSTATE_MODEL
from napari_hact.spec.answer import Answer, ModelNote
from napari_hact.spec.card import ModelCard, Score, Trust
from napari_hact.spec.folder import CARD, write_card
from napari_hact.training.evaluation.scores import score
from napari_hact.training.fit.calibration import fit_temperature, rounded

TRAINING_DATA = (
    "Mosaics of prostate patches from PANDA (Bulten et al., 2022; cut by M. Damian) and from "
    "Zurich's tissue microarrays (Arvaniti et al., 2018). It has learnt from no real core. Pattern "
    "4 rests almost wholly on 6 of 8 PANDA slides and on Zurich, and pattern 5 almost only on "
    "Zurich. The encoder and the nuclei network are those of the breast models."
)
MOSAICS = {PANDA: "mosaics of PANDA patches", ZURICH: "mosaics of Zurich patches"}
_MEASURED_ON = {
    PANDA: "{} patches of {} PANDA slides that these weights left out. Patches are not cores.",
    ZURICH: "Another laboratory: {} Zurich patches, by a run of the recipe that met none of them. "
    "Their patients are unknown, so the interval is too narrow.",
}
_MOSAIC_SHAPES = (6, 2), (20, 3), (50, 4)
_STEPS = (np.arange(80, 101) / 100).tolist()
_OK_ACCURACY, _SET_ACCURACY = 0.93, 0.92


class Tried(NamedTuple):
    kind: str
    patient: str
    grade: int | None
    prediction: Prediction


def tried_by(models: dict[str, Model], found: Sequence[Record]) -> list[Tried]:
    """Whatever is from Zurich is answered by the run without it."""
    rng, tried = np.random.default_rng(0), []
    for each in found:
        grade = None if each.pattern is None else GRADE_OF_PATTERN[each.pattern]
        model = models[ZURICH if each.kind in (ZURICH, CORE) else PANDA]
        tried.append(Tried(each.kind, each.patient, grade, each.prediction(model)))
    for kind, title in MOSAICS.items():
        own = [each for each in found if each.kind == kind]
        mosaics, usual = Mosaics([each.crop for each in own]), own[len(own) // 2]
        for grade in (0, 0, 0, 1, 2, 3, 4, 5) * 4:
            for shape in _MOSAIC_SHAPES:
                graph = mosaics.core(grade, shape, rng)
                quality = usual.quality._replace(
                    tissue_mm2=len(graph["tile"].x) / 3 * TILE_UM**2 / 1e6
                )
                prediction = usual._replace(graph=graph, quality=quality).prediction(models[kind])
                signals = prediction.signals._replace(
                    other_organ=None, novelty=0, texture_novelty=0
                )
                tried.append(Tried(title, kind, grade, Prediction(prediction.logits, signals)))
    return tried


def fit_trust(card: ModelCard, tried: Sequence[Tried], kinds: Sequence[str]) -> Trust:
    """Each of these `kinds` of tissue must be answered reliably."""
    sources = [[each for each in tried if each.kind == kind] for kind in kinds]

    def bound(chosen: Sequence[Tried], name: str, share: float) -> float:
        return rounded(np.quantile([getattr(e.prediction.signals, name) for e in chosen], share))

    patches = [own for own in sources if own[0].kind in MOSAICS]
    others = [each for each in tried if each.kind == OTHER_ORGAN]
    even = [own[n % len(own)] for own in sources for n in range(max(map(len, sources)))]
    logits, truth = zip(*((each.prediction.logits, each.grade) for each in even), strict=True)
    limits = {
        "temperature": rounded(fit_temperature(np.array(logits), TASK.allowed[[*truth]])),
        # Too few slides show pattern 4 or 5 to rely on any one grade group.
        "by_class": dict.fromkeys(TASK.severe, 1.0),
        "doubtful_foci": {TASK.severe[-1]: 0.0},
        "doubtful_organ": bound(others, "other_organ", 0.1),
        "unfamiliar_organ": bound(others, "other_organ", 0.25),
        "doubtful_novelty": max(bound(own, "novelty", 0.98) for own in patches),
        "unfamiliar_novelty": max(bound(own, "novelty", 1) for own in patches),
        "doubtful_texture": max(bound(own, "texture_novelty", 1) for own in patches),
        "min_tissue_mm2": 0.02,
        "max_tissue_mm2": 5.0,
    }
    trust = card.trust.model_copy(update=limits)
    for name, wanted, is_counted in (
        ("min_confidence", _OK_ACCURACY, lambda answer: answer.status == "ok"),
        ("coverage", _SET_ACCURACY, _is_decided),
    ):
        for step in _STEPS:
            trust = trust.model_copy(update={name: step})
            judged = (_judged(card.model_copy(update={"trust": trust}), own) for own in sources)
            hits = [[_is_right(*each) for each in own if is_counted(each[1])] for own in judged]
            if all(np.mean(each) >= wanted for each in hits if each):
                break
    return trust


def scores(card: ModelCard, tried: Sequence[Tried]) -> tuple[Score, ...]:
    found = []
    for kind, where in _MEASURED_ON.items():
        own = [each for each in tried if each.kind == kind]
        benign = np.array([answer.probabilities["Benign"] for _, answer in _judged(card, own)])
        slides, groups = np.unique([each.patient for each in own], return_inverse=True)
        truth = np.array([each.grade > 0 for each in own], int)
        groups = np.arange(len(own)) if kind == ZURICH else groups
        auc = score(truth, np.column_stack([benign, 1 - benign]), groups, "BC")["macro_auc"]
        name, where = f"AUC, cancer against benign ({kind})", where.format(len(own), len(slides))
        found.append(Score(name=name, value=auc.value, interval=auc[1:], measured_on=where))
    return tuple(found)


def print_figures(card: ModelCard, tried: Sequence[Tried]) -> None:
    print(card.trust)
    note = ModelNote.of(card)
    for kind in dict.fromkeys(each.kind for each in tried):
        for is_cancer in (None, False, True):
            own = [e for e in tried if (e.kind, e.grade and e.grade > 0) == (kind, is_cancer)]
            counts = Counter()
            for each, answer in _judged(card, own):
                counts[label := answer.headline(note).label] += 1
                counts["cancer is likelier"] += answer.probabilities["Benign"] < 0.5
                counts[f"wrong {label}"] += each.grade is not None and not _is_right(each, answer)
                counts[f"looks like {answer.looks_like}"] += bool(answer.looks_like)
            if own:
                print(
                    kind,
                    {None: "", False: "benign", True: "cancer"}[is_cancer],
                    len(own),
                    dict(+counts),
                )


def print_patterns(tried: Sequence[Tried]) -> None:
    """For the patches of each pattern, the share of their tiles that the map gives each."""
    for kind in MOSAICS:
        for grade in GRADE_OF_PATTERN:
            own = [e.prediction.patterns for e in tried if (e.kind, e.grade) == (kind, grade)]
            called = likeliest_patterns(np.vstack(own))
            print(kind, len(own), (np.bincount(called, minlength=4) / len(called)).round(2))


def print_whole(data: Path, card: ModelCard, record: Record, model: Model) -> None:
    maps = Maps(biopsy(data), tiles=record.tiles)
    analysis = Analysis.of(record.prediction(model), card, maps, record.graph)
    print(record.kind, analysis.answer, analysis.measurements, sep="\n  ")
    if record.kind == BIOPSY:
        glands = biopsy(data, "_mask").pixels[::4, ::4, 0] >= 3
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (51, 51))  # 100 µm
        area = cv2.morphologyEx(glands.view(np.uint8), cv2.MORPH_CLOSE, disc).view(bool)
        mapped = resize_nearest(analysis.lesion, glands.shape) >= 0.5
        for name, mask in {"the glands": glands, "the glands and their gaps": area}.items():
            print(
                f"  Dice with {name}: {2 * (mapped & mask).sum() / (mapped.sum() + mask.sum()):.2f}"
            )


def _judged(card: ModelCard, tried: Sequence[Tried]) -> list[tuple[Tried, Answer]]:
    return [(each, each.prediction.answer(card)) for each in tried]


def _is_decided(answer: Answer) -> bool:
    return "Benign" not in answer.among


def _is_right(tried: Tried, answer: Answer) -> bool:
    return list(TASK.classes)[tried.grade] in answer.among


def main(options: Namespace) -> None:
    shared, given = load_model(device="cpu"), (options.data, options.more)
    crops = kept(options.out / "crops.pickle", lambda: training_crops(*given, shared))
    found = kept(options.out / "trials.pickle", lambda: records(*given, shared))
    seen = [each.quality for each in found if each.kind in (PANDA, RESTAINED, ZURICH)]
    runs = {PANDA: crops, ZURICH: [each for each in crops if each.patch.slide != ZURICH]}
    folders = {PANDA: options.out / "prostate", ZURICH: options.out / "prostate-without-zurich"}
    for kind, folder in folders.items():
        if not (folder / CARD).exists():
            write_model(folder, runs[kind], shared, seen)
    models = {kind: load_model(folder, "cpu") for kind, folder in folders.items()}
    card, tried = models[PANDA].card, tried_by(models, found)
    print("With thresholds that have not met Zurich either:")
    trust = fit_trust(card, tried, [PANDA, MOSAICS[PANDA]])
    print_figures(card.model_copy(update={"trust": trust}), [e for e in tried if e.kind == ZURICH])
    card = card.model_copy(update={"trust": fit_trust(card, tried, [*MOSAICS, *MOSAICS.values()])})
    card = card.model_copy(update={"training_data": TRAINING_DATA, "scores": scores(card, tried)})
    print("\nWith the bundled thresholds:", *card.scores, sep="\n")
    print_figures(card, tried)
    print_patterns(tried)
    for record in (each for each in found if each.kind in (BIOPSY, CORE)):
        print_whole(options.data, card, record, models[ZURICH if record.kind == CORE else PANDA])
    (BUNDLED / PROSTATE_MODEL).mkdir(exist_ok=True)
    for role in ("classifier", "memory"):
        shutil.copy(models[PANDA].file(role), BUNDLED / PROSTATE_MODEL)
    write_card(card, BUNDLED / PROSTATE_MODEL)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("more", type=Path, help="the folder that holds the further repositories")
    main(parser.parse_args())
