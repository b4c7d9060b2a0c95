import csv

import pytest
from commands import command
from PIL import Image

import napari_hact
from napari_hact.runtime.errors import CancelledError
from napari_hact.training.fit import corrections
from napari_hact.training.monitor import NETWORK

pytestmark = pytest.mark.slow

# Of patients that the bundled models left out.
MISTAKEN = {"B_A-14-29960CD-100-002": "Benign", "M_MC-14-10147-100-004": "Carcinoma"}
CONFIRMED = "B_F-14-23060CD-100-001"
OTHERS = "B_F-14-23060CD-100-006", "B_F-14-23060CD-100-010", "M_LC-14-12204-100-044"


def test_corrections_hold_and_other_answers_stay(data, model, tmp_path):
    with (data / "breakhis/labels.csv").open() as file:
        mpps = {row["image"]: float(row["mpp"]) for row in csv.DictReader(file)}

    def image(name):
        return data / f"breakhis/SOB_{name}.jpg", mpps[f"SOB_{name}.jpg"]

    # One image cannot be both, and the model has it right.
    path, mpp = image(CONFIRMED)
    Image.open(path).save(tmp_path / "copy.png")
    rows = [(*image(name), label) for name, label in MISTAKEN.items()]
    rows += [(path, mpp, "Benign"), (tmp_path / "copy.png", mpp, "Invasive")]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "mpp", "label"), *rows])
    training = napari_hact.train(tmp_path / "t.csv", tmp_path / "m", quick=True)

    report = training.corrections
    contrary, *held = report.cases
    assert report.headline == "3 of 4 corrections hold."
    assert (contrary.case.label, contrary.after.prediction) == ("Invasive", "Benign")
    assert "without harm" in contrary.reason
    for each in held[:2]:
        found = napari_hact.classify(
            each.case.path, mpps[each.case.path.name], model=training.folder
        )
        assert found.probabilities == pytest.approx(each.after.probabilities, abs=1e-4)
        assert found.prediction in report.task.labels[each.case.label]
        assert each.before.prediction not in report.task.labels[each.case.label]
    assert (len(report.replayed), report.spoilt) == (40, [])
    assert "always as uncertain" not in " ".join(training.notes)
    for name in OTHERS:
        old, new = (napari_hact.classify(*image(name), model=m) for m in (model, training.folder))
        assert len(old.among) <= 2
        assert (new.status, new.among) == (old.status, old.among)


@pytest.fixture
def one_tile(tiles, tmp_path):
    (tmp_path / "new/Invasive").mkdir(parents=True)
    Image.fromarray(tiles["Sparse"][0]).save(tmp_path / "new/Invasive/a.png")
    return tmp_path / "new"


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_what_does_harm_is_undone(is_cancelled, one_tile, tmp_path, monkeypatch):
    monkeypatch.setattr(corrections, "_MAX_MOVED", 0)
    steps = []

    def progress(text, _):
        if text.startswith(NETWORK):
            steps.append(text)
            if is_cancelled and len(steps) == 10:
                raise CancelledError

    options = {"mpp": 0.5, "quick": True, "arch": "ms-rgcn", "epochs": 1, "progress": progress}
    report = napari_hact.train(one_tile, tmp_path / "m", **options).corrections
    assert len(steps) == (10 if is_cancelled else 20)
    assert report.headline == "Your correction does not hold."
    assert max(each.moved for each in report.replayed) < 1e-6


def test_the_command_says_that_a_new_class_costs_the_confident_answers(one_tile, tiles, tmp_path):
    (one_tile / "Skin").mkdir()
    for number, tile in enumerate(tiles["Crowded"][:3]):
        Image.fromarray(tile).save(one_tile / f"Skin/{number}.png")
    arguments = "--mpp", 0.5, "--arch", "ms-rgcn", "--quick", "--epochs", 1
    output = command("train", one_tile, *arguments, "--out", tmp_path / "m").output
    assert "Invasive/a.png" in output
    assert "Of 40 replayed earlier cases" in output
    assert "Unlike breast-ms-rgcn, it gives no confident answer" in output
