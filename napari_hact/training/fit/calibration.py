"""Fitting a model's temperature and status thresholds to patients that it was not fitted to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from napari_hact.images.grids import Floats, Indices, Mask
from napari_hact.models.classifier import Prediction
from napari_hact.models.quality import Quality
from napari_hact.models.trust import prediction_set
from napari_hact.spec.card import Confidence, Trust
from napari_hact.spec.task import Task
from napari_hact.training.config import RunConfig
from napari_hact.training.monitor import Note
from napari_hact.training.splits.assignment import UNNAMED
from napari_hact.training.splits.cohort import Cohort, Partition

MIN_CASES = 10
"""With fewer validation cases than this, nothing is fitted."""
MIN_PATIENTS = 10
"""With fewer named validation patients than this, a model never answers `ok`."""

_WANTED_ACCURACY = 0.9
_THRESHOLDS = np.arange(70, 100) / 100
_SMALL_NUCLEI_SHARE = 0.05
_NO_LIMIT = 1e6
_NEVER = Confidence(temperature=1, min_confidence=1)


class Validated(NamedTuple):
    """A row for each case."""

    logits: Floats
    allowed: Mask
    """The classes that its label allows."""
    patients: Indices

    def where(self, chosen: Mask) -> "Validated":
        return Validated(self.logits[chosen], self.allowed[chosen], self.patients[chosen])


def keeps_calibration(config: RunConfig, partition: Partition) -> bool:
    """Whether a corrected set is too small to calibrate on, so the old answers must be held."""
    if config.start is None or not config.replay_buffer or len(partition.validation) >= MIN_CASES:
        return False
    card, task = config.start.card, config.task
    return (list(card.classes), card.questions) == (list(task.classes), task.questions)


def calibrate(
    trust: Trust, task: Task, predictions: Sequence[Prediction], validation: Cohort, note: Note
) -> Trust:
    """Fit the thresholds to the validation cases, and say why if the model will never be sure."""
    trust = calibrated(trust, task, predictions, validation.labels, validation.patients)
    count = len(set(validation.patients.tolist()) - {UNNAMED})
    if count < MIN_PATIENTS or not task.allowed[validation.labels].any(axis=0).all():
        note(
            f"Calibrating needs validation cases of every class from {MIN_PATIENTS} named patients "
            f"or slides, and there are {count}. The model will give classes, but always as "
            "uncertain."
        )
    elif trust.min_confidence == 1:
        note("Even its surest validation answers were too often wrong, so none will be ok.")
    return trust


def starting_trust(config: RunConfig, partition: Partition, encoder_hash: str) -> Trust:
    """A model keeps the starting one's checks of the tissue for as long as they apply."""
    task, start = config.task, config.start.card if config.start else None
    items = *partition.training.items, *partition.validation.items
    trust = unvalidated(task, [item.quality for item in items])
    if start is None or (start.weights.encoder, start.organ) != (encoder_hash, task.organ):
        return trust
    if config.corrects_start and start.classes == task.classes:
        return start.trust.never_sure()
    return trust.model_copy(
        update=start.trust.model_dump(include={"doubtful_organ", "unfamiliar_organ"})
    )


def unvalidated(task: Task, measured: Sequence[Quality]) -> Trust:
    """Limits around the cases that a model has seen. Its answers are never `ok`."""
    nuclei = [each.nucleus_um2 for each in measured if each.nucleus_um2 is not None]
    areas = [each.tissue_mm2 for each in measured]
    return Trust(
        **dict(_NEVER),
        questions=(_NEVER,) * len(task.questions),
        doubtful_texture=_NO_LIMIT,
        doubtful_novelty=_NO_LIMIT,
        unfamiliar_novelty=_NO_LIMIT,
        min_fine_detail=rounded(min(each.fine_detail for each in measured) - 0.15),
        min_softest_detail=rounded(min(each.softest_detail for each in measured) - 0.1),
        min_nucleus_um2=rounded(0.75 * min(nuclei, default=0)),
        doubtful_nucleus_um2=rounded(0.9 * np.quantile(nuclei or [0], _SMALL_NUCLEI_SHARE)),
        min_tissue_mm2=rounded(0.8 * min(areas)),
        max_tissue_mm2=rounded(1.2 * max(areas)),
        max_mpp=rounded(1.2 * max(each.mpp for each in measured)),
    )


