import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import napari_hact
from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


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
def skin_analysis(skin, model):
    return napari_hact.classify(skin, 0.5, model=model)
