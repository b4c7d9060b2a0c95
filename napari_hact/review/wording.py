"""Saying in plain words what lies behind a headline."""

import re
from collections.abc import Mapping

import numpy as np

from napari_hact.images.grids import Floats
from napari_hact.review.diagnoses import UNLIKE, Reading
from napari_hact.review.result import Opinion
from napari_hact.review.review import Review
from napari_hact.spec.answer import Answer, ModelNote

_VERDICTS = {"agrees": "Model agrees", "disagrees": f"{UNLIKE} Model disagrees"}
_DECISIVE_SHARE = 0.1
_FEWEST = 5
_CLEAR_DIFFERENCE = 0.5
"""Of the medians, in standard deviations."""
_WORDS = {
    "area_um2": ("smaller", "larger", "µm²"),
    "mean_spacing_um": ("more crowded", "further apart", "µm"),
    "eccentricity": ("rounder", "more elongated", ""),
    "roughness": ("more irregular", "smoother in outline", ""),
    "dissimilarity": ("more even in chromatin", "coarser in chromatin", ""),
}


def scope_of(model: ModelNote) -> str:
    """What the model knows and cannot call, which opens its limits."""
    return re.split(r"(?<=\.) (?=[A-Z])", model.limits)[0]


def reasons(answer: Answer, model: ModelNote) -> str:
    """An answer's message without the model's scope, for pages that give that once."""
    return answer.message.replace(f" {scope_of(model)}", "").removeprefix(scope_of(model))


def verdict_in_words(reading: Reading) -> str:
    """What introduces the model's answer under a diagnosis."""
    return _VERDICTS.get(reading.verdict or "", "Model")


def blinding_in_words(review: Review) -> str:
    """Empty for a case that was read in the open."""
    if not (commitment := review.commitment):
        return "Blinded: the model is hidden until the diagnosis is committed." * review.is_withheld
    when = f"{commitment.at:%Y-%m-%d %H:%M}"
    if not commitment.was_blinded:
        return f"Committed on {when}, but not blinded: the model had been shown before."
    then, now = review.as_blinded().case_reading, review.case_reading
    change = f" It was then “{then.title}”, and has been changed since." * (then.name != now.name)
    return f"Read blinded, and committed on {when}.{change}"


def not_ruled_out(opinion: Opinion) -> str:
    """Empty where the headline says as much, or where nothing is ruled out."""
    classes = opinion.model.classes
    if opinion.says.classes or len(opinion.among) in (0, len(classes)):
        return ""
    return f"Not ruled out: {', '.join(classes[name] for name in opinion.among)}."


def disagree(first: Opinion, second: Opinion) -> bool:
    return second.is_meaningful and set(first.among).isdisjoint(second.among)


def second_opinion_in_words(first: Opinion, second: Opinion, reading: Reading | None = None) -> str:
    """Models with one encoder make the same mistakes, so their agreement shows little.

    Beside a diagnosis it is held against that, as "does not disagree" would seem to mean it.
    """
    if reading and reading.diagnosis:
        verdict = reading._replace(answer=second).verdict
        view = (
            f"{verdict.capitalize()} with the diagnosis: "
            if verdict and verdict in _VERDICTS
            else ""
        )
        is_shared = first.model.encoder == second.model.encoder
        is_alike = is_shared and bool(second.says.classes) and not disagree(first, second)
        return f"{view}{second.wording}.{' The models share an encoder.' * is_alike}"
    if not second.says.classes:
        return f"Disagrees. {not_ruled_out(second)}" if disagree(first, second) else second.wording
    if disagree(first, second):
        return f"Disagrees and says {second.wording}"
    encoders = first.model.encoder, second.model.encoder
    is_same = first.among == second.among
    if all(encoders) and encoders[0] != encoders[1]:
        return f"Agrees and says {second.wording}" if is_same else second.wording
    view = "Does not disagree" if is_same else second.says.title
    return (
        f"{view}. This is no confirmation: they {'' if all(encoders) else 'may '}share an encoder."
    )


def decisive_nuclei_in_words(concepts: Mapping[str, Floats], evidence: Floats) -> str:
    """Of the tenth with the most evidence. Empty if there are too few to tell."""
    count = min(round(_DECISIVE_SHARE * len(evidence)), int((evidence > 0).sum()))
    if count < _FEWEST:
        return ""
    decisive, rest = np.split(np.argsort(-evidence), [count])
    differences = []
    for name, (lower, higher, unit) in _WORDS.items():
        ours, theirs = (np.median(concepts[name][side]) for side in (decisive, rest))
        if (size := abs(ours - theirs) / (concepts[name].std() + 1e-9)) >= _CLEAR_DIFFERENCE:
            figures = f" ({ours:.0f} against {theirs:.0f} {unit})" if unit else ""
            differences.append((size, (higher if ours > theirs else lower) + figures))
    *first, last = [words for _, words in sorted(differences, reverse=True)[:3]] or [
        "much like the rest"
    ]
    listed = f"{', '.join(first)} and {last}" if first else last
    return f"The {count:,} most decisive nuclei are {listed}."
