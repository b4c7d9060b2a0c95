import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from napari_hact.models.classifier import Prediction
from napari_hact.models.quality import Quality
from napari_hact.models.trust import Signals, prediction_set
from napari_hact.spec.task import Task
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.evaluation.scores import score
from napari_hact.training.fit.calibration import calibrated, fit_temperature, unvalidated
from napari_hact.training.splits.assignment import UNNAMED

QUALITY = Quality(fine_detail=0, nucleus_um2=30, tissue_mm2=0.5, mpp=0.5)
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
    assert fit_temperature(3 * logits, np.eye(3, dtype=bool)[truth]) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("patients", "wrong", "can_be_ok"),
    [
        (np.arange(20), 0, True),
        (np.arange(8), 0, False),
        (np.arange(20), 8, False),
        (np.arange(200) % 6, 0, False),
        (np.full(200, UNNAMED), 0, False),
    ],
    ids=["many patients", "few cases", "often wrong", "few patients", "unnamed patients"],
)
def test_only_a_model_that_validates_can_be_ok(patients, wrong, can_be_ok):
    truth = np.tile([0, 1], len(patients) // 2)
    called = np.append(1 - truth[:wrong], truth[wrong:])
    answers = [Prediction(3 * np.eye(2)[each], Signals(0.1, 1, *QUALITY)) for each in called]
    trust = calibrated(unvalidated(TASK, [QUALITY]), TASK, answers, truth, patients)
    assert (trust.min_confidence < 1) == can_be_ok


def test_classes_and_sets_are_right_nine_times_in_ten_on_new_cases():
    """Half of the carcinomas are labelled only as that."""
    rng, task = np.random.default_rng(0), PRESETS["bach"]
    logits = rng.normal(0, 2.5, size=(3000, 4))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labels = np.where((truth > 1) & (rng.random(3000) < 0.5), 5, truth)[:1000]
    answers = [Prediction(4 * each, Signals(0.1, 1, *QUALITY)) for each in logits[:1000]]
    trust = calibrated(unvalidated(task, [QUALITY]), task, answers, labels, np.arange(1000))
    assert trust.temperature == pytest.approx(4, rel=0.15)
    rows = softmax(4 * logits[1000:] / trust.temperature, axis=1)
    sets = [prediction_set(dict(enumerate(row)), trust) for row in rows]
    right = np.array([label in each for label, each in zip(truth[1000:], sets, strict=True)])
    single = np.array([len(each) == 1 for each in sets])
    assert single.mean() > 0.3
    assert min(right.mean(), right[single].mean()) > 0.87
