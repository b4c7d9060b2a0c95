import csv
import json
import shutil
import socket

import numpy as np
import pytest
from commands import command, rows_of
from PIL import Image

import napari_hact
from napari_hact.runtime.errors import CancelledError, HactError
from napari_hact.runtime.progress import silent
from napari_hact.runtime.workers import HERE
from napari_hact.spec.folder import second_opinion
from napari_hact.training.config import configure
from napari_hact.training.datasets.opening import read_dataset
from napari_hact.training.features import preparation
from napari_hact.training.features.crops import EVERY_SCALE
from napari_hact.training.fit.schedules import crop_share, effort_for, encoder_schedule, n_copies
from napari_hact.training.monitor import ENCODER, NETWORK
from napari_hact.training.options import TrainingOptions

pytestmark = pytest.mark.slow
BRACS = ["N", "PB", "UDH", "FEA", "ADH", "DCIS", "IC"]


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


@pytest.fixture(scope="module")
def table(class_folders, tmp_path_factory):
    """Four cases of each class to train on, two to validate and two to test."""
    splits = ["train"] * 4 + ["val", "val", "test", "test"]
    rows = [
        (
            path,
            path.parent.name,
            f"secret-{path.parent.name}{path.stem}",
            splits[int(path.stem)],
            0.5,
        )
        for path in sorted(class_folders.glob("*/*.png"))
    ]
    path = tmp_path_factory.mktemp("table") / "cases.csv"
    return write_table(path, "image label patient split mpp", rows)


@pytest.fixture(scope="module")
def trained(table, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "socket", None)
        return napari_hact.train(
            table, tmp_path_factory.mktemp("m") / "skin", epochs=14, organ="skin"
        )


def test_a_trained_model_classifies_as_it_was_scored(trained):
    assert trained.held_out.scores["balanced_accuracy"].value >= 0.75
    for outcome in trained.held_out.outcomes:
        analysis = napari_hact.classify(outcome.case.path, 0.5, model=trained.folder)
        assert analysis.probabilities == pytest.approx(outcome.probabilities, abs=1e-5)
        assert analysis.status == outcome.status != "ok"
    assert "always as uncertain" in " ".join(trained.notes)


def test_the_model_is_whole_and_names_no_patient_or_file(trained, model, class_folders):
    card = napari_hact.load_model(trained.folder).card
    assert (card.organ, list(card.classes)) == ("skin", ["Crowded", "Sparse"])
    assert card.weights.encoder != model.card.weights.encoder
    assert sorted(each.name for each in trained.folder.parent.iterdir()) == ["skin", "skin-report"]
    content = b"".join(each.read_bytes() for each in trained.folder.iterdir())
    assert b"secret-" not in content
    assert class_folders.name.encode() not in content
    assert [row["split"] for row in rows_of(trained.report / "split.csv")].count("test") == 4


def test_a_model_is_never_replaced_unasked(trained, table, class_folders):
    with pytest.raises(HactError, match="--overwrite"):
        napari_hact.train(table, trained.folder)
    with pytest.raises(HactError, match="not a model"):
        napari_hact.train(table, class_folders, overwrite=True)


def test_quick_training_uses_the_cache_and_compares_with_the_old(
    trained, table, tmp_path, monkeypatch
):
    monkeypatch.setattr(preparation, "Stages", None)
    shutil.copytree(trained.folder, tmp_path / "again")
    options = {"start": tmp_path / "again", "quick": True, "epochs": 2, "overwrite": True}
    again = napari_hact.train(table, tmp_path / "again", **options)
    old, new = (napari_hact.load_model(each.folder).card.weights for each in (trained, again))
    assert old.encoder == new.encoder
    assert (len(again.corrections.cases), again.corrections.n_held_out) == (8, 8)
    assert again.previous.scores == trained.held_out.scores


def test_only_a_small_set_gets_a_shorter_schedule(model, tmp_path):
    def schedules(n_cases, mm2, **options):
        config = configure(TrainingOptions(**options), model.card.task, model, tmp_path, HERE)
        effort = effort_for(config, n_cases, mm2)
        steps = encoder_schedule(config, n_cases, effort).steps
        return round(steps / n_cases, 1), crop_share(effort), n_copies(config, n_cases, effort)

    assert schedules(77, 9) == pytest.approx((3.4, 0.72, 2))
    assert schedules(77, 42) == schedules(77, 12, start="imagenet") == (11.2, 1, 4)
    assert schedules(300, 3) == (11.2, 1, 3)


def test_quick_training_on_one_class_forgets_no_other(data, tiles, tmp_path):
    (tmp_path / "new/Normal").mkdir(parents=True)
    for number, tile in enumerate(tiles["Crowded"][:3]):
        Image.fromarray(tile).save(tmp_path / f"new/Normal/{number}.png")
    napari_hact.train(tmp_path / "new", tmp_path / "m", mpp=0.5, quick=True, arch="ms-rgcn")
    assert (
        napari_hact.classify(tiles["Crowded"][0], 0.5, model=tmp_path / "m").prediction == "Normal"
    )
    for name in ("Benign/b003.jpg", "InSitu/is024.jpg", "Invasive/iv037.jpg"):
        found = napari_hact.classify(data / "bach" / name, 0.5, model=tmp_path / "m")
        assert found.prediction == name.split("/")[0]


