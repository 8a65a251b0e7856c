"""Reductions, softmax and running sums."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.sizes import ints, known
from tvm_ascend.frontend.symbolic import product, same
from tvm_ascend.frontend.table import converter
from tvm_ascend.frontend.tensor import Tensor, arange, call, from_sizes, full, op, stack, where

Reduce = Callable[[Tensor, Sequence[int], bool], Tensor]


def _lowest(dtype: str) -> Any:
    return -np.inf if "float" in dtype else False if dtype == "bool" else np.iinfo(dtype).min


def _highest(dtype: str) -> Any:
    return np.inf if "float" in dtype else True if dtype == "bool" else np.iinfo(dtype).max


def _reduction(make: Callable[..., relax.Expr], of_nothing: Callable[[str], Any]) -> Reduce:
    def reduce(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
        axes = sorted({x.axis(axis) for axis in axes})
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes]
        if x.is_empty:
            return full(shape, of_nothing(x.dtype), x.dtype)
        if not axes:
            return x
        return call(make, x.cast("uint8") if x.dtype == "bool" else x, axes, keep).cast(x.dtype)

    return reduce


total = _reduction(relax.op.sum, lambda dtype: 0)
largest = _reduction(relax.op.max, _lowest)
smallest = _reduction(relax.op.min, _highest)
_float_mean = _reduction(relax.op.mean, lambda dtype: np.nan)


def mean(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    if x.is_float and x.is_bounded:
        return _float_mean(x, axes, keep)
    count = from_sizes(product(x.shape[axis] for axis in {x.axis(axis) for axis in axes}))
    return (total(x.cast("float64"), axes, keep) / count.cast("float64")).cast(x.dtype)


def _real(x: Tensor) -> Tensor:
    return x.widened() if x.is_float else x.cast("float64")


def _sum_of_squares(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return total(x * x, axes, keep)


def _log_sum_exp(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    peak = largest(x := _real(x), axes, True)
    peak = where(op("IsInf", peak), 0, peak)
    result = op("Log", total(op("Exp", x - peak), axes, keep))
    return result + peak.reshape(*result.shape)


_REDUCTIONS: dict[str, Reduce] = {
    "Sum": total,
    "Mean": mean,
    "Max": largest,
    "Min": smallest,
    "Prod": _reduction(relax.op.prod, lambda dtype: 1),
    "L1": lambda x, axes, keep: total(op("Abs", x), axes, keep),
    "L2": lambda x, axes, keep: op("Sqrt", _sum_of_squares(_real(x), axes, keep)),
    "SumSquare": lambda x, axes, keep: _sum_of_squares(x.widened(), axes, keep),
    "LogSum": lambda x, axes, keep: op("Log", total(_real(x), axes, keep)),
    "LogSumExp": _log_sum_exp,
}


def _reduce(
    how: Reduce, x: Tensor, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Tensor:
    chosen = [] if axes is None else ints(axes)
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    return how(x, chosen, bool(keepdims)).cast(x.dtype)


for _name, _how in _REDUCTIONS.items():
    converter(f"Reduce{_name}", deciding=[1])(functools.partial(_reduce, _how))


def _position(
    find: Callable[..., relax.Expr],
    x: Tensor,
    *,
    axis: int,
    keepdims: int,
    select_last_index: int = 0,
) -> Tensor:
    axis = x.axis(axis)
    if same(x.shape[axis], 0):
        raise AscendError(f"Axis {axis} of {x} is empty.")
    if not select_last_index:
        return call(find, x, axis, bool(keepdims)).cast("int64")
    from_end = call(find, x.flip(axis), axis, bool(keepdims)).cast("int64")
    return from_sizes(x.shape[axis] - 1) - from_end


converter("ArgMax")(functools.partial(_position, relax.op.argmax))
converter("ArgMin")(functools.partial(_position, relax.op.argmin))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    winner = _position(relax.op.argmax, x, axis=axis, keepdims=1)
    return winner.equals(arange(x.shape[axis]).along(axis, x.rank)).cast(x.dtype)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    if x.dtype != "float64":
        return call(relax.op.nn.log_softmax, x, axis)
    return op("DoubleLogSoftmax", x, axis=axis)


def _along(how: Callable[[Tensor, int], Tensor], x: Tensor, axis: int, opset: int) -> Tensor:
    """Before opset 13 all axes from `axis` on count as one."""
    axis = x.axis(axis)
    if opset >= 13 or axis == x.rank - 1:
        return how(x, axis)
    return how(x.reshape(*x.shape[:axis], product(x.shape[axis:])), axis).reshape(*x.shape)


softmax = functools.partial(_along, functools.partial(call, relax.op.nn.softmax))
converter("Softmax")(lambda x, *, site, axis: softmax(x, axis, site.opset))
converter("LogSoftmax")(lambda x, *, site, axis: _along(log_softmax, x, axis, site.opset))
converter("Hardmax")(lambda x, *, site, axis: _along(_hardmax, x, axis, site.opset))


def _running(op_type: str, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    def along(axis: int) -> Tensor:
        return op(op_type, x, axis=x.axis(axis), exclusive=exclusive, reverse=reverse)

    if not x.rank:
        raise AscendError(f"{x} has no axis to run along.")
    if (value := known(axis)) is not None:
        return along(value.item())
    return stack([along(each) for each in range(x.rank)]).take(axis.reshape())


converter("CumSum")(functools.partial(_running, "CumSum"))
converter("CumProd")(functools.partial(_running, "CumProd"))
