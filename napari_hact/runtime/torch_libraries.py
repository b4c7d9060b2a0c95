"""The one place that imports PyTorch Geometric and torchvision, which is not safe beside napari."""

import ctypes
import os
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

# On Linux both libraries load Triton, which has its own copy of LLVM. If napari has drawn through
# Mesa, the process exports another copy, and Triton crashes it unless it is bound to its own.
if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
    triton = find_spec("triton")
    for library in Path(triton.origin or "").parent.glob("_C/libtriton*.so") if triton else ():
        ctypes.CDLL(str(library), mode=os.RTLD_DEEPBIND)

# PyTorch Geometric warns of its own use of `torch.jit.script`, and napari would show that.
with warnings.catch_warnings(action="ignore"):
    from torch_geometric import nn as geometric_nn
    from torch_geometric import utils as geometric
    from torch_geometric.data import Batch, Data, HeteroData
    from torchvision.models import resnet18

__all__ = ["Batch", "Data", "HeteroData", "geometric", "geometric_nn", "resnet18"]
