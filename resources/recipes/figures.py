"""The breast models' scores. Each patient is judged by thresholds that were fitted on others."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import shapely
from nuclei import brca_m2c
from records import Record, logits_without_a_fifth
from scipy.special import softmax
from thresholds import Tried, fit_trust, is_decided, is_right
from trials import BACH, LABORATORY, PATIENTS, SAME_TISSUE, Trial

from napari_hact.analysis.stages import Stages
from napari_hact.graphs.composition import nuclear_share
from napari_hact.graphs.tensors import mean_feature
from napari_hact.images.grids import values_at
from napari_hact.images.picture import Picture
from napari_hact.models.explainers import explain
from napari_hact.models.model import Model
from napari_hact.spec.answer import Answer
from napari_hact.spec.card import ModelCard, Score
from napari_hact.spec.preprocessing import NUCLEUS_TYPES
from napari_hact.training.datasets.cases import Case
from napari_hact.training.evaluation.report import card_scores
from napari_hact.training.evaluation.results import Evaluation, Outcome

Judged = tuple[Trial, Answer]

_FOLDS = 5
_MEASURED_ON = {
    BACH: "BACH: {} images of {} patients, each left out of one of two runs of the recipe.",
    PATIENTS: "BreaKHis, carcinoma or not: {} images of {} patients that these weights left out.",
    LABORATORY: "Another laboratory, carcinoma or not: {} BreaKHis images of {} patients, by a "
    "run of the recipe that met none of that laboratory's.",
}
_ON_THE_CARD = "Balanced accuracy", "Share of answers that are ok", "Share of ok answers"


def cross_judged(card: ModelCard, tried: Sequence[Tried]) -> list[Judged]:
    folds = np.array([crc32(each.trial.patient.encode()) % _FOLDS for each in tried])
    judged = []
    for fold in range(_FOLDS):
        others = [tried[n] for n in np.flatnonzero(folds != fold)]
        judge = card.model_copy(update={"trust": fit_trust(card, others)})
        own = (tried[n] for n in np.flatnonzero(folds == fold))
        judged += [(trial, prediction.answer(judge)) for trial, prediction in own]
    return judged


def scores(card: ModelCard, judged: Sequence[Judged]) -> tuple[Score, ...]:
    found = []
    for kind, where in _MEASURED_ON.items():
        result = _evaluation(card, judged, kind)
        found += [
            each.model_copy(update={"name": each.name + f" ({kind})" * (kind != BACH)})
            for each in card_scores(result, where.format(len(result.scored), result.n_groups))
            if each.name.startswith(_ON_THE_CARD)
        ]
    return tuple(found)


def print_figures(card: ModelCard, judged: Sequence[Judged]) -> None:
    print(f"\n# {card.name}\n{card.trust}")
    for kind in _MEASURED_ON:
        result = _evaluation(card, judged, kind)
        print(kind, *(f"{name} {each}" for name, each in result.scores.items()), sep="\n  ")
        print(result.confusion)
    kinds = defaultdict(list)
    for trial, answer in judged:
        kinds[trial.kind].append((trial, answer))
    for kind, own in kinds.items():
        counts = Counter(answer.status for _, answer in own)
        for trial, answer in own if own[0][0].label else ():
            is_severe, likeliest = card.labels[trial.label][0] in card.severe, answer.prediction
            agrees = is_severe == (likeliest in card.severe)
            counts["likeliest is right"] += likeliest in card.labels[trial.label]
            counts["carcinoma or not is right"] += agrees
            counts["ok and wrong"] += answer.status == "ok" and not is_right(card, trial, answer)
            counts["decided"] += is_decided(card, answer)
            counts["decided wrongly"] += is_decided(card, answer) and not agrees
        print(f"{kind}: {len(own)}", dict(counts))
    whole = {trial.name: answer.prediction for trial, answer in kinds[BACH]}
    same = [whole[trial.name] == answer.prediction for trial, answer in kinds[SAME_TISSUE]]
    print(f"The same likeliest class for the same tissue: {sum(same)} of {len(same)}")


def print_encoder_alone(runs: Sequence[tuple[Model, list[Record]]]) -> None:
    judged = []
    for model, records in runs:
        for record in (each for each in records if each.trial.kind in _MEASURED_ON):
            mean = mean_feature(record.graphs["hact"], model.card.architecture)
            logits = model.encoder.logits(mean)["diagnosis"]
            named = dict(zip(model.card.classes, logits.softmax(dim=0).tolist(), strict=True))
            judged.append(
                (
                    record.trial,
                    Answer(status="uncertain", message="", probabilities=named, among=tuple(named)),
                )
            )
    for kind in _MEASURED_ON:
        found = _evaluation(model.card, judged, kind).scores
        print(f"The encoder alone, {kind}: {found['balanced_accuracy']}, AUC {found['macro_auc']}")


def print_faithfulness(runs: Sequence[tuple[Model, list[Record]]]) -> None:
    drops = defaultdict(list)
    for model, records in runs:
        for record in [each for each in records if each.trial.kind == BACH][::2]:
            label = int((whole := record.prediction(model).logits).argmax())
            for removed, logits in logits_without_a_fifth(record, model, label).items():
                drops[removed].append(softmax(whole)[label] - softmax(logits)[label])
    for removed, drop in drops.items():
        margin = 1.96 * np.std(drop) / len(drop) ** 0.5
        print(f"{removed}: without its top fifth, p falls by {np.mean(drop):.3f} ± {margin:.3f}")


def print_placement(runs: Sequence[tuple[Model, list[Record]]]) -> None:
    """Whether the evidence lies on nuclei, and the lesion map on a pasted focus."""
    ratios, hits = [], []
    for model, records in runs:
        for record in records:
            if (focus := record.trial.focus_um) is not None:
                peak = np.unravel_index(record.lesion.argmax(), record.lesion.shape)
                y, x = np.add(peak, 0.5) * record.size_um / record.lesion.shape
                hits.append(shapely.contains_xy(focus, x, y))
            if record.trial.kind == BACH and record.trial.label in model.card.severe:
                graph, label = record.graphs["hact"], int(record.prediction(model).logits.argmax())
                heat = explain(model.classifier.network, graph, "gradcam")[label].regions
                areas = graph["tissue"].area_um2.numpy()
                shares = nuclear_share(graph["tissue"].composition).numpy()
                order = np.argsort(-heat)
                top = order[areas[order].cumsum() <= areas.sum() / 5]
                ratios.append(
                    np.average(shares[top], weights=areas[top]) / np.average(shares, weights=areas)
                )
    print(
        f"Nuclear share of the top fifth, on {len(ratios)} carcinomas: {np.mean(ratios):.2f} times"
    )
    print(f"The lesion map's peak is in {sum(hits)} of {len(hits)} foci")


def print_tissue_classes(data: Path, model: Model) -> None:
    """The class of the superpixel under each annotated nucleus of the left-out patients."""
    found = defaultdict(Counter)
    for image, points, types in brca_m2c(data, left_out=True):
        stages = Stages(Picture(image).region(0.5)).using(model)
        numbers = values_at(stages.superpixels().labels, stages.region.size_um, (points + 0.5) / 2)
        classes = np.append("none", stages.tissue_classes().names)[numbers]
        for index, name in zip(types, classes.tolist(), strict=True):
            found[NUCLEUS_TYPES[index]][name] += 1
    for name, counts in found.items():
        print(
            name, counts.total(), {key: round(n / counts.total(), 3) for key, n in counts.items()}
        )


def _evaluation(card: ModelCard, judged: Sequence[Judged], kind: str) -> Evaluation:
    own = [(trial, answer) for trial, answer in judged if trial.kind == kind]
    patients = sorted({trial.patient for trial, _ in own})
    outcomes = [
        Outcome(
            **dict(answer),
            case=Case(trial.name, Path(), trial.label, trial.patient),
            group=patients.index(trial.patient),
        )
        for trial, answer in own
    ]
    return Evaluation(card.name, card.task, outcomes).as_specific_as_labels()
