"""Killed processes and full disks."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import command, rows_of, started, wait_until
from made_slides import write_ome
from PIL import Image

import napari_hact
from napari_hact.batch import runs
from napari_hact.cli import main
from napari_hact.exchange.saved_review import read_review, write_review
from napari_hact.graphs import features
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.runtime.errors import HactError, describe
from napari_hact.runtime.files import claimed
from napari_hact.training.model_folder import Destination, reserved

pytestmark = pytest.mark.slow
STORED = Path(__file__).parent / "stored" / "review-1.hact"
SAVING = """
import sys
from itertools import count
from pathlib import Path
from napari_hact.exchange.saved_review import read_review, write_review

review = read_review(Path(sys.argv[1]))
for number in count():
    write_review(review.model_copy(update={"patient": str(number)}), Path(sys.argv[2]))
"""


def kill_when(process, has_happened):
    wait_until(process, has_happened)
    process.kill()
    process.communicate()


def fill_the_disk(monkeypatch, after=0):
    """Every file that is kept passes through `fsync`."""
    room = iter(range(after))

    def sync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)


def test_a_kill_while_saving_leaves_the_last_review_whole(tmp_path):
    path, draft = tmp_path / "a.hact", tmp_path / "a.hact.partial"
    process = subprocess.Popen([sys.executable, "-c", SAVING, STORED, path])
    kill_when(process, lambda: path.exists() and draft.exists())
    assert read_review(path).regions == read_review(STORED).regions


def test_a_killed_scan_goes_on_where_it_was(skin, home, tmp_path):
    pixels = np.full((1000, 4000, 3), 244, np.uint8)
    for left in range(100, 4000, 1000):
        pixels[300:701, left : left + 473] = skin
    slide = write_ome(tmp_path / "a.ome.tif", pixels)
    process = started("scan", slide, "--out", tmp_path)
    kill_when(process, lambda: any(each.stat().st_size for each in home.rglob("*.jsonl")))
    stages = []
    scan = napari_hact.scan(slide, progress=lambda stage, _: stages.append(stage))
    assert (len(scan.windows), "Window 1 of 4" in stages) == (4, False)


def test_a_killed_training_leaves_the_old_model_and_resumes(class_folders, model, tmp_path):
    model.copy_to(folder := tmp_path / "m")
    words = "train", class_folders, "--mpp", 0.5, "--arch", "ms-rgcn", "--epochs", 1
    words += "--overwrite", "--out", folder
    kill_when(started(*words), lambda: any(tmp_path.rglob("*.checkpoint")))
    assert napari_hact.load_model(folder).card.weights == model.card.weights
    assert "resumes" in command(*words).output
    assert list(napari_hact.load_model(folder).card.classes) == ["Crowded", "Sparse"]


def test_a_kill_between_the_old_model_and_the_new_loses_neither(model, tmp_path):
    model.copy_to(tmp_path / ".m.training/replaced")
    with pytest.raises(HactError, match="holds a model already"):
        Destination(tmp_path / "m", overwrite=False)
    assert napari_hact.load_model(tmp_path / "m").card.weights == model.card.weights


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_last_review_and_names_the_file(tmp_path):
    write_review(review := read_review(STORED), path := tmp_path / "a.hact")
    (tmp_path / "a.hact.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as caught:
        write_review(review.model_copy(update={"regions": ()}), path)
    assert f"The disk is full, so {path} could not" in describe(caught.value)
    assert (read_review(path), list(tmp_path.iterdir())) == (review, [path])


def test_a_full_disk_leaves_the_last_table(tmp_path, monkeypatch, capsys):
    (tmp_path / "predictions.csv").write_text("image\nold\n")
    fill_the_disk(monkeypatch)
    monkeypatch.setattr(sys, "argv", ["", "classify", str(SAMPLE), "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert capsys.readouterr().err.startswith("Error: The disk is full")
    assert rows_of(tmp_path) == [{"image": "old"}]


@pytest.mark.parametrize("files", [0, 2, 4])
def test_a_full_disk_while_training_leaves_the_old_model(
    files, class_folders, model, tmp_path, monkeypatch
):
    model.copy_to(folder := tmp_path / "m")
    fill_the_disk(monkeypatch, after=files)
    options = {"arch": "encoder", "fine_tune": False, "epochs": 1, "overwrite": True}
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        napari_hact.train(class_folders, folder, mpp=0.5, **options)
    assert napari_hact.load_model(folder).card.weights == model.card.weights


def test_a_full_cache_stops_training_and_drops_no_case(class_folders, home, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("joblib.numpy_pickle.dump", full)
    with pytest.raises(HactError, match="disk may be full"):
        napari_hact.train(class_folders, tmp_path / "m", mpp=0.5, quick=True)


def test_a_copy_that_fails_names_its_target_and_leaves_no_half_model(model, tmp_path, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space", str(source), None, str(target))

    monkeypatch.setattr("shutil.copyfile", full)
    with pytest.raises(OSError, match="No space") as caught:
        model.copy_to(tmp_path / "m")
    assert str(tmp_path) in describe(caught.value)
    assert not list(tmp_path.iterdir())


def test_features_that_are_not_numbers_name_their_image(class_folders, home, tmp_path, monkeypatch):
    pool = features.pool
    monkeypatch.setattr(features, "pool", lambda *given: pool(*given) * torch.nan)
    with pytest.raises(HactError, match=r"features of \w+/\d\.png are not numbers"):
        napari_hact.train(class_folders, tmp_path / "m", mpp=0.5, quick=True)


@pytest.mark.parametrize("name", ["classify", "segment", "scan", "evaluate", "compare", "train"])
def test_a_second_run_into_one_folder_is_turned_away(name, class_folders, tmp_path):
    given = SAMPLE if name in ("classify", "segment", "scan") else class_folders
    with (
        (reserved if name == "train" else claimed)(tmp_path / "out"),
        pytest.raises(HactError, match=r"Another run is writing to .*out\."),
    ):
        command(name, given, "--mpp", 0.5, "--out", tmp_path / "out")
    assert not [each for each in tmp_path.rglob("*") if each.is_file()]


def test_a_run_holds_its_folder_until_it_dies(class_folders, home, tmp_path):
    process = started("classify", class_folders, "--mpp", 0.5, "--out", out := tmp_path / "out")
    wait_until(process, (out / "predictions.csv.partial").exists)
    words = "classify", class_folders / "Sparse/0.png", "--mpp", 0.5, "--out", out
    with pytest.raises(HactError, match="Another run"):
        command(*words)
    kill_when(process, lambda: True)
    assert command(*words).exit_code == 0
    assert [row["image"] for row in rows_of(out)] == ["0.png"]
    assert [each.name for each in out.iterdir()] == ["predictions.csv"]


def test_a_table_that_is_open_elsewhere_loses_no_row(skin, home, tmp_path, monkeypatch):
    def in_use(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    Image.fromarray(skin[:200, 200:]).save(path := tmp_path / "a.png")
    (tmp_path / "predictions.csv").write_text("image\nold\n")
    words = "classify", path, "--mpp", 0.5, "--out", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", in_use)
        with pytest.raises(PermissionError) as caught:
            command(*words)
    assert "Close any program" in describe(caught.value)
    assert "predictions.csv.partial" in describe(caught.value)
    (row,) = rows_of(tmp_path / "predictions.csv.partial")
    assert row["prediction"]
    assert row["n_stromal"]
    assert rows_of(tmp_path) == [{"image": "old"}]
    monkeypatch.setattr(runs, "analyse_extent", None)  # Nothing is classified again.
    assert (command(*words).exit_code, rows_of(tmp_path)) == (0, [row])
