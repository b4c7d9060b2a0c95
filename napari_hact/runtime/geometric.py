"""What PyTorch Geometric 2.8 needs to run on Python 3.15, and quietly on a GPU."""

import sys
import typing
import warnings
from functools import partial

from torch_geometric import inspector


def allow_message_passing() -> None:
    warnings.filterwarnings("ignore", "The usage of `scatter.* 'torch-scatter' package")
    # It calls this private function without an argument that has become necessary.
    if sys.version_info >= (3, 15):
        inspector.eval_type = partial(typing._eval_type, localns=None, type_params=())
