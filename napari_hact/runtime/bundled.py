"""What ships inside the package."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

BUNDLED = Path(__file__).parents[1] / "bundled"
SAMPLE = BUNDLED / "cmu-1-skin.ome.tif"
DEFAULT_MODEL = "breast-hact"
SECOND_OPINION = "breast-ms-rgcn"
PROSTATE_MODEL = "prostate-ms-rgcn"
BUNDLED_MODELS = DEFAULT_MODEL, SECOND_OPINION, PROSTATE_MODEL
MODEL_FOR_ORGAN = {"breast": DEFAULT_MODEL, "prostate": PROSTATE_MODEL}


@cache
def release() -> str:
    return version("napari-hact")
