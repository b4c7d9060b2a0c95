"""The settings of each graph network. A variant from the papers is one choice of them."""

from collections.abc import Hashable
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from napari_hact.spec.encoders import N_SCALES
from napari_hact.spec.settings import Settings

TileFeatures = Literal["dense", "crops"]
NodeFeatures = Literal["dense", "crops", "hand-crafted", "position"]
Norm = Literal["layer", "graph-batch", "batch", "none"]
"""`graph-batch` divides by the root of the graph's node count, before a batch norm."""
PATTERNS = {"benign": "Benign", "3": "Pattern 3", "4": "Pattern 4", "5": "Pattern 5"}
"""Gleason's, with their titles."""
_TITLES = {
    "hierarchy": "HACT-Net",
    "cells": "CG-GNN",
    "tissue": "TG-GNN",
    "concat": "CONCAT-GNN",
}


class CompositionSettings(Settings):
    """What a network makes of nucleus types and tissue classes."""

    composition: bool = False
    """Whether they are features of the nodes."""
    nuclear_weights: bool = False
    """Whether tissue counts by its nuclear area, so that fat and glass hardly count."""

    @property
    def has_patterns(self) -> bool:
        return getattr(self, "patterns", False)

    @property
    def needs_composition(self) -> bool:
        return self.composition or self.nuclear_weights


class HactSettings(CompositionSettings):
    kind: Literal["hact"] = "hact"
    cell_width: int = Field(default=32, ge=2, le=1024, multiple_of=2)
    tissue_width: int = Field(default=64, ge=2, le=1024, multiple_of=2)
    layers: int = Field(default=3, ge=1, le=16)
    levels: Literal["hierarchy", "cells", "tissue", "concat"] = "hierarchy"
    layer: Literal["pna", "gin"] = "pna"
    jumping: Literal["lstm", "concat", "none"] = "lstm"
    features: NodeFeatures = "dense"
    norm: Norm = "layer"
    smooth_std: bool = False
    """Whether PNA adds a little to each variance, instead of rounding a small one to zero."""
    neighbours: Literal["sum", "mean"] = "sum"
    """How GIN gathers them."""
    assignment: Literal["per-area", "sum"] = "per-area"
    readout: Literal["mean", "sum"] = "mean"
    head_width: int = Field(default=128, ge=2, le=4096)

    @property
    def title(self) -> str:
        return _TITLES[self.levels]

    @property
    def node_types(self) -> tuple[str, ...]:
        return {"cells": ("cell",), "tissue": ("tissue",)}.get(self.levels, ("cell", "tissue"))

    @property
    def graph_key(self) -> tuple[Hashable, ...]:
        """Architectures with the same key read the same graph."""
        return self.features, self.needs_composition


class TileSettings(CompositionSettings):
    kind: str
    tile_um: float = Field(default=64, ge=16, le=1024)
    features: TileFeatures = "dense"
    keeps_glass: bool = False
    scales: tuple[Annotated[int, Field(ge=0, lt=N_SCALES)], ...] = Field(
        default=(0, 1, 2), min_length=1
    )
    """Those that the network reads, where 0 is the finest."""

    @field_validator("scales")
    @classmethod
    def _in_order(cls, scales: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(scales)))

    @property
    def node_types(self) -> tuple[str, ...]:
        return ("tile",)

    @property
    def graph_key(self) -> tuple[Hashable, ...]:
        return self.features, self.needs_composition, self.tile_um, self.keeps_glass


class MsRgcnSettings(TileSettings):
    kind: Literal["ms-rgcn"] = "ms-rgcn"
    width: int = Field(default=128, ge=4, le=1024)
    neighbours: Literal["grid", "global"] = "grid"
    """`global` joins the tiles that are closer than half the largest distance."""
    self_loops: bool = False
    scale_edges: bool = True
    one_relation: bool = False
    """Every layer then runs over all of the edges, with one set of weights."""
    early_relu: bool = False
    patterns: bool = False
    """Whether a linear layer gives each tile one of `PATTERNS`, which the network reads too."""

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.one_relation and self.neighbours == "global":
            raise ValueError("one_relation needs the grid's neighbours")
        return self

    @property
    def title(self) -> str:
        return "MS-GCN" if self.one_relation else "MS-RGCN"

    @property
    def crosses_scales(self) -> bool:
        return self.scale_edges and len(self.scales) > 1


class BaselineSettings(TileSettings):
    kind: Literal["baseline"] = "baseline"
    pooling: Literal["attention", "mean"] = "attention"

    @property
    def title(self) -> str:
        return "Attention MIL" if self.pooling == "attention" else "Encoder alone"


Architecture = HactSettings | MsRgcnSettings | BaselineSettings
