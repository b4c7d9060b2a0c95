"""Letting PyTorch Geometric 2.8 build its layers on Python 3.15."""

import sys
import typing
from functools import partial

from torch_geometric import inspector


def allow_message_passing() -> None:
    # It calls this private function without an argument that has become necessary.
    if sys.version_info >= (3, 15):
        inspector.eval_type = partial(typing._eval_type, localns=None, type_params=())
