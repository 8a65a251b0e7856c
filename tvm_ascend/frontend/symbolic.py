"""Arithmetic on sizes and shapes, which may depend on the data."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import tvm
from tvm import tirx

from op_strategies.base.errors import AscendError
from op_strategies.lang.index import expression, plain
from op_strategies.prototype.tensors import broadcast_shapes
from tvm_ascend.frontend.ranges import active_ranges

Size = Any  # an int, or a TIR expression for a size that depends on the data or has a range
Shape = tuple[Size, ...]


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise AscendError(f"There is no axis {axis} in a tensor of rank {rank}.")
    return axis % rank


def is_static(shape: Iterable[Size]) -> bool:
    return all(isinstance(size, int) for size in shape)


def simplified(size: Size) -> Size:
    if isinstance(size, int):
        return size
    ranges = active_ranges()
    return ranges.simplified(size) if ranges else plain(tvm.sym.Analyzer().simplify(size))


def product(sizes: Iterable[Size]) -> Size:
    return simplified(math.prod(sizes))


def _factors(size: Size) -> list[Size]:
    return (
        [*_factors(plain(size.a)), *_factors(plain(size.b))] if type(size) is tirx.Mul else [size]
    )


def quotient(sizes: Iterable[Size], divisors: Iterable[Size]) -> Size:
    """Of two products. TVM does not cancel a symbolic factor."""
    above, below = [factor for size in sizes for factor in _factors(size)], []
    for factor in (factor for size in divisors for factor in _factors(size)):
        equal = (at for at, other in enumerate(above) if same(other, factor))
        if isinstance(factor, int) or (at := next(equal, None)) is None:
            below.append(factor)
        else:
            del above[at]
    return simplified(product(above) // product(below))


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are known to be equal."""
    if a is b:
        return True
    difference = simplified(a - b)
    return isinstance(difference, int) and difference == 0


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if is_static((a, b)) else simplified(tirx.min(expression(a), expression(b)))


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if is_static((a, b)) else simplified(tirx.max(expression(a), expression(b)))


def common_shape(*shapes: Sequence[Size]) -> Shape:
    """NumPy's rule. A size that depends on the data is taken to equal the others."""
    try:
        return broadcast_shapes("", *shapes)
    except AscendError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise AscendError(f"The shapes {listed} do not broadcast.") from None
