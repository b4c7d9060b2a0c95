"""Keeping Triton from crashing a napari that has drawn."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def bind_triton() -> None:
    """Call this before torch's optimisers, PyTorch Geometric, timm or transformers load Triton.

    On Linux it has its own copy of LLVM. Mesa exports another, which it would use instead.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        triton = find_spec("triton")
        for library in Path(triton.origin or "").parent.glob("_C/libtriton*.so") if triton else ():
            ctypes.CDLL(str(library), mode=os.RTLD_DEEPBIND)
