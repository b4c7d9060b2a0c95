"""What must happen before torchvision and PyTorch Geometric are imported."""

import ctypes
import os
import warnings
from importlib.util import find_spec
from pathlib import Path


def prepare_torch_imports() -> None:
    # PyTorch Geometric raises this as it is imported, and napari would show it to the user.
    warnings.filterwarnings("ignore", message="`torch.jit.script` is")
    # On a GPU it also advertises a package that needs a compiler.
    warnings.filterwarnings("ignore", message="The usage of `scatter.* 'torch-scatter' package")
    # Both of oneDNN's caches keep plans for 1,024 shapes, and nearly every region has new ones.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
    # On Linux both load Triton, which has its own copy of LLVM. Once napari has drawn, Mesa exports
    # another, and Triton segfaults unless it is bound to its own.
    spec = find_spec("triton")
    if spec and spec.origin and hasattr(os, "RTLD_DEEPBIND"):
        for library in Path(spec.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), mode=os.RTLD_DEEPBIND)
