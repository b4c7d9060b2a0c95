"""Inputs that users of similar tools report, through a whole command."""

import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import tifffile
from commands import command, rows_of
from huggingface_hub import constants
from PIL import Image

import napari_hact
from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.picture import Picture
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.runtime.errors import ModelError


class LoginPage(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"<html>Sign in to the guest network</html>")


def test_a_web_page_is_not_kept_for_weights(tmp_path, home, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), LoginPage) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        with pytest.raises(ModelError, match=r"could not be downloaded.*give the file's path"):
            command("segment", SAMPLE, "--nuclei", "hovernet_fast-pannuke", "--out", tmp_path)
        server.shutdown()
    assert not [each for each in tmp_path.rglob("*") if each.is_file()]


def test_nuclei_of_one_pixel_get_features_of_their_own(skin, model):
    stages, labels = Stages(Picture(skin).region(0.5)), np.zeros(skin.shape[:2], np.int32)
    labels[::100, ::118] = 1 + np.arange(25).reshape(5, 5)
    stages = stages.giving(nuclei=Segmentation.from_labels(labels, stages.region))
    features = analyse(stages, model).graph["cell"].x
    assert features.isfinite().all()
    assert len(features.unique(dim=0)) == 25
    assert (features.std(dim=1) > 0.01).all()


def test_no_image_of_a_batch_gets_the_answer_of_the_one_before(skin, tiles, model, tmp_path):
    eosin = np.rint(255 * (skin[:176, :176, 1:2] / 255) ** np.array([0.1, 0.5, 0.3]))
    images = [tiles["Crowded"][0], np.full_like(skin, 255), tiles["Sparse"][0], eosin]
    images = [each.astype(np.uint8) for each in images]
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).convert("RGBA").save(tmp_path / f"{number}.png")
    assert command("classify", tmp_path, "--mpp", 0.5, "--out", tmp_path / "out").exit_code == 0
    rows = rows_of(tmp_path / "out")
    assert (rows[1]["status"], rows[1]["prediction"]) == ("refused", "")
    for row, pixels in zip(rows, images, strict=True):
        alone = napari_hact.classify(pixels, 0.5)
        assert row["status"] == alone.status
        given = {name[2:]: float(p) for name, p in row.items() if name.startswith("p_") and p}
        assert given == pytest.approx(alone.probabilities, abs=1e-3)


def test_20x_and_40x_files_in_one_folder_agree(skin, tmp_path):
    for name, zoom in (("20x", 1), ("40x", 2)):
        pixels, per_cm = skin.repeat(zoom, 0).repeat(zoom, 1), (zoom * 140_000, 7)
        size = {"resolution": (per_cm, per_cm), "resolutionunit": "centimeter"}
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, **size)
    command("classify", tmp_path, "--out", tmp_path / "out")
    first, second = rows_of(tmp_path / "out")
    assert int(first["n_nuclei"]) == int(second["n_nuclei"]) > 50
    assert first["prediction"] == second["prediction"]


def test_blank_tiles_do_not_end_a_training_run(class_folders, skin, tmp_path):
    folder = shutil.copytree(class_folders, tmp_path / "cases")
    speck = np.full((176, 176, 3), 250, np.uint8)
    Image.fromarray(speck).save(folder / "Sparse/white.png")
    speck[:9, :9] = skin[:9, :9]
    Image.fromarray(speck).save(folder / "Sparse/speck.png")
    result = command("train", folder, "--mpp", 0.5, "--epochs", 1, "--out", tmp_path / "m")
    assert result.exit_code == 0
    assert all(name in result.output for name in ("white.png", "speck.png"))
    assert napari_hact.classify(skin, 0.5, model=tmp_path / "m").prediction