def calibrated(
    trust: Trust, task: Task, predictions: Sequence[Prediction], labels: Indices, patients: Indices
) -> Trust:
    """`labels` index `task.labels`. Cases whose patient is `UNNAMED` vouch for no answer."""
    if len(labels) < MIN_CASES:
        return trust
    cases = Validated(
        np.array([each.logits for each in predictions]), task.allowed[labels], patients
    )
    novelty, texture = np.array([each.signals[:2] for each in predictions]).T
    fitted = {
        "doubtful_texture": _upper_bound(texture, 0.95),
        "doubtful_novelty": _upper_bound(novelty, 0.9),
        "unfamiliar_novelty": _upper_bound(novelty, 0.97),
    }
    is_mild = ~cases.allowed[:, np.isin(list(task.classes), task.severe)].any(axis=1)
    foci = [predictions[n].signals.foci for n in np.flatnonzero(is_mild).tolist()]
    members = (question.members(list(task.classes)) for question in task.questions)
    questions = tuple(_confidence(_asked(each, cases)) for each in members)
    groups = [
        np.flatnonzero(each).astype(str).tolist() for each in task.allowed[len(task.classes) :]
    ]
    limits = {name: rounded(value) for name, value in fitted.items()}
    limits |= dict(_confidence(cases, groups))
    more = {"questions": questions, "doubtful_foci": focus_limits(foci, 0.9)}
    if (worst := focus_limits(foci, 1).get(list(task.classes)[-1])) is not None:
        limits["decisive_focus"] = max(1, worst)
    return trust.model_copy(update=limits | more)


def focus_limits(mild: Sequence[Mapping[str, float]], share: float) -> dict[str, float]:
    """For each severe class, the log odds that `share` of the mild cases stay under."""
    names = mild[0] if mild else ()
    return {name: rounded(np.quantile([each[name] for each in mild], share)) for name in names}


def fit_temperature(logits: Floats, allowed: Mask) -> float:
    """The divisor of held-out logits that makes their labels most likely."""
    # A few cases that are all right do not show that the model never errs.
    doubt = 1 / (len(logits) + 2)

    def cross_entropy(temperature: float) -> float:
        logs = log_softmax(logits / temperature, axis=1)
        return -((1 - doubt) * logsumexp(logs, axis=1, b=allowed) + doubt * logs.mean(axis=1)).sum()

    return float(minimize_scalar(cross_entropy, bounds=(0.5, 10)).x)


def _upper_bound(values: Floats, share: float) -> float:
    """What `share` of new values stay under, if log-normal. Few values give a looser bound."""
    logs, count = np.log(values.clip(min=1e-6)), len(values)
    margin = stats.t.ppf(share, count - 1) * logs.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(np.exp(logs.mean() + margin))


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _confidence(cases: Validated, groups: Sequence[Sequence[str]] = ()) -> Confidence:
    """The temperature, and the lowest thresholds at which classes and sets are right enough.

    Classes go by their index here, in the `groups` too.
    """
    if len(cases.logits) < MIN_CASES or not cases.allowed.any(axis=0).all():
        return _NEVER
    temperature = rounded(fit_temperature(cases.logits, cases.allowed))
    never = Confidence(temperature=temperature, min_confidence=1)
    logits, allowed, patients = cases.where(cases.patients != UNNAMED)
    if len(set(patients.tolist())) < MIN_PATIENTS:
        return never
    probabilities = softmax(logits / temperature, axis=1)
    top, right = probabilities.max(axis=1), allowed[np.arange(len(logits)), logits.argmax(axis=1)]
    lowest = next((t for t in _THRESHOLDS if _is_reliable(right[top >= t], patients[top >= t])), 1)
    for coverage in _THRESHOLDS[lowest <= _THRESHOLDS]:
        limits = Confidence(temperature=temperature, min_confidence=lowest, coverage=coverage)
        sets = [
            prediction_set({str(n): p for n, p in enumerate(row)}, limits, groups)
            for row in probabilities
        ]
        sizes = np.array([len(each) for each in sets])
        hits = np.array([own[np.array(s, int)].any() for own, s in zip(allowed, sets, strict=True)])
        # A set of every class is always right, and shows nothing.
        if _is_reliable(hits[says := sizes < logits.shape[1]], patients[says]):
            return limits
    return never.model_copy(update={"min_confidence": float(lowest), "coverage": 1.0})


def _is_reliable(right: Mask, patients: Indices) -> bool:
    """By the rule of succession, with each patient as one trial: a handful is not enough."""
    count = len(set(patients.tolist()))
    return count > 0 and (float(right.mean()) * count + 1) / (count + 2) >= _WANTED_ACCURACY


def _asked(members: Mask, cases: Validated) -> Validated:
    """The cases of one question of a tree, with its two branches as their classes."""
    logits = np.column_stack([logsumexp(cases.logits[:, branch], axis=1) for branch in members.T])
    branches = cases.allowed @ members
    return Validated(logits, branches, cases.patients).where(branches.sum(axis=1) == 1)
