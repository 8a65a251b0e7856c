"""Writes an operator as others, for `OpDef.expand`. What depends on constants alone is folded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Stock, array_of, constant, get_op, read_call


def shape_of(value: relax.Expr) -> tuple[int, ...]:
    return tuple(int(size) for size in value.ty.shape.values)


def product(op_type: str, a: relax.Expr, b: relax.Expr, dtype: str, **attrs: Any) -> relax.Expr:
    """A call of a matrix product or convolution whose result has `dtype`."""
    op = get_op(op_type)
    if isinstance(op.binding, Stock) and str(a.ty.dtype) != dtype:
        return op.binding.make(a, b, **op.complete(attrs), out_dtype=dtype)
    return op(a, b, **attrs)


class Expansion:
    """`e("Add", a, b)` emits a call. The other methods emit nothing where nothing changes."""

    def __init__(self, builder: relax.BlockBuilder) -> None:
        self._builder = builder

    def __call__(self, op_type: str, *inputs: relax.Expr, **attrs: Any) -> relax.Expr:
        op = get_op(op_type)
        call = self._builder.normalize(op(*inputs, **attrs))
        arrays = [array_of(operand) for operand in inputs]
        if op.evaluate and all(array is not None for array in arrays) and (read := read_call(call)):
            return constant(np.asarray(op.evaluate(read[0], arrays)))
        return self._builder.emit(call)

    def zeros(self, shape: Sequence[int], dtype: str) -> relax.Expr:
        """Not as a constant, which might be large."""
        zero = constant(np.zeros((), numpy_dtype(dtype)))
        return self._builder.emit(relax.op.broadcast_to(zero, shape))

    def product(
        self, op_type: str, a: relax.Expr, b: relax.Expr, dtype: str, **attrs: Any
    ) -> relax.Expr:
        return self._builder.emit(product(op_type, a, b, dtype, **attrs))

    def cast(self, x: relax.Expr, dtype: str) -> relax.Expr:
        return x if str(x.ty.dtype) == dtype else self("Cast", x, to=dtype)

    def reshape(self, x: relax.Expr, *shape: int) -> relax.Expr:
        sizes = np.broadcast_to(False, shape_of(x)).reshape(shape).shape
        return x if sizes == shape_of(x) else self("Reshape", x, shape=sizes)

    def transpose(self, x: relax.Expr, *order: int) -> relax.Expr:
        shape = shape_of(x)
        if (moved := [axis for axis in order if shape[axis] > 1]) == sorted(moved):
            return self.reshape(x, *(shape[axis] for axis in order))
        return self("Transpose", x, perm=order)

    def pad(
        self, x: relax.Expr, before: Sequence[int], after: Sequence[int], value: float = 0
    ) -> relax.Expr:
        """Widen the last axes, or narrow them where a number is negative."""
        shape = shape_of(x)
        before, after = ([0] * (len(shape) - len(side)) + list(side) for side in (before, after))
        if max(pads := [max(size, 0) for size in before + after]):
            x = self("Pad", x, pads=pads, constant_value=float(value))
        if min(before + after) >= 0:
            return x
        starts = [max(-size, 0) for size in before]
        ends = [size + min(cut, 0) for size, cut in zip(shape_of(x), after, strict=True)]
        axes = list(range(len(shape)))
        return self("Slice", x, starts=starts, ends=ends, axes=axes, steps=[1] * len(axes))

    def every(self, x: relax.Expr, axis: int, start: int, count: int, step: int) -> relax.Expr:
        """`count` places along an axis."""
        if count == shape_of(x)[axis] and (step == 1 or count == 1):
            return x
        end = start + count * step
        end = end if end >= 0 else -shape_of(x)[axis] - 1
        return self("Slice", x, starts=[start], ends=[end], axes=[axis], steps=[step])
