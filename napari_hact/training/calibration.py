"""Fitting a model's temperature and status thresholds to cases that it was not fitted to."""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from napari_hact.images.grids import Floats, Indices, Mask
from napari_hact.models.card import Confidence, Trust
from napari_hact.models.prediction import Prediction
from napari_hact.models.task import Task
from napari_hact.models.trust import Facts

MIN_CASES = 10
"""With fewer validation cases than this, a model never answers `ok`."""

_WANTED_ACCURACY = 0.9
_LOWEST_CONFIDENCE = 0.7
_SMALL_NUCLEI_SHARE = 0.05
_NO_LIMIT = 1e6
_NEVER = Confidence(temperature=1, min_confidence=1)


def unvalidated(task: Task, facts: Sequence[Facts]) -> Trust:
    """Limits around the cases that a model met. Its answers are never `ok`."""
    nuclei = [each.nucleus_um2 for each in facts if each.nucleus_um2 is not None]
    areas = [each.tissue_mm2 for each in facts]
    return Trust(
        **dict(_NEVER),
        questions=(_NEVER,) * len(task.questions),
        doubtful_texture=_NO_LIMIT,
        doubtful_novelty=_NO_LIMIT,
        unfamiliar_novelty=_NO_LIMIT,
        min_fine_detail=_rounded(min(each.fine_detail for each in facts) - 0.15),
        min_nucleus_um2=_rounded(0.75 * min(nuclei, default=0)),
        doubtful_nucleus_um2=_rounded(0.9 * np.quantile(nuclei or [0], _SMALL_NUCLEI_SHARE)),
        min_tissue_mm2=_rounded(0.8 * min(areas)),
        max_tissue_mm2=_rounded(1.2 * max(areas)),
        max_mpp=_rounded(1.2 * max(each.mpp for each in facts)),
    )


def calibrated(
    trust: Trust, task: Task, predictions: Sequence[Prediction], truth: Indices
) -> Trust:
    if len(truth) < MIN_CASES:
        return trust
    logits = np.array([each.logits for each in predictions])
    novelty, texture = np.array([each.signals[:2] for each in predictions]).T
    fitted = {
        "doubtful_texture": _upper_bound(texture, 0.95),
        "doubtful_novelty": _upper_bound(novelty, 0.9),
        "unfamiliar_novelty": _upper_bound(novelty, 0.97),
    }
    members = (question.members(list(task.classes)) for question in task.questions)
    questions = tuple(_question_confidence(each, logits, truth) for each in members)
    limits = {name: _rounded(value) for name, value in fitted.items()}
    return trust.model_copy(
        update=limits | dict(_confidence(logits, truth)) | {"questions": questions}
    )


def fit_temperature(logits: Floats, truth: Indices) -> float:
    """The divisor of held-out logits that makes their probabilities most likely."""
    # A few cases that are all right do not show that the model never errs.
    doubt = 1 / (len(truth) + 2)
    wanted = (1 - doubt) * np.eye(logits.shape[1])[truth] + doubt / logits.shape[1]

    def surprise(temperature: float) -> float:
        return -(wanted * log_softmax(logits / temperature, axis=1)).sum()

    return float(minimize_scalar(surprise, bounds=(0.5, 10)).x)


def _confidence(logits: Floats, truth: Indices) -> Confidence:
    """The temperature, and the lowest top probability above which answers are right enough."""
    if len(truth) < MIN_CASES or len(set(truth.tolist())) < logits.shape[1]:
        return _NEVER
    temperature = _rounded(fit_temperature(logits, truth))
    confidence = softmax(logits / temperature, axis=1).max(axis=1)
    right = logits.argmax(axis=1) == truth
    for lowest in np.arange(_LOWEST_CONFIDENCE, 0.995, 0.01):
        kept = right[confidence >= lowest]
        # By the rule of succession, a handful of right answers is not enough.
        if (kept.sum() + 1) / (len(kept) + 2) >= _WANTED_ACCURACY:
            return Confidence(temperature=temperature, min_confidence=_rounded(lowest))
    return Confidence(temperature=temperature, min_confidence=1)


def _question_confidence(members: Mask, logits: Floats, truth: Indices) -> Confidence:
    asked = members[truth].any(axis=1)
    answers = np.column_stack([logsumexp(logits[:, side], axis=1) for side in members.T])
    return _confidence(answers[asked], members[truth[asked]].argmax(axis=1))


def _upper_bound(values: Floats, share: float) -> float:
    """What `share` of new values stay under, if log-normal. Few values give a looser bound."""
    logs, count = np.log(values.clip(min=1e-6)), len(values)
    margin = stats.t.ppf(share, count - 1) * logs.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(np.exp(logs.mean() + margin))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
