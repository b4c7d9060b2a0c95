"""PyTorch Geometric, for training and exchange. It takes seconds, so classifying does without."""

import warnings

from napari_hact.runtime.triton import bind_triton

bind_triton()
# It warns of its own use of `torch.jit.script`, and napari would show that.
with warnings.catch_warnings(action="ignore"):
    from torch_geometric.data import Batch, Data, HeteroData

__all__ = ["Batch", "Data", "HeteroData"]
