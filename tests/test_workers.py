import csv
import os
import signal
import sys
from functools import partial

import commands
import numpy as np
import pytest
from commands import command
from distributed import Client
from made_slides import write_ome
from PIL import Image

import napari_hact
from napari_hact.batch import runs
from napari_hact.batch.inputs import find_inputs
from napari_hact.runtime.errors import HactError
from napari_hact.runtime.files import HOME_VARIABLE
from napari_hact.runtime.workers import started

pytestmark = pytest.mark.slow


def table(*arguments, name, out):
    command(*arguments, "--out", out)
    with (out / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_alike(rows, expected):
    """The number of threads changes the last digits."""

    def numbers(row):
        return {
            k: float(v) if v and k.startswith(("p_", "suspicion")) else v for k, v in row.items()
        }

    assert len(rows) == len(expected) > 1
    for row, other in zip(rows, expected, strict=True):
        assert numbers(row) == pytest.approx(numbers(other), abs=1e-4)


def test_a_scan_is_the_same_on_workers(scheduler, skin, home, tmp_path, monkeypatch):
    pixels = np.full((1000, 2000, 3), 240, np.uint8)
    pixels[:401, 800:1273] = skin
    monkeypatch.chdir(tmp_path)
    scan = partial(
        table, "scan", write_ome(tmp_path / "a.tif", pixels).name, name="windows.csv", out=tmp_path
    )
    here = scan()
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "without the journal"))
    assert_alike(scan("--scheduler", scheduler[0]), here)


def test_training_is_the_same_on_workers(scheduler, class_folders, tmp_path, monkeypatch):
    def trained(name, **more):
        monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / f"{name} home"))
        return napari_hact.train(
            class_folders, tmp_path / name, mpp=0.5, quick=True, epochs=1, **more
        )

    here = trained("here").held_out
    sent, submit = [], Client.submit
    monkeypatch.setattr(Client, "submit", lambda *a, **k: sent.append(1) or submit(*a, **k))
    there = trained("there", scheduler=scheduler[0]).held_out
    np.testing.assert_allclose(there.probabilities, here.probabilities, atol=0.02)
    assert len(sent) == 16 + 12  # Each case is segmented, and each training case encoded.


def test_a_batch_survives_a_killed_worker(scheduler, class_folders, model, home, tmp_path):
    inputs = [*find_inputs([class_folders]), *find_inputs([tmp_path / "gone.png"])]
    classify = partial(runs.classify_all, inputs, model, 0.5, runs.WHOLE_IMAGE, tmp_path)
    with started(None, scheduler[0]) as workers:
        rows = classify(workers)
        first = next(rows)
        scheduler[1][0].kill()
        assert_alike([first, *rows], list(classify()))


def test_local_workers_give_the_same_table(class_folders, home, tmp_path):
    classify = partial(
        table,
        "classify",
        class_folders / "Sparse",
        "--mpp",
        0.5,
        name="predictions.csv",
        out=tmp_path,
    )
    assert_alike(classify("--workers", 1), classify())


def test_an_interrupted_batch_redoes_only_what_is_new(tiles, model, home, tmp_path, monkeypatch):
    for number, pixels in enumerate(tiles["Sparse"][:4]):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    classify = partial(
        runs.classify_all, find_inputs([tmp_path]), model, 0.5, runs.WHOLE_IMAGE, tmp_path
    )
    rows = classify()
    finished = [next(rows) for _ in range(3)]
    rows.close()
    Image.fromarray(tiles["Crowded"][0]).save(tmp_path / "1.png")
    read, plain = [], runs.shared_picture
    monkeypatch.setattr(
        runs, "shared_picture", lambda path, _: read.append(path.name) or plain(path)
    )
    resumed = list(classify())
    assert read == ["1.png", "3.png"]
    assert [a == b for a, b in zip(resumed, finished, strict=False)] == [True, False, True]
    assert not list((home / "cache/journals").iterdir())


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HactError, match=r"napari-hact\[cluster\]"), started(2, None):
        pass


@pytest.mark.skipif(os.name == "nt", reason="signals a process group")
def test_ctrl_c_in_a_terminal_stops_training_with_workers(class_folders, home, tmp_path):
    words = "train", class_folders, "--mpp", 0.5, "--workers", 1, "--out", tmp_path / "m"
    process = commands.started(*words, start_new_session=True)
    try:
        commands.wait_until(process, lambda: any(home.rglob("output.pkl")))
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert (process.returncode, "Error: Cancelled" in output) == (2, True), output
    assert "Traceback" not in output
