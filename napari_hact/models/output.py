"""What every graph network gives."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class Output(NamedTuple):
    logits: Tensor
    cell_layers: Sequence[Tensor] = ()
    tissue_layers: Sequence[Tensor] = ()
    attention: Tensor | None = None
    """For each tile; it sums to one over a graph."""
