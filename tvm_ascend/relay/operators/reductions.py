"""Reductions, sorting and running totals."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import get_op
from tvm_ascend.relay.operators.shapes import integer
from tvm_ascend.relay.table import (
    cast,
    choice,
    dtype_of,
    emit,
    make,
    operator,
    position,
    reader,
    scalar,
    shape,
)


def _axes(data: Expr, axis: Any, exclude: bool = False) -> list[int]:
    rank = len(shape(data))
    if axis is None or (axis == [] and not exclude):
        return list(range(rank))
    named = {position(each, rank) for each in ([axis] if isinstance(axis, int) else axis)}
    return [each for each in range(rank) if (each in named) != exclude]


def _reduction(name: str, reduce: Callable[..., Expr], of_bools: Callable[..., Expr]) -> None:
    @operator(name)
    def lower(data: Expr, axis: Any = None, keepdims: bool = False, exclude: bool = False) -> Expr:
        if name in ("all", "any") and dtype_of(data) != "bool":
            raise ValueError("it takes a tensor of bool")
        if not (axes := _axes(data, axis, exclude)):
            return data
        if dtype_of(data) == "bool":
            return cast(of_bools(cast(data, "float16"), axes, keepdims), "bool")
        return reduce(data, axes, keepdims)

    @reader(name)
    def read(call: relax.Call, data: Any) -> Any:
        axis, keepdims = call.attrs.axis, call.attrs.keepdims
        return None if axis is not None and not axis else make(name, data, axis, keepdims)


_reduction("sum", rx.sum, rx.max)
_reduction("prod", rx.prod, rx.min)
_reduction("mean", rx.mean, rx.min)
_reduction("max", rx.max, rx.max)
_reduction("min", rx.min, rx.min)
_reduction("any", rx.max, rx.max)
_reduction("all", rx.min, rx.min)


@operator("variance")
def _variance(
    data: Expr,
    axis: Any = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
) -> Expr:
    axes, dtype = _axes(data, axis, exclude), dtype_of(data)
    if "16" in dtype:  # a sum of squares soon outgrows half precision
        return cast(_variance(cast(data, "float32"), axis, keepdims, exclude, unbiased), dtype)
    deviation = emit(data - rx.mean(data, axes, True))
    variance = rx.mean(deviation * deviation, axes, keepdims)
    if not unbiased:
        return variance
    count = math.prod(shape(data)[each] for each in axes)
    if isinstance(count, int):
        return variance * scalar(count / (count - 1) if count > 1 else math.nan, dtype)
    total = cast(rx.shape_to_tensor(relax.ShapeExpr([count])), "float32")
    return variance * cast(rx.squeeze(total / (total - scalar(1, "float32"))), dtype)


@operator("std")
@wraps(_variance)
def _std(*args: Any, **attrs: Any) -> Expr:
    return rx.sqrt(_variance(*args, **attrs))


@operator("mean_variance", results=lambda attrs: 2)
@wraps(_variance)
def _mean_variance(data: Expr, **attrs: Any) -> Expr:
    mean = rx.mean(data, _axes(data, attrs["axis"], attrs["exclude"]), attrs["keepdims"])
    return relax.Tuple([mean, _variance(data, **attrs)])


@operator("mean_std", results=lambda attrs: 2)
def _mean_std(data: Expr, axis: Any = None, keepdims: bool = False, exclude: bool = False) -> Expr:
    mean = rx.mean(data, _axes(data, axis, exclude), keepdims)
    return relax.Tuple([mean, _std(data, axis, keepdims, exclude)])


@operator("logsumexp")
def _logsumexp(data: Expr, axis: Any = None, keepdims: bool = False) -> Expr:
    axes = _axes(data, axis)
    peak = emit(rx.max(data, axes, True))
    result = rx.log(rx.sum(rx.exp(data - peak), axes, True)) + peak
    return result if keepdims else rx.squeeze(result, axes)


def _position_of(name: str, find: Callable[..., Expr]) -> None:
    @operator(name)
    def lower(
        data: Expr,
        axis: Any = None,
        keepdims: bool = False,
        exclude: bool = False,
        select_last_index: bool = False,
    ) -> Expr:
        """Over several axes, the position counts through them all."""
        sizes, axes = shape(data), _axes(data, axis, exclude)
        others = [each for each in range(len(sizes)) if each not in axes]
        count, last = math.prod(sizes[each] for each in axes), axes[0] if axes else 0
        if len(axes) != 1:
            rows = [*(sizes[each] for each in others), count]
            data, last = rx.reshape(rx.permute_dims(data, others + axes), rows), len(others)
        found = cast(find(rx.flip(data, last) if select_last_index else data, last), "int32")
        if select_last_index:
            found = scalar(count - 1, "int32") - found
        return rx.expand_dims(found, axes) if keepdims else found


_position_of("argmax", rx.argmax)
_position_of("argmin", rx.argmin)


def in_order(data: Expr, axis: int, is_ascend: Any, k: int = 0) -> Expr:
    """The first `k` values and their places, or all. Equal values keep their order."""
    sizes = shape(data := emit(data))
    axis = position(axis, len(sizes))
    size = sizes[axis]
    if not isinstance(size, int):
        whole = emit(get_op("TopK")(data, k=None, axis=axis, largest=int(not is_ascend)))
        first = (rx.strided_slice(whole[i], [axis], [0], [k]) for i in range(2))
        return emit(relax.Tuple(list(first))) if k > 0 else whole
    count = min(k, size) if k > 0 else size
    return emit(get_op("TopK")(data, k=count, axis=axis, largest=int(not is_ascend)))


@operator("sort")
def _sort(data: Expr, axis: int = -1, is_ascend: Any = 1) -> Expr:
    return in_order(data, axis, is_ascend)[0]


@operator("argsort")
def _argsort(data: Expr, axis: int = -1, is_ascend: Any = 1, dtype: str = "int32") -> Expr:
    return cast(in_order(data, axis, is_ascend)[1], dtype)


@operator(
    "topk", results=lambda attrs: 2 if attrs["ret_type"] == "both" else None, forms={"k": integer}
)
def _topk(
    data: Expr,
    k: int = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int32",
) -> Expr:
    both = in_order(data, axis, is_ascend, k)
    values, indices = both[0], cast(both[1], dtype)
    results = {"both": relax.Tuple([values, indices]), "values": values, "indices": indices}
    return choice("ret_type", ret_type, results)


def _running(name: str, op_type: str) -> None:
    @operator(name)
    def lower(data: Expr, axis: Any = None, dtype: Any = None, exclusive: Any = None) -> Expr:
        data = cast(rx.flatten(data) if axis is None else data, dtype or dtype_of(data))
        axis = position(axis or 0, data.ty.ndim)
        return get_op(op_type)(data, axis=axis, exclusive=int(bool(exclusive)))


_running("cumsum", "CumSum")
_running("cumprod", "CumProd")
