import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from napari_hact.models.prediction import Prediction
from napari_hact.models.task import Task
from napari_hact.models.trust import Facts, Signals
from napari_hact.training.calibration import calibrated, fit_temperature, unvalidated
from napari_hact.training.scores import score

FACTS = Facts(fine_detail=0, nucleus_um2=30, tissue_mm2=0.5, mpp=0.5)
TASK = Task(classes={"a": "a", "b": "b"})


@given(st.integers(0, 10**6), st.integers(3, 6))
def test_the_scores_are_scikit_learns(seed, n):
    rng = np.random.default_rng(seed)
    truth = np.append(np.arange(n), rng.integers(n, size=30))
    chances = rng.integers(1, 5, (len(truth), n)) + 2 * np.eye(n)[truth]  # With ties.
    chances /= chances.sum(axis=1, keepdims=True)
    called = chances.argmax(axis=1)
    found = score(truth, chances, np.arange(len(truth)), "abcdef", ordered=True)
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "weighted_f1": metrics.f1_score(truth, called, average="weighted"),
        "macro_auc": metrics.roc_auc_score(truth, chances, multi_class="ovr"),
        "quadratic_kappa": metrics.cohen_kappa_score(truth, called, weights="quadratic"),
        "f1_b": metrics.f1_score(truth, called, average=None)[1],
    }
    assert {name: found[name].value for name in expected} == pytest.approx(expected, abs=1e-4)


def test_intervals_resample_patients():
    truth, called = np.tile([0, 1], 100), np.tile([0, 1], 100)
    called[:40] = 1 - called[:40]
    by_case, by_patient = (
        score(truth, np.eye(2)[called], np.arange(200) // size, "ab")["balanced_accuracy"]
        for size in (1, 20)
    )
    assert by_case.value == by_patient.value == 0.8
    assert by_patient.high - by_patient.low > 3 * (by_case.high - by_case.low)


def test_a_few_right_answers_do_not_claim_certainty():
    truth = np.tile([0, 1], 4)
    found = score(truth, np.eye(2)[truth], np.arange(8), "ab")
    assert found["balanced_accuracy"] == pytest.approx((1, 0.63, 1), abs=0.01)
    assert "quadratic_kappa" not in found


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(3 * logits, truth) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("count", "wrong", "can_be_ok"), [(20, 0, True), (8, 0, False), (20, 8, False)]
)
def test_only_a_model_that_validates_can_be_ok(count, wrong, can_be_ok):
    truth = np.tile([0, 1], count // 2)
    called = np.append(1 - truth[:wrong], truth[wrong:])
    answers = [Prediction(3 * np.eye(2)[each], Signals(0.1, 1, *FACTS)) for each in called]
    trust = calibrated(unvalidated(TASK, [FACTS]), TASK, answers, truth)
    assert (trust.min_confidence < 1) == can_be_ok