def test_evaluate_leaves_out_what_the_model_has_seen(trained, class_folders, tmp_path):
    shutil.copytree(class_folders, tmp_path / "cases")
    Image.open(class_folders / "Sparse/0.png").rotate(90).save(tmp_path / "cases/Sparse/turned.jpg")
    (tmp_path / "cases/Sparse/broken.png").write_text("not an image")
    result = command(
        "evaluate", tmp_path / "cases", "--mpp", 0.5, "--model", trained.folder, "--out", tmp_path
    )
    assert result.exit_code == 1
    assert "trained or tuned on 13 of these 18 images" in result.output
    rows = {row["image"]: row for row in rows_of(tmp_path / "predictions.csv")}
    assert (rows["Sparse/turned.jpg"]["seen"], rows["Sparse/broken.png"]["status"]) == (
        "1",
        "failed",
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["n_scored"] == 4
    assert metrics["scores"]["weighted_f1"] == trained.held_out.scores["weighted_f1"]._asdict()
    assert {path.stem for path in tmp_path.glob("*.png")} == {"confusion", "roc", "calibration"}


def test_the_bundled_model_knows_its_training_images(data, tmp_path):
    table = write_table(
        tmp_path / "t.csv", "image label", [(data / "bach/Benign/b003.jpg", "benign")]
    )
    evaluation = napari_hact.evaluate(table, mpp=0.42)
    assert (evaluation.outcomes[0].seen, evaluation.scores) == (True, {})


def test_the_bundled_model_knows_a_turned_crop_of_a_training_image(data, tmp_path):
    crop = Image.open(data / "bach/InSitu/is024.jpg").crop((500, 300, 1200, 1000)).rotate(90)
    crop.save(tmp_path / "crop.jpg")
    table = write_table(tmp_path / "t.csv", "image label", [(tmp_path / "crop.jpg", "InSitu")])
    assert napari_hact.evaluate(table, mpp=0.5).outcomes[0].seen


def test_evaluate_asks_for_a_mapping_which_may_merge_classes(table):
    with pytest.raises(HactError, match=r"Crowded, Sparse are not among .*--map"):
        napari_hact.evaluate(table)
    mapping = {"Normal": "Sparse", "Benign": "Sparse", "InSitu": "Crowded", "Invasive": "Crowded"}
    first = napari_hact.evaluate(table, mapping=mapping).outcomes[0]
    own = napari_hact.classify(first.case.path, 0.5).probabilities
    assert first.probabilities["Sparse"] == pytest.approx(own["Normal"] + own["Benign"], abs=1e-5)


def cancelling(stage, times):
    left = [CancelledError()] * times

    def progress(text, fraction):
        assert 0 <= fraction <= 1
        if left and (len(left) < times or (text.startswith(stage) and "loss" in text)):
            raise left.pop()

    return progress


@pytest.mark.parametrize("stage", [ENCODER, NETWORK])
def test_cancel_keeps_a_usable_model(stage, table, tmp_path):
    options = {"arch": "ms-rgcn", "epochs": 2}
    training = napari_hact.train(table, tmp_path / "m", progress=cancelling(stage, 1), **options)
    assert "Stopped early" in " ".join(training.notes)
    assert training.held_out.scores["macro_auc"].value >= 0.75


def test_a_broken_run_leaves_no_model_and_resumes(table, tmp_path):
    options = {"arch": "ms-rgcn", "epochs": 2}
    with pytest.raises(CancelledError):
        napari_hact.train(table, tmp_path / "m", progress=cancelling(NETWORK, 2), **options)
    assert not (tmp_path / "m").exists()
    stages = []
    training = napari_hact.train(
        table, tmp_path / "m", progress=lambda s, _: stages.append(s), **options
    )
    assert "resumes" in " ".join(training.notes)
    assert not any(stage.startswith(ENCODER) for stage in stages)


def test_the_command_cross_validates(class_folders, tmp_path):
    arguments = "--mpp", 0.5, "--arch", "ms-rgcn", "--quick", "--epochs", 2, "--folds", 2
    result = command("train", class_folders, *arguments, "--out", tmp_path / "m")
    assert "Cross-validation, on 16 cases" in result.output
    rows = rows_of(tmp_path / "m-report/cross-validation/predictions.csv")
    assert len({row["image"] for row in rows}) == len(rows) == 16


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows[:10], "Too few examples.* Sparse has 2"),
        (lambda rows: [[*row[:2], "one patient", *row[3:]] for row in rows], "Too few examples"),
        (lambda rows: rows[:12] + rows[14:], "validation split has no case of Sparse"),
    ],
)
def test_data_that_cannot_give_a_score_is_refused(change, reason, table, tmp_path):
    rows = change([list(row.values()) for row in rows_of(table)])
    changed = write_table(tmp_path / "t.csv", "image label patient split mpp", rows)
    with pytest.raises(HactError, match=reason):
        napari_hact.train(changed, tmp_path / "m")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_the_encoder_learns_from_masks_or_from_patches(table, class_folders, tmp_path):
    halves = np.repeat(np.uint8([1, 2]), 44)[:, None].repeat(88, axis=1)
    Image.fromarray(halves).save(tmp_path / "mask.png")
    rows = [[*row.values(), "mask.png"] for row in rows_of(table)]
    masked = write_table(tmp_path / "t.csv", "image label patient split mpp mask", rows)
    options = {"arch": "ms-rgcn", "epochs": 1, "mpp": 0.5}
    training = napari_hact.train(masked, tmp_path / "a", **options)
    assert "masks of 8 training images" in " ".join(training.notes)
    # These patches are the held-out cases too, which leaves nothing to score on.
    training = napari_hact.train(table, tmp_path / "b", patches=class_folders, **options)
    assert training.held_out.scores == {}


