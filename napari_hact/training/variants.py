"""The papers' networks, ablations and baselines, each as settings of the three architectures."""

from typing import Any, NamedTuple

type Changes = dict[str, Any]
"""An architecture's settings by name, and those of the preprocessing as `stage.name`."""


class Variant(NamedTuple):
    title: str
    changes: Changes


def _hact(title: str, **changes: object) -> Variant:
    return Variant(title, {"kind": "hact", **changes})


def _ms_rgcn(title: str, **changes: object) -> Variant:
    return Variant(title, {"kind": "ms-rgcn", **changes})


def _baseline(title: str, **changes: object) -> Variant:
    return Variant(title, {"kind": "baseline", **changes})


_UNTYPED: Changes = {"composition": False, "nuclear_weights": False}
_TYPED: Changes = {"composition": True, "nuclear_weights": True}
TYPED = {"hact": _TYPED} | dict.fromkeys(("ms-rgcn", "baseline"), _TYPED | {"tile_um": 40})
"""What each architecture starts from, if the nuclei network gives types."""

STANDARD = "hact", "ms-rgcn"
VARIANTS = {
    "hact": _hact("HACT-Net"),
    "cell-graph": _hact("Cell graph alone", levels="cells"),
    "tissue-graph": _hact("Tissue graph alone", levels="tissue"),
    "concat": _hact("Both graphs, concatenated", levels="concat"),
    "hact-gin": _hact("HACT-Net, GIN", layer="gin"),
    "hact-jk-concat": _hact("HACT-Net, concatenating JK", jumping="concat"),
    "hact-jk-none": _hact("HACT-Net, no JK", jumping="none"),
    "hact-hand-crafted": _hact(
        "HACT-Net, hand-crafted features", features="hand-crafted", **_UNTYPED
    ),
    "hact-position": _hact("HACT-Net, position only", features="position", **_UNTYPED),
    "ms-rgcn": _ms_rgcn("MS-RGCN"),
    "ms-rgcn-fine": _ms_rgcn("MS-RGCN, finest scale alone", scales=[0]),
    "ms-rgcn-middle": _ms_rgcn("MS-RGCN, middle scale alone", scales=[1]),
    "ms-rgcn-coarse": _ms_rgcn("MS-RGCN, coarsest scale alone", scales=[2]),
    "ms-rgcn-global": _ms_rgcn("MS-RGCN, global edges", neighbours="global"),
    "ms-rgcn-no-scale-edges": _ms_rgcn("MS-RGCN, no scale edges", scale_edges=False),
    "ms-gcn": _ms_rgcn("MS-GCN, one kind of edge", one_relation=True),
    "ms-rgcn-4relu": _ms_rgcn("MS-RGCN, four ReLUs", early_relu=True),
    "attention-mil": _baseline("Attention MIL, three scales"),
    "attention-mil-fine": _baseline("Attention MIL, one scale", scales=[0]),
    "encoder": _baseline("Encoder alone, three scales", pooling="mean"),
    "encoder-fine": _baseline("Encoder alone, one scale", pooling="mean", scales=[0]),
}


class Profile(NamedTuple):
    """How a paper trained its network."""

    changes: Changes
    encoder: str | None
    batch_size: int
    learning_rate: float


RESNET_34 = "resnet34.tv_in1k"

_HACT_PAPER: Changes = _UNTYPED | {
    "features": "crops",
    "cell_width": 64,
    "norm": "graph-batch",
    "smooth_std": True,
    "assignment": "sum",
    "readout": "sum",
    "stain.mpp": 0.25,
    "regions.max_area_um2": 1e7,
    # The crops need no maps, so these serve only to find out-of-distribution tissue.
    "features.scales": [{"mpp": mpp, "views": 1} for mpp in (1.2, 2, 3.2)],
}
_TILES_PAPER: Changes = _UNTYPED | {
    "features": "crops",
    "tile_um": 256 * 0.43,
    "keeps_glass": True,
    "stain.mpp": 0.43,
    "features.scales": [{"mpp": mpp, "views": 1} for mpp in (0.43, 0.86, 1.72)],
    "encoder.per_scale": True,
}
PAPER = {
    "hact": Profile(_HACT_PAPER, RESNET_34, 16, 1e-3),
    "ms-rgcn": Profile(_TILES_PAPER | {"width": 512, "self_loops": True}, None, 32, 1e-3),
    "baseline": Profile(_TILES_PAPER, None, 32, 1e-3),
}

AUTHORS_CODE: Changes = _HACT_PAPER | {
    "readout": "mean",
    "neighbours": "mean",
    "stain.method": "vahadane",
    "stain.matches_strength": False,
    "cells.directed": True,
    "cells.assigned_by": "centroid",
}
"""What the hact-net repository does, which its checkpoints need."""

PRETRAINED: Changes = {"features.scales": [{"mpp": mpp, "views": 1} for mpp in (0.5, 1, 2)]}
"""The magnifications that pathology foundation models are trained on."""
