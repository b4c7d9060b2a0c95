from pathlib import Path

import pytest

from napari_hact.runtime.errors import InputError
from napari_hact.training.datasets.cases import Case, Dataset
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.datasets.tasks import choose_task
from napari_hact.training.options import TrainingOptions

BACH = PRESETS["bach"]


def chosen(labels, **options):
    notes, dataset = [], Dataset([Case(label, Path(label), label) for label in labels])
    task, cases = choose_task(dataset, TrainingOptions(**options), BACH, notes.append)
    return task, [case.label for case in cases], " ".join(notes)


def test_labels_that_differ_in_case_or_spacing_are_one_class_and_are_named():
    task, labels, notes = chosen(["In situ", "in_situ", "In situ", "Other"])
    assert (list(task.classes), labels) == (["In situ", "Other"], ["In situ"] * 3 + ["Other"])
    assert "'In situ', 'in_situ'" in notes


@pytest.mark.parametrize(
    "pair", [("Tumor", "Tumour"), ("Benign", "Benigh"), ("high grade", "High Grades")]
)
def test_a_misspelling_is_named_unless_both_are_listed(pair):
    with pytest.raises(InputError, match="differ only in spelling"):
        chosen(pair)
    assert tuple(chosen(pair, classes=pair)[0].classes) == pair


@pytest.mark.parametrize(
    "pair",
    [
        ("Gleason3", "Gleason4"),
        ("HER2+", "HER2-"),
        ("DCIS", "LCIS"),
        ("grade II", "grade III"),
        ("typical", "atypical"),
        ("invasive", "noninvasive"),
        ("hyperplasia", "hypoplasia"),
        ("3+4", "4+3"),
    ],
)
def test_similar_names_of_different_things_stay_apart(pair):
    assert set(chosen(pair)[0].classes) == set(pair)


def test_gleason_scores_become_grade_groups():
    scores = ["negative", "3 + 3", "3+4", "4+3=7", "4+4", "3+5", "5+3", "4+5", "5+5"]
    task, labels, _ = chosen(scores, task="grade-groups")
    assert labels == ["Benign", "GG1", "GG2", "GG3", "GG4", "GG4", "GG4", "GG5", "GG5"]
    assert (task.organ, task.ordered, task.worst_part_decides) == ("prostate", True, False)


def test_bracs_in_four_classes():
    labels = chosen(["N", "PB", "UDH", "ADH", "FEA", "DCIS", "IC"], task="bracs-4")[1]
    assert labels == ["Normal", *["Noncancerous"] * 2, *["Precancerous"] * 2, *["Cancerous"] * 2]


def test_a_label_outside_a_preset_asks_for_a_mapping():
    labels = ["Normal", "Benign", "DCIS", "Invasive", "Fat"]
    with pytest.raises(InputError, match=r"DCIS, Fat are not among .* --map"):
        chosen(labels, task="bach")
    task, labels, _ = chosen(labels, task="bach", mapping={"dcis": "InSitu", "Fat": ""})
    assert (labels, task.aliases) == (list(BACH.classes), BACH.aliases | {"dcis": "InSitu"})


def test_quick_training_keeps_the_classes_that_have_no_new_case():
    assert chosen(["In situ carcinoma"], quick=True)[:2] == (BACH, ["InSitu"])
    assert list(chosen(["Benign", "ADH"], quick=True)[0].classes) == [*BACH.classes, "ADH"]


def test_another_organs_labels_do_not_make_a_breast_model():
    task = chosen(["Benign", "Invasive"])[0]
    assert (task.organ, list(task.classes), task.ordered) == ("", ["Benign", "Invasive"], False)


def test_one_class_is_not_enough():
    with pytest.raises(InputError, match="two or more"):
        chosen(["Tumour", "tumour"])


def test_bracs_ranks_fea_below_adh():
    for name in ("bracs-7", "bracs-tree"):
        assert list(PRESETS[name].classes) == ["N", "PB", "UDH", "FEA", "ADH", "DCIS", "IC"]
    assert list(PRESETS["bracs-tree"].asking(5).classes) == ["FEA", "ADH"]
