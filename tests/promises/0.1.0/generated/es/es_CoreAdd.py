"""CoreAdd, in Eager Style. Written by `tvm-ascend es generate`; do not edit."""

# ruff: noqa
# fmt: off
from collections.abc import Sequence

import numpy as np

from tvm_ascend.es.builder import GraphBuilder, Several, TensorHolder, TensorLike, call


def CoreAdd(x: TensorHolder | TensorLike, y: TensorHolder | TensorLike, *, scale: float = 1.0) -> TensorHolder:
    return call('custom.CoreAdd', {'x': x, 'y': y}, {'scale': scale}, {'scale': 1.0})
