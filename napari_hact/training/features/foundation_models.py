"""The pathology encoders that are known by name, as their publishers say to build them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple


class FoundationModel(NamedTuple):
    name: str
    repository: str
    licence: str
    arguments: Mapping[str, Any]
    """What the model's page adds to the repository's configuration."""


_OWKIN = "Owkin non-commercial licence"
_NO_DERIVATIVES = "CC BY-NC-ND 4.0"
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU"}
_UNI = {"init_values": 1e-5, "dynamic_img_size": True}
_UNI_2 = {
    "img_size": 224,
    "patch_size": 14,
    "depth": 24,
    "num_heads": 24,
    "embed_dim": 1536,
    "mlp_ratio": 5.33334,
    "no_embed_class": True,
    "reg_tokens": 8,
}
_H_OPTIMUS = {
    "init_values": 1e-5,
    "dynamic_img_size": False,
    "mean": (0.707223, 0.578729, 0.703617),
    "std": (0.211883, 0.230117, 0.177517),
}

FOUNDATION_MODELS = (
    FoundationModel("Phikon", "owkin/phikon", _OWKIN, _IMAGENET),
    FoundationModel("Phikon-v2", "owkin/phikon-v2", _OWKIN, _IMAGENET),
    FoundationModel("UNI", "MahmoodLab/UNI", _NO_DERIVATIVES, _IMAGENET | _UNI),
    FoundationModel(
        "UNI2-h", "MahmoodLab/UNI2-h", _NO_DERIVATIVES, {**_IMAGENET, **_UNI, **_UNI_2, **_SWIGLU}
    ),
    FoundationModel("Virchow", "paige-ai/Virchow", "Apache-2.0", _IMAGENET | _SWIGLU),
    FoundationModel("Virchow2", "paige-ai/Virchow2", _NO_DERIVATIVES, _IMAGENET | _SWIGLU),
    FoundationModel("H-optimus-0", "bioptimus/H-optimus-0", "Apache-2.0", _H_OPTIMUS),
    FoundationModel(
        "Midnight", "kaiko-ai/midnight", "MIT", {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
    ),
)


def foundation_model(source: str) -> FoundationModel | None:
    """By its name or its repository, in any letter case. A folder of that name comes first."""
    for each in FOUNDATION_MODELS:
        is_named = source.casefold() == each.name.casefold() and not Path(source).is_dir()
        if is_named or source.casefold() == each.repository.casefold():
            return each
    return None
