"""Index arithmetic that stays in Python integers for as long as it can."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from tvm import tirx

from op_strategies.base.errors import KernelError

Index = Any  # an int, or an integer TIR expression over loop variables


def minimum(a: Index, b: Index) -> Index:
    """Python's `min`, also for values of the run: `minimum(64, rows - i * 64)`."""
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else tirx.min(a, b)


def maximum(a: Index, b: Index) -> Index:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tirx.max(a, b)


def select(condition: Index, a: Index, b: Index) -> Index:
    if isinstance(condition, bool):
        return a if condition else b
    return tirx.Select(condition, expression(a), expression(b))


def piece(index: Index, size: int, total: Index) -> Index:
    """The length of piece number `index` when `total` is cut into pieces of `size`.

    Example: `piece(i, 4, 10)` is 4, 4 and 2 as `i` runs from 0 to 2.
    """
    if isinstance(total, tirx.Expr) and not isinstance(total, tirx.IntImm):
        return minimum(size, total - index * size)
    size, total = int(size), int(total)
    if total <= size or total % size == 0:
        return min(size, total)
    return minimum(size, total - index * size)


def expression(index: Index) -> tirx.Expr:
    if isinstance(index, int | np.integer):
        return _integer(int(index))
    if isinstance(index, float | str):
        raise KernelError(f"A size or an offset is an integer, not {index!r}.")
    if not isinstance(index, tirx.Expr):
        index = index.asobject()  # what == and != give
    return index if index.ty.dtype in ("int64", "bool") else index.astype("int64")


@functools.lru_cache(maxsize=4096)
def _integer(value: int) -> tirx.Expr:
    return tirx.IntImm("int64", value)


def plain(expr: tirx.Expr) -> Index:
    return expr.value if isinstance(expr, tirx.IntImm) else expr


def variables(index: Index) -> Iterator[tirx.Var]:
    """The variables in an index, with repetitions."""
    kind = type(index)  # `isinstance` is slow on TVM's classes
    if kind is tirx.IntImm or isinstance(index, int):
        return
    if kind is tirx.Var:
        yield index
    elif kind is tirx.Select:
        for part in (index.condition, index.true_value, index.false_value):
            yield from variables(part)
    else:
        for field in ("a", "b", "value"):
            yield from variables(getattr(index, field, 0))
