"""Writing an evaluation as tables, scores and plots, and as the scores on a card."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_hact.exchange.files import write_table
from napari_hact.exchange.review_tables import answer_cells
from napari_hact.runtime.files import replacing
from napari_hact.spec.card import Score
from napari_hact.training.evaluation.results import UNNAMED_PATIENTS, Evaluation
from napari_hact.training.evaluation.scores import (
    BALANCED_ACCURACY,
    TITLES,
    Estimate,
    calibration_error,
)
from napari_hact.training.splits.assignment import SPLIT_NAMES
from napari_hact.training.splits.cohort import Partition


def write_report(evaluation: Evaluation, folder: Path) -> None:
    chances = [f"p_{name}" for name in evaluation.task.classes]
    columns = ["image", "patient", "label", "status", "prediction", "among", *chances]
    rows = (
        {
            "image": each.case.name,
            "patient": each.case.patient,
            "label": each.case.label,
            "seen": int(each.seen),
            **{name: cell for name, cell in answer_cells(each).items() if name != "tissue_mm2"},
        }
        for each in evaluation.outcomes
    )
    write_table(folder / "predictions.csv", [*columns, "n_nuclei", "seen", "message"], rows)
    with replacing(folder / "metrics.json") as draft:
        draft.write_text(json.dumps(_metrics(evaluation), indent=2) + "\n", encoding="utf-8")
    for name, draw in {"confusion": _confusion, "roc": _roc, "calibration": _calibration}.items():
        path = folder / f"{name}.png"
        if not evaluation.scores:
            path.unlink(missing_ok=True)
            continue
        # A class's name is text, dollar signs and all.
        with rc_context({"text.parse_math": False}), replacing(path) as draft:
            figure = Figure(figsize=(5.5, 5), layout="constrained")
            draw(figure.subplots(), evaluation)
            figure.savefig(draft, format="png", dpi=150)


def write_splits(partition: Partition, folder: Path) -> None:
    cohort, splits = partition
    rows = (
        {"image": case.name, "label": case.label, "group": group, "split": SPLIT_NAMES[split]}
        for case, group, split in zip(cohort.cases, cohort.groups.tolist(), splits, strict=True)
    )
    write_table(folder / "split.csv", ["image", "label", "group", "split"], rows)


def card_scores(evaluation: Evaluation, measured_on: str = "") -> tuple[Score, ...]:
    where = measured_on or (
        f"{len(evaluation.scored):,} cases of {evaluation.n_groups:,} patients, slides or images "
        "that were held out from training and tuning."
    )
    if not measured_on and evaluation.has_unnamed_patients:
        where += f" {UNNAMED_PATIENTS}"
    scores = {TITLES[key]: each for key, each in evaluation.scores.items() if key in TITLES} | {
        f"Balanced accuracy, {title}": each[BALANCED_ACCURACY]
        for title, each in evaluation.question_scores.items()
    }
    return tuple(
        Score(name=name, value=each.value, interval=(each.low, each.high), measured_on=where)
        for name, each in scores.items()
    )


def _metrics(evaluation: Evaluation) -> dict[str, Any]:
    def plain(scores: dict[str, Estimate]) -> dict[str, Any]:
        return {name: each._asdict() for name, each in scores.items()}

    return {
        "model": evaluation.model,
        "classes": list(evaluation.task.classes),
        "n_cases": len(evaluation.outcomes),
        "n_scored": len(evaluation.scored),
        "n_patients": evaluation.n_groups,
        "scores": plain(evaluation.scores),
        "questions": {title: plain(each) for title, each in evaluation.question_scores.items()},
        "confusion": evaluation.confusion.tolist(),
        "notes": evaluation.notes,
    }


def _confusion(axes: Axes, evaluation: Evaluation) -> None:
    counts, names = evaluation.confusion, list(evaluation.task.classes)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Label", title=f"{len(evaluation.scored):,} cases")


def _roc(axes: Axes, evaluation: Evaluation) -> None:
    axes.plot([0, 1], [0, 1], ":", color="gray")
    lines, names = [], list(evaluation.task.classes)
    present = np.unique(evaluation.truth)
    for label in present:
        values, positive = evaluation.probabilities[:, label], evaluation.truth == label
        cuts = np.append(np.unique(values), np.inf)
        rates = [1 - np.sort(values[w]).searchsorted(cuts) / w.sum() for w in (~positive, positive)]
        lines += axes.plot(*rates)
    axes.legend(lines, [names[label] for label in present], loc="lower right")
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", title="Each class against the rest")


def _calibration(axes: Axes, evaluation: Evaluation) -> None:
    confidence = evaluation.probabilities.max(axis=1)
    right = evaluation.probabilities.argmax(axis=1) == evaluation.truth
    count = int(np.clip(len(right) // 10, 1, 10))
    bins = np.array_split(np.argsort(confidence), count)
    axes.plot([0, 1], [0, 1], ":", color="gray")
    axes.plot([confidence[b].mean() for b in bins], [right[b].mean() for b in bins], "o-")
    title = f"Calibration error {calibration_error(confidence, right, count):.3f}"
    axes.set(xlabel="Confidence", ylabel="Share that is right", title=title)
