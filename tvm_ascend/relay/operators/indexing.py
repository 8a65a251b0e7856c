"""Operators that pick or replace elements by position."""

import math
from typing import Any

import numpy as np
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import constant, get_op
from tvm_ascend.relay.operators.shapes import reshaped
from tvm_ascend.relay.table import cast, choice, emit, operator, position, scalar, shape

_FAR = 2**31 - 1


def _slices(
    rank: int, begin: Any, end: Any, strides: Any, axes: Any = None, slice_mode: str = "end"
) -> dict[int, slice]:
    """For each axis. Where a list ends early, the axis is taken whole."""
    slices = {}
    for at, axis in enumerate(range(rank) if axes is None else axes):
        start, stop, step = (v[at] if v and at < len(v) else None for v in (begin, end, strides))
        if slice_mode == "size":
            stop, step = (None if stop is None or stop < 0 else (start or 0) + stop), 1
        slices[position(axis, rank)] = slice(start, stop, step)
    return slices


@operator("strided_slice")
def _strided_slice(
    data: Expr, begin: Any, end: Any, strides: Any = None, axes: Any = None, slice_mode: str = "end"
) -> Expr:
    sizes = shape(data)
    end = [stop if isinstance(stop, int) else _FAR for stop in end]  # relay.Any() is the end
    slices = _slices(len(sizes), begin, end, strides, axes, slice_mode)
    for axis, part in slices.items():
        if not isinstance(sizes[axis], int):
            step = part.step or 1
            first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
            start = first if part.start is None else part.start
            stop = last if part.stop is None else part.stop
            data = rx.strided_slice(data, [axis], [start], [stop], [step])
            continue
        taken = range(sizes[axis])[part]
        if taken == range(sizes[axis]):
            continue
        if taken.step < 0 and taken:
            data, last = rx.flip(data, axis), sizes[axis] - 1
            taken = range(last - taken.start, last - taken.stop, -taken.step)
        taken = taken or range(0)
        data = rx.strided_slice(data, [axis], [taken.start], [taken.stop], [taken.step])
    return data


@operator("slice_like", 2)
def _slice_like(data: Expr, shape_like: Expr, axes: Any = None) -> Expr:
    like = shape(shape_like)
    rank = data.ty.ndim
    axes = range(min(len(like), rank)) if axes is None else [position(a, rank) for a in axes]
    return rx.strided_slice(data, list(axes), [0] * len(axes), [like[axis] for axis in axes])


@operator("strided_set", 2)
def _strided_set(data: Expr, v: Expr, begin: Any, end: Any, strides: Any = None) -> Expr:
    sizes = shape(data)
    region = tuple(_slices(len(sizes), begin, end, strides).values())
    places = constant(np.arange(math.prod(sizes)).reshape(sizes)[region].reshape(-1))
    return reshaped(get_op("ScatterElements")(rx.flatten(data), places, rx.flatten(v)), sizes)


@operator("take", 2)
def _take(
    data: Expr, indices: Expr, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Expr:
    if batch_dims:
        raise ValueError("batch_dims is not supported; use gather_nd")
    data = emit(rx.flatten(data)) if axis is None else data
    axis = position(axis or 0, data.ty.ndim)
    size, dtype = shape(data)[axis], "int32" if str(indices.ty.dtype) == "int32" else "int64"
    if not isinstance(size, int):
        return rx.take(data, indices, axis, mode)
    indices = cast(indices, dtype)
    bounds = {
        "clip": lambda: rx.minimum(rx.maximum(indices, scalar(0, dtype)), scalar(size - 1, dtype)),
        "wrap": lambda: rx.floor_mod(indices, scalar(size, dtype)),
        "fast": lambda: indices,
    }
    return get_op("Gather")(data, choice("mode", mode, bounds)(), axis=axis)


@operator("gather", "data indices")
def _gather(data: Expr, axis: int, indices: Expr) -> Expr:
    return get_op("GatherElements")(data, indices, axis=position(axis, data.ty.ndim))


def _coordinates_last(indices: Expr) -> Expr:
    return cast(rx.permute_dims(indices, [*range(1, indices.ty.ndim), 0]), "int64")


@operator("gather_nd", 2)
def _gather_nd(data: Expr, indices: Expr, batch_dims: int = 0, index_rank: Any = None) -> Expr:
    return get_op("GatherND")(data, _coordinates_last(indices), batch_dims=batch_dims)


def _reduction(name: str) -> str:
    if name not in ("update", "add", "mul", "min", "max"):
        raise ValueError(f"the reduction {name!r} is not supported")
    return "none" if name == "update" else name


@operator("scatter_elements", 3)
def _scatter_elements(
    data: Expr, indices: Expr, updates: Expr, axis: int = 0, reduction: str = "update"
) -> Expr:
    axis = position(axis, data.ty.ndim)
    scatter = get_op("ScatterElements")
    return scatter(data, indices, updates, axis=axis, reduction=_reduction(reduction))


@operator("scatter_nd", 3)
def _scatter_nd(data: Expr, indices: Expr, updates: Expr, mode: str = "update") -> Expr:
    scatter = get_op("ScatterND")
    return scatter(data, _coordinates_last(indices), updates, reduction=_reduction(mode))


@operator("trilu")
def _trilu(data: Expr, k: int, upper: bool = True) -> Expr:
    return (rx.triu if upper else rx.tril)(data, k)


@operator("reverse_sequence", 2)
def _reverse_sequence(
    data: Expr, seq_lengths: Expr, seq_axis: int = 1, batch_axis: int = 0
) -> Expr:
    return rx.reverse_sequence(data, seq_lengths, seq_axis, batch_axis)
