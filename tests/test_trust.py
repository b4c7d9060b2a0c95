import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_hact.models.trust import Signals, judge, prediction_set
from napari_hact.spec.card import Confidence

CLASSES = "Normal", "Benign", "InSitu", "Invasive"
MILD, SEVERE = CLASSES[:2], CLASSES[2:]
LIMITS = Confidence(temperature=1, min_confidence=0.8, by_class={"Normal": 1}, coverage=0.9)
USUAL = Signals(0, 0, fine_detail=0, nucleus_um2=30, tissue_mm2=0.5, mpp=0.5, other_organ=-5)


def named(*probabilities):
    return dict(zip(CLASSES, probabilities, strict=True))


def sure_of(name):
    return {each: 0.997 if each == name else 0.001 for each in CLASSES}


@pytest.mark.parametrize(
    ("probabilities", "among"),
    [
        ((0.05, 0.05, 0.05, 0.85), ("Invasive",)),
        ((0.02, 0.03, 0.45, 0.5), SEVERE),
        ((0.92, 0.01, 0.04, 0.03), MILD),
        ((0.02, 0.5, 0.45, 0.03), ("Benign", "InSitu")),
        ((0.05, 0.33, 0.31, 0.31), CLASSES[1:]),
        ((0.18, 0.33, 0.31, 0.18), CLASSES),
    ],
)
def test_a_set_is_as_small_as_the_probabilities_allow(probabilities, among):
    assert prediction_set(named(*probabilities), LIMITS, [MILD, SEVERE]) == among


@given(st.lists(st.floats(1e-6, 1), min_size=4, max_size=4))
def test_a_set_holds_the_likeliest_class_and_enough_probability(weights):
    probabilities = named(*(each / sum(weights) for each in weights))
    among = prediction_set(probabilities, LIMITS, [MILD, SEVERE])
    assert max(probabilities, key=probabilities.get) in among
    assert list(among) == [name for name in CLASSES if name in among]
    assert sum(map(probabilities.get, among)) >= (0.9 if among[1:] else 0.8) - 1e-9


def test_a_model_that_was_not_validated_rules_nothing_out(model):
    card = model.card.model_copy(update={"trust": model.card.trust.never_sure()})
    answer = judge(card, named(0, 0, 0, 1), USUAL)
    assert (answer.status, answer.among) == ("uncertain", CLASSES)
    assert "not been shown" in answer.message


@pytest.mark.parametrize(
    ("top", "changes", "status", "among", "reason"),
    [
        ("Invasive", {}, "ok", ("Invasive",), "atypia"),
        ("Invasive", {"tissue_mm2": 0.02}, "uncertain", CLASSES, "0.02 mm²"),
        ("Invasive", {"tissue_mm2": 8}, "uncertain", ("Invasive",), "8 mm²"),
        ("Benign", {"tissue_mm2": 8}, "uncertain", CLASSES, "8 mm²"),
        ("Benign", {"foci": {"Invasive": -0.5}}, "uncertain", CLASSES[1:], "small part"),
        ("Normal", {"foci": {"InSitu": 3}}, "uncertain", CLASSES, "small part"),
        (
            "Benign",
            {"foci": {"Invasive": 5}},
            "uncertain",
            CLASSES[1:],
            "looks like “Invasive carcinoma”",
        ),
        ("InSitu", {"foci": {"Invasive": 2}}, "ok", ("InSitu",), "atypia"),
        ("Invasive", {"mpp": 2}, "uncertain", CLASSES, "coarser"),
        ("Invasive", {"nucleus_um2": None}, "uncertain", CLASSES, "Hardly any nuclei"),
        ("Invasive", {"softest_detail": -1.3}, "uncertain", CLASSES, "out of focus"),
        ("Invasive", {"texture_novelty": 9}, "uncertain", CLASSES, "Little of the training data"),
        ("Invasive", {"other_organ": 0.5}, "uncertain", CLASSES, "may not be breast"),
        ("Invasive", {"other_organ": 4}, "unfamiliar", CLASSES, "does not look like breast"),
        ("Invasive", {"novelty": 1}, "unfamiliar", CLASSES, "other than breast or prostate"),
    ],
)
def test_each_doubt_changes_the_answer(top, changes, status, among, reason, model):
    found = judge(model.card, sure_of(top), USUAL._replace(**changes))
    assert (found.status, found.among) == (status, among)
    assert reason in found.message


def test_small_nuclei_are_a_doubt_where_the_card_says_so(model):
    trust = model.card.trust.model_copy(update={"doubtful_nucleus_um2": 22})
    card, signals = model.card.model_copy(update={"trust": trust}), USUAL._replace(nucleus_um2=18)
    assert judge(card, sure_of("Invasive"), signals).status == "uncertain"
