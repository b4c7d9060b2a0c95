import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from hypothesis import settings
from made_hover_net import imitation, seeded_state
from PIL import Image

import napari_hact
import napari_hact.runtime.torch_libraries  # Only after this can a test import PyTorch Geometric.
from napari_hact.backbone.hover_net import HoverNet
from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import BUNDLED_MODELS, SAMPLE
from napari_hact.runtime.files import HOME_VARIABLE
from napari_hact.spec.folder import write_card
from napari_hact.spec.preprocessing import HoverSettings
from napari_hact.training.datasets.presets import PRESETS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(HOME_VARIABLE, str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _wait_at_most_a_day_for_the_hub():
    """Some mirrors set a timeout of years, and httpcore2 2.19 overflows on one over 24 days."""
    seconds = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_ETAG_TIMEOUT", str(seconds))
        patch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", seconds)
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Empty folders for one test's models and training sets."""
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def tiles():
    """Pieces of the sample that do not overlap, at 0.5 µm per pixel: the crowded and the sparse."""
    pixels, side = read_picture(SAMPLE).pixels, 176
    corners = product(*(range(0, length - side + 1, side) for length in pixels.shape[:2]))
    pieces = [pixels[top : top + side, left : left + side] for top, left in corners]
    pieces = [each for each in pieces if (each[..., 1] < 200).mean() > 0.55]
    pieces.sort(key=lambda each: (each[..., 0] < 130).mean())
    return {"Sparse": pieces[:8], "Crowded": pieces[-8:]}


@pytest.fixture(scope="session")
def class_folders(tiles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for label, pieces in tiles.items():
        (folder / label).mkdir()
        for number, piece in enumerate(pieces):
            Image.fromarray(piece).save(folder / label / f"{number}.png")
    return folder


def warped(pixels, shape, rng):
    """A random piece, so distorted that it is not known for the same tissue."""
    corner = rng.uniform(0, np.subtract(pixels.shape[:2], shape))
    down, across = (
        (place + start + cv2.resize(rng.normal(0, 6, (8, 8)), shape[::-1])).astype(np.float32)
        for place, start in zip(np.indices(shape), corner, strict=True)
    )
    return cv2.remap(pixels, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


@pytest.fixture(scope="session")
def tree(skin, tmp_path_factory):
    """A BRACS tree, briefly trained on pieces of the sample, each warped into other tissue."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("tree")
    for label, side in product(PRESETS["bracs-tree"].classes, ("train", "val", "test")):
        (folder / side / label).mkdir(parents=True)
        Image.fromarray(warped(skin, (176, 176), rng)).save(folder / side / label / "a.png")
    options = {"mpp": 0.5, "task": "bracs-tree", "quick": True, "epochs": 1}
    return napari_hact.train(folder, folder / "m", **options)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("NAPARI_HACT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set NAPARI_HACT_DATA")
    return folder


@pytest.fixture(scope="session")
def skin():
    """Real H&E at 0.5 µm per pixel, with nuclei, stroma and no glass. Not square, and odd."""
    pixels = np.array(read_picture(SAMPLE).pixels[250:651, 380:853])
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def model():
    return napari_hact.load_model(device="cpu")


@pytest.fixture(scope="session")
def trusting_models(tmp_path_factory):
    """A folder with a copy of each bundled model that is `ok` on any tissue, skin included."""
    folder = tmp_path_factory.mktemp("trusting")
    lifted = {
        **dict.fromkeys(("doubtful_texture", "doubtful_novelty", "unfamiliar_novelty"), 1e9),
        **dict.fromkeys(("min_confidence", "min_nucleus_um2", "doubtful_nucleus_um2"), 0.0),
        "min_fine_detail": -1e9,
        "min_tissue_mm2": 0.0,
        **dict.fromkeys(
            ("doubtful_organ", "unfamiliar_organ", "min_softest_detail", "decisive_focus")
        ),
        **{name: {} for name in ("by_class", "doubtful_foci")},
    }
    for name in BUNDLED_MODELS:
        (model := napari_hact.load_model(name, "cpu")).copy_to(folder / name)
        trust = model.card.trust.model_copy(update=lifted)
        write_card(model.card.model_copy(update={"trust": trust}), folder / name)
    for shared in ("nuclei.safetensors", "encoder.safetensors"):  # As in the package.
        (folder / shared).hardlink_to(folder / name / shared)
    return folder


@pytest.fixture(scope="session")
def skin_analysis(skin, model):
    return napari_hact.classify(skin, 0.5, model=model)


@pytest.fixture(scope="session")
def hub():
    try:
        hf_hub_download("timm/resnet34.tv_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")


@pytest.fixture(scope="session")
def hover_checkpoint(tmp_path_factory):
    """As the authors save it, with seeded weights."""
    state = seeded_state(HoverNet(HoverSettings(mode="fast", types=list("abcde"))))
    path = tmp_path_factory.mktemp("hover") / "hovernet_fast_pannuke_type_tf2pytorch.tar"
    torch.save({"desc": {f"module.{name}": each for name, each in state.items()}}, path)
    return path


@pytest.fixture
def hover_net(hover_checkpoint, monkeypatch):
    """A checkpoint that finds real nuclei quickly, as its network is imitated."""
    monkeypatch.setattr(HoverNet, "forward", imitation())
    return hover_checkpoint


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real scheduler, and two worker processes with a cache of their own."""
    from distributed import Client, LocalCluster

    own = {HOME_VARIABLE: str(tmp_path_factory.mktemp("workers"))}
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=0, **options) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        environment = os.environ | own | {"OMP_NUM_THREADS": "1"}
        workers = [subprocess.Popen(command, env=environment) for _ in range(2)]
        with Client(cluster) as client:
            client.wait_for_workers(2, timeout=120)
        yield cluster.scheduler_address, workers
        for worker in workers:
            worker.kill()
            worker.wait()
