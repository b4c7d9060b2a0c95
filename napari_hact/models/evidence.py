"""What an explanation gives."""

from dataclasses import dataclass
from typing import Literal

from napari_hact.images.grids import Floats

Explainer = Literal["gradcam", "gradcam++", "gnnexplainer"]
DEFAULT_EXPLAINER: Explainer = "gradcam"
EXPLAINER_NAMES: dict[Explainer, str] = {
    "gradcam": "GraphGradCAM",
    "gradcam++": "GraphGradCAM++",
    "gnnexplainer": "GNNExplainer",
}


@dataclass(frozen=True, eq=False)
class Evidence:
    """How strongly each node speaks for one class, from 0 to 1, relative to the other nodes."""

    nuclei: Floats
    regions: Floats
    """For each superpixel."""
