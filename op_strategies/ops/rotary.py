"""Rotary: x × cos + swap(x) × sin, where `swap` exchanges the two of each pair in a row.

A pair is an element of each half, or if `interleaved` two neighbours. The tables have one shape
and broadcast over the rows, and `sin` carries the signs. Columns beyond them are left as they are.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.kernels.vector.rotary import condition, rotary, tilings
from op_strategies.ops.gather import GATHER
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Attrs, Defined, OpStrategy, TensorDesc, Trait, constant
from op_strategies.prototype.axes import broadcasting
from op_strategies.prototype.schema import builtin, schema


def are_tables(x: Sequence[Any], cos: Sequence[Any], sin: Sequence[Any]) -> bool:
    """Whether tables of these shapes can turn a tensor of the shape `x`."""
    if tuple(cos) != tuple(sin) or not 0 < len(cos) <= len(x):
        return False
    rows = zip(cos[-2::-1], x[-2::-1], strict=False)
    return cos[-1] % 2 == 0 and cos[-1] <= x[-1] and all(own in (1, whole) for own, whole in rows)


def _infer(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    x, cos, sin = inputs
    if not all(desc.is_static for desc in inputs) or not are_tables(x.shape, cos.shape, sin.shape):
        raise AscendError(f"Rotary: the tables {cos} and {sin} do not fit {x}.")
    return TensorDesc(x.shape, x.dtype)


def _legalize(builder: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    x, cos, sin = inputs
    axis, turned, size = x.ty.ndim - 1, int(cos.ty.shape.values[-1]), int(x.ty.shape.values[-1])
    columns = np.arange(turned)
    partners = columns ^ 1 if attrs["interleaved"] else np.roll(columns, turned // 2)
    head, rest = (
        relax.op.strided_slice(x, [axis], [a], [b]) for a, b in ((0, turned), (turned, size))
    )
    y = head * cos + GATHER(x, constant(partners), axis=axis) * sin
    return y if turned == size else relax.op.concat([y, rest], axis)


builtin(
    schema("Rotary(x: T, cos: T, sin: T) -> y: T", FLOATS, interleaved=False),
    Defined(_infer, _legalize),
    strategy=lambda workload: OpStrategy().add_kernel(
        rotary, "rotary", tiling=tilings, condition=condition
    ),
    flops=lambda node: 3 * node.output.size,
    axes=lambda node: broadcasting(node, [len(node.output.shape) - 1]),
    slices=True,
    traits=Trait.GROWS,
)
