"""PyTorch Geometric, for training and exchange. It takes seconds, so classifying does without."""

import warnings
from unittest.mock import patch

import torch

from napari_hact.runtime.triton import bind_triton

bind_triton()
# As it is imported, it calls `torch.jit.script` on two dataclasses that work as they are. Torch
# 2.16 has no such function, and earlier versions give a warning that napari would show.
_script = getattr(torch.jit, "script", lambda unchanged: unchanged)
with (
    patch.object(torch.jit, "script", _script, create=True),
    warnings.catch_warnings(action="ignore"),
):
    from torch_geometric.data import Batch, Data, HeteroData

__all__ = ["Batch", "Data", "HeteroData"]
