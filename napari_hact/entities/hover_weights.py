"""HoVer-Net's weights, from a checkpoint or from TIAToolbox's repository on the hub."""

from pathlib import Path
from typing import NamedTuple

from napari_hact.entities.hover_net import HoverNet
from napari_hact.entities.nuclei import HoverSettings
from napari_hact.runtime.errors import ModelError, explaining
from napari_hact.runtime.files import cache_folder, replacing
from napari_hact.runtime.weights import fill_from_checkpoint, read_checkpoint, save_weights, sha256

REPOSITORY = "TIACentre/TIAToolbox_pretrained_weights"
PUBLISHED = {
    "hovernet_fast-pannuke": "CC BY-NC-SA 4.0",
    "hovernet_fast-monusac": "CC BY-NC-SA 4.0",
    "hovernet_original-consep": "Apache-2.0",
    "hovernet_original-kumar": "CC BY-NC-SA 4.0",
}

_TYPES = {
    "pannuke": ("neoplastic", "inflammatory", "connective", "dead", "non-neoplastic epithelial"),
    "monusac": ("epithelial", "lymphocyte", "macrophage", "neutrophil"),
    "consep": ("epithelial", "inflammatory", "spindle-shaped", "miscellaneous"),
}


class HoverWeights(NamedTuple):
    settings: HoverSettings
    file: Path
    """As safetensors, in the cache."""
    terms: str


def fetch_hover_net(source: str | Path) -> HoverWeights:
    """`source` is a checkpoint, or one of the `PUBLISHED` names."""
    path = _downloaded(str(source)) if source in PUBLISHED else Path(source)
    if not path.is_file():
        raise ModelError(f"'{source}' is neither a file nor one of {', '.join(PUBLISHED)}.")
    state = read_checkpoint(path)
    state.pop("upsample2x.unpool_mat", None)
    if (first := state.get("decoder.np.u3.conva.weight")) is None:
        raise ModelError(f"{path.name} does not hold HoVer-Net's weights.")
    count = len(state.get("decoder.tp.u0.conv.weight", [0])) - 1
    # The tensors give only the number of types, and two of the sets have the same number.
    named = [
        each for key, each in _TYPES.items() if key in path.name.lower() and len(each) == count
    ]
    settings = HoverSettings.checked(
        {
            "mode": "fast" if first.shape[-1:] == (3,) else "original",
            "types": named[0] if named else [f"type {n}" for n in range(1, count + 1)],
        }
    )
    file = cache_folder() / "networks" / f"{sha256(path)}.safetensors"
    if not file.exists():
        network = fill_from_checkpoint(HoverNet(settings), state, path.name)
        with replacing(file) as draft:
            save_weights(network, draft)
    licence = PUBLISHED.get(path.stem, "under their own terms")
    return HoverWeights(settings, file, f"HoVer-Net's weights are {licence}.")


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    def failure(error: Exception) -> ModelError:
        return ModelError(
            f"{name}.pth could not be downloaded from {REPOSITORY} ({error}). Fetch it another "
            "way, and give the file's path."
        )

    with explaining(failure):
        return Path(hf_hub_download(REPOSITORY, f"{name}.pth"))