def test_one_question_is_evaluated_on_the_cases_of_its_own_classes(tree):
    evaluation = napari_hact.evaluate(tree.folder.parent, model=tree.folder, question=5, mpp=0.5)
    assert sorted(each.case.label for each in evaluation.outcomes) == ["ADH+FEA", "ADH+FEA", "DCIS"]


def test_a_tree_is_one_model_that_can_be_asked_one_question(tree, skin, home):
    assert "N, PB, UDH against ADH, FEA, DCIS" in tree.held_out.question_scores
    shutil.copytree(tree.folder, home / "models/tree")
    tree = napari_hact.load_model("tree")
    whole = napari_hact.classify(skin, 0.5, model=tree)
    asked = napari_hact.classify(skin, 0.5, model=tree.asking(5))
    p = whole.probabilities
    assert list(p) == list(whole.evidence) == BRACS
    assert list(asked.probabilities) == ["ADH+FEA", "DCIS"]
    assert asked.probabilities["DCIS"] == pytest.approx(
        p["DCIS"] / (p["ADH"] + p["FEA"] + p["DCIS"]), abs=1e-5
    )
    with pytest.raises(HactError, match="no question 7"):
        tree.asking(7)
    assert second_opinion("tree", tree.card) is None


def test_a_second_opinion_needs_the_same_organ_and_classes(model):
    assert second_opinion("mine", model.card) == "breast-ms-rgcn"
    for change in ({"organ": "colon"}, {"classes": {"Benign": "", "Invasive": ""}}):
        assert second_opinion("mine", model.card.model_copy(update=change)) is None


def test_a_real_biopsys_mask_gives_the_encoder_its_patterns(data, model):
    cases = read_dataset(data / "prostate/panda").cases
    (item,), _ = preparation.prepare(cases, preparation.segmenter_of(model), silent)
    assert item.mask_source(["Benign", "3", "4", "5"], EVERY_SCALE).labels == {0, 1, 2}


def test_evaluate_lists_images_that_all_fail(tmp_path):
    (tmp_path / "Benign").mkdir()
    (tmp_path / "Benign/a.png").touch()
    evaluation = napari_hact.evaluate(tmp_path, tmp_path / "out", mpp=0.5)
    assert ([each.status for each in evaluation.outcomes], evaluation.scores) == (["failed"], {})


def test_a_label_may_name_a_group_of_classes(tiles, tmp_path):
    for label, pieces in {"Normal": tiles["Sparse"], "malignant": tiles["Crowded"]}.items():
        (tmp_path / "new" / label).mkdir(parents=True)
        for number, piece in enumerate(pieces[:4]):
            Image.fromarray(piece).save(tmp_path / f"new/{label}/{number}.png")
    before = napari_hact.evaluate(tmp_path / "new", mpp=0.5)
    assert (list(before.task.classes), before.confusion.sum(axis=1).tolist()) == (
        ["NoCarcinoma", "Carcinoma"],
        [4, 4],
    )
    assert "Patients are not all named" in " ".join(before.notes)
    options = {"mpp": 0.5, "quick": True, "arch": "ms-rgcn"}
    corrected = napari_hact.train(tmp_path / "new", tmp_path / "m", **options).folder
    found = napari_hact.classify(tiles["Crowded"][0], 0.5, model=corrected)
    assert found.prediction in ("InSitu", "Invasive")
    assert len(found.probabilities) == 4
    assert found.card.trust == napari_hact.load_model("breast-ms-rgcn").card.trust


def test_folds_cannot_replace_the_model_that_they_start_from(class_folders, model, tmp_path):
    model.copy_to(folder := tmp_path / "m")
    card = (folder / "card.json").read_bytes()
    with pytest.raises(napari_hact.HactError, match="Each fold starts from this model"):
        napari_hact.train(
            class_folders, folder, mpp=0.5, start=str(folder), overwrite=True, folds=2
        )
    assert (folder / "card.json").read_bytes() == card
