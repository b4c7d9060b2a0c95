"""Deciding what an answer can be relied on for, and saying why not for more."""

import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from napari_hact.runtime.bundled import MODEL_FOR_ORGAN
from napari_hact.spec.answer import Answer
from napari_hact.spec.card import Confidence, ModelCard

FOCUS_WORDS = "A small part of this region"
_ROOM_FOR_NUCLEI_MM2 = 0.03
_ORGAN_MM2 = 0.1


class Signals(NamedTuple):
    """What is held against the card's `trust` thresholds, besides the probabilities."""

    novelty: float
    """The out-of-distribution score, as the card calls it."""
    texture_novelty: float
    fine_detail: float
    nucleus_um2: float | None
    tissue_mm2: float
    mpp: float
    softest_detail: float = 0.0
    n_nuclei: int | None = None
    other_organ: float | None = None
    """The log odds that it is another organ than the model's."""
    foci: Mapping[str, float] = MappingProxyType({})
    """The highest log odds of each severe class in any part."""
    organ: str = ""
    """What it probably is, if the encoder can tell."""


def prediction_set(
    probabilities: Mapping[str, float], limits: Confidence, groups: Iterable[Sequence[str]] = ()
) -> tuple[str, ...]:
    """The likeliest class if it is sure enough, or else its group, or else the fewest that are."""
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
    top, wanted = ranked[0], limits.min_confidence if limits.coverage is None else limits.coverage
    if 1 > max(limits.min_confidence, limits.by_class.get(top, 0)) <= probabilities[top]:
        return (top,)
    own = sorted((group for group in groups if top in group), key=len)
    for names in (*own, *(ranked[:count] for count in range(2, len(ranked)))):
        if 1 > wanted <= sum(probabilities[name] for name in names):
            return tuple(name for name in probabilities if name in names)
    return tuple(probabilities)


def judge(card: ModelCard, probabilities: dict[str, float], signals: Signals) -> Answer:
    """Hold the network's probabilities and the other signals against the card's thresholds."""
    trust, everything = card.trust, tuple(card.classes)
    counts: dict[str, Any] = {"n_nuclei": signals.n_nuclei, "tissue_mm2": signals.tissue_mm2}
    offers = []
    if organ := _looks_like(card, signals):
        counts["looks_like"] = organ
        offers = [f"It looks like {organ}, which the model {MODEL_FOR_ORGAN[organ]} is for."]
    if oddities := _oddities(card, signals):
        advice = f"Tissue other than {' or '.join(MODEL_FOR_ORGAN)} needs a model trained on it."
        message = " ".join([*oddities, *offers, card.scope, *([] if offers else [advice])])
        return Answer(
            status="unfamiliar",
            message=message,
            probabilities=probabilities,
            among=everything,
            **counts,
        )
    groups, reasons = [each.classes for each in card.groups.values()], []
    among = prediction_set(probabilities, trust, groups)
    if trust.min_confidence == 1:
        reasons.append("This model has not been shown to be reliable.")
    by_focus = _decided_by_focus(card, probabilities, signals)
    has_focus = any(_is_over(odds, trust.doubtful_foci.get(n)) for n, odds in signals.foci.items())
    if by_focus or (has_focus and not {*among} & {*card.severe}):
        among = tuple(name for name in everything if name in (*among, *card.severe))
        finding = f"looks like “{card.classes[everything[-1]]}”" if by_focus else "may be worse"
        probabilities = by_focus or probabilities
        reasons.append(f"{FOCUS_WORDS} {finding}. Outline it by itself.")
    # Where the calibration does not apply, nothing is ruled out.
    if doubts := _doubts(card, signals):
        among = everything
    reasons += doubts + offers
    if not trust.min_tissue_mm2 <= signals.tissue_mm2 <= trust.max_tissue_mm2:
        reasons.append(
            f"The model was checked on {trust.min_tissue_mm2:g} to {trust.max_tissue_mm2:g} mm² "
            f"of tissue, and this is {signals.tissue_mm2:.3g} mm²."
        )
        # More tissue can hide a focus, but does not make a severe finding less sure.
        is_found = {*among} <= {*card.severe} and signals.tissue_mm2 > trust.max_tissue_mm2
        if not (is_found and card.worst_part_decides):
            among = card.severe if is_found and card.architecture.has_patterns else everything
    if len(among) > 1 and not reasons:
        reasons.append("No single class is likely enough to rely on.")
    return Answer(
        status="uncertain" if reasons else "ok",
        message=" ".join([*reasons, card.scope]),
        probabilities=probabilities,
        among=among,
        **counts,
    )


def may_be_another_organ(card: ModelCard, signals: Signals) -> bool:
    return _is_over(signals.other_organ, card.trust.doubtful_organ)


def _looks_like(card: ModelCard, signals: Signals) -> str:
    """Another organ that has a bundled model. A few glands are too little to name one by."""
    is_other = may_be_another_organ(card, signals) and signals.organ != card.organ.casefold()
    can_tell = signals.organ in MODEL_FOR_ORGAN and signals.tissue_mm2 >= _ORGAN_MM2
    return signals.organ if is_other and can_tell else ""


def _decided_by_focus(
    card: ModelCard, probabilities: dict[str, float], signals: Signals
) -> dict[str, float] | None:
    """A clear focus of the worst class takes its own probability's share of the mild ones."""
    worst, top = list(card.classes)[-1], max(probabilities, key=probabilities.__getitem__)
    if top in card.severe or not _is_over(signals.foci.get(worst), card.trust.decisive_focus):
        return None
    left = 1 / (1 + math.exp(signals.foci[worst]))
    shrunk = {name: p if name in card.severe else p * left for name, p in probabilities.items()}
    return shrunk | {worst: 1 - sum(p for name, p in shrunk.items() if name != worst)}


def _oddities(card: ModelCard, signals: Signals) -> list[str]:
    trust = card.trust
    oddities = {
        "The image is out of focus, or its pixel size is set too large.": (
            signals.fine_detail < trust.min_fine_detail
        ),
        "The nuclei are very small, so the pixel size may be set too small.": (
            signals.nucleus_um2 is not None and signals.nucleus_um2 < trust.min_nucleus_um2
        ),
        f"This does not look like {card.organ} tissue.": (
            _is_over(signals.other_organ, trust.unfamiliar_organ)
        ),
        "This is unlike the tissue that the model learnt from.": (
            signals.novelty > trust.unfamiliar_novelty
        ),
    }
    return [reason for reason, holds in oddities.items() if holds]


def _doubts(card: ModelCard, signals: Signals) -> list[str]:
    trust = card.trust
    doubts = {
        "Hardly any nuclei were found.": (
            signals.nucleus_um2 is None
            and "cell" in (kinds := card.architecture.node_types)
            and (signals.tissue_mm2 > _ROOM_FOR_NUCLEI_MM2 or kinds == ("cell",))
        ),
        "Much of the region is out of focus.": (
            _is_over(trust.min_softest_detail, signals.softest_detail)
        ),
        f"This may not be {card.organ} tissue.": may_be_another_organ(card, signals),
        "Little of the training data looked like this.": (
            signals.novelty > trust.doubtful_novelty
            or signals.texture_novelty > trust.doubtful_texture
            or (signals.nucleus_um2 or math.inf) < trust.doubtful_nucleus_um2
        ),
        f"The model was not checked on pixels coarser than {trust.max_mpp:g} µm.": (
            signals.mpp > trust.max_mpp
        ),
    }
    return [reason for reason, holds in doubts.items() if holds]


def _is_over(value: float | None, limit: float | None) -> bool:
    return value is not None and limit is not None and value > limit
