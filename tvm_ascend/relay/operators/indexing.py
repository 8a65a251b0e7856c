"""Operators that pick or replace elements by position."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.base.errors import AscendError
from op_strategies.prototype import constant, get_op
from tvm_ascend.relay.operators.shapes import integer, listed, reshaped
from tvm_ascend.relay.table import (
    along,
    cast,
    choice,
    counting,
    dtype_of,
    emit,
    fields,
    function,
    make,
    operator,
    position,
    scalar,
    shape,
)
from tvm_ascend.relay.ty import dimension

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
        return _take_in_batches(data, indices, axis, batch_dims, mode)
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


def _take_in_batches(
    data: Expr, indices: Expr, axis: int | None, batch_dims: int, mode: str
) -> Expr:
    sizes, places = shape(data), shape(indices)
    count = batch_dims + len(places) * (batch_dims < 0)
    if axis is None or not 0 <= count <= min(axis := position(axis, len(sizes)), len(places)):
        raise ValueError("batch_dims counts axes of both inputs that come before `axis`")
    batch = math.prod(sizes[:count])
    # Taking from the positions themselves applies the mode.
    found = _take(counting(sizes[axis]), indices, 0, 0, mode)
    rows = reshaped(data, [batch, math.prod(sizes[count:axis]), sizes[axis], *sizes[axis + 1 :]])
    rows = rx.permute_dims(rows, [0, 2, 1, *range(3, 2 + len(sizes) - axis)])
    found = reshaped(found, [batch, math.prod(places[count:]), 1])
    taken = emit(get_op("GatherND")(rows, found, batch_dims=1))
    taken = rx.permute_dims(taken, [0, 2, 1, *range(3, taken.ty.ndim)])
    return reshaped(taken, [*sizes[:axis], *places[count:], *sizes[axis + 1 :]])


def _signed(indices: Expr) -> Expr:
    return indices if dtype_of(indices) in ("int32", "int64") else cast(indices, "int64")


@operator("gather", "data indices")
def _gather(data: Expr, axis: int, indices: Expr) -> Expr:
    return get_op("GatherElements")(data, _signed(indices), axis=position(axis, data.ty.ndim))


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
    return scatter(data, _signed(indices), updates, axis=axis, reduction=_reduction(reduction))


@operator("scatter_nd", 3)
def _scatter_nd(data: Expr, indices: Expr, updates: Expr, mode: str = "update") -> Expr:
    scatter = get_op("ScatterND")
    return scatter(data, _coordinates_last(indices), updates, reduction=_reduction(mode))


@operator("trilu", forms={"k": integer})
def _trilu(data: Expr, k: Any, upper: bool = True) -> Expr:
    if isinstance(k, int):
        return (rx.triu if upper else rx.tril)(data, k)
    *_, rows, columns = shape(data)
    diagonals, k = counting(columns) - along(counting(rows), 0, 2), cast(k, "int64")
    return rx.where(diagonals >= k if upper else diagonals <= k, data, scalar(0, dtype_of(data)))


@operator("adv_index")
def _adv_index(inputs: Expr) -> Expr:
    """NumPy's `data[i, j, ...]`, for the tuple `(data, i, j, ...)`."""
    data, *indices = fields(inputs)
    sizes = shape(emit(functools.reduce(rx.add, (cast(each, "int64") for each in indices))))
    columns = [rx.broadcast_to(cast(each, "int64"), sizes) for each in indices]
    return get_op("GatherND")(data, stacked(columns, -1))


def stacked(tensors: Sequence[Expr], axis: int) -> Expr:
    return emit(rx.concat([rx.expand_dims(tensor, axis) for tensor in tensors], axis))


def windows(data: Expr, axis: int, size: int, stride: int) -> Expr:
    """The axis becomes two: the window's number, and the place in it."""
    length = shape(data := emit(data))[axis]
    if min(size, stride) < 1 or (isinstance(length, int) and size > length):
        raise ValueError(f"windows of {size}, {stride} apart, do not fit {length} elements")
    starts = counting(dimension((length - size) // stride + 1)) * scalar(stride, "int64")
    return emit(get_op("Gather")(data, along(emit(starts), 0, 2) + counting(size), axis=axis))


@operator("sliding_window")
def _sliding_window(data: Expr, axis: int, window_shape: Any, strides: Any) -> Expr:
    rank = data.ty.ndim
    axis = position(axis, rank)
    if not len(window_shape) == len(strides) == rank - axis:
        raise ValueError(f"window_shape and strides need {rank - axis} numbers each")
    for at in reversed(range(axis, rank)):
        data = windows(data, at, window_shape[at - axis], strides[at - axis])
    end = data.ty.ndim
    return rx.permute_dims(data, [*range(axis), *range(axis, end, 2), *range(axis + 1, end, 2)])


@operator("sequence_mask", 2)
def _sequence_mask(data: Expr, valid_length: Expr, mask_value: float = 0, axis: int = 0) -> Expr:
    if axis not in (0, 1) or (rank := data.ty.ndim) < 2 or valid_length.ty.ndim != 1:
        raise ValueError("it takes a length for each sequence, which lies along axis 0 or 1")
    steps = along(counting(shape(data)[axis], dtype_of(valid_length)), axis, rank)
    is_valid = steps < along(valid_length, 1 - axis, rank)
    return rx.where(is_valid, data, scalar(mask_value, dtype_of(data)))


@operator("matrix_set_diag", 2)
def _matrix_set_diag(
    data: Expr,
    diagonal: Expr,
    k1: int = 0,
    k2: int = 0,
    super_diag_right_align: bool = True,
    sub_diag_right_align: bool = False,
) -> Expr:
    *batch, rows, columns = shape(data)
    longest = min(rows + min(k2, 0), columns - max(k1, 0))
    expected = (*batch, *[k2 - k1 + 1] * (k1 != k2), longest)
    if k1 > k2 or shape(diagonal) != expected:
        raise ValueError(f"the diagonals from {k1} to {k2} have the shape {expected}")
    row, column = np.indices((rows, columns))
    k = column - row
    length = np.minimum(rows + np.minimum(k, 0), columns - np.maximum(k, 0))
    is_right = np.where(k >= 0, super_diag_right_align, sub_diag_right_align)
    places = (k2 - k) * longest + np.minimum(row, column) + is_right * (longest - length)
    is_set = (k1 <= k) & (k <= k2)
    flat = reshaped(diagonal, [*batch, (k2 - k1 + 1) * longest])
    values = get_op("Gather")(flat, constant(places * is_set), axis=len(batch))
    return rx.where(constant(is_set), values, data)


@function("matrix_set_diag")
def matrix_set_diag(data: Any, diagonal: Any, k: Any = 0, align: str = "RIGHT_LEFT") -> Any:
    """`k` is one diagonal, or the lowest and the highest. `align` is for those above and below."""
    above, _, below = align.partition("_")
    if not {above, below} <= {"LEFT", "RIGHT"}:
        raise AscendError(f"matrix_set_diag: align is such as 'RIGHT_LEFT', not {align!r}.")
    bounds = listed(k)[0], listed(k)[-1]
    return make("matrix_set_diag", data, diagonal, *bounds, above == "RIGHT", below == "RIGHT")


@operator("reverse_sequence", 2)
def _reverse_sequence(
    data: Expr, seq_lengths: Expr, seq_axis: int = 1, batch_axis: int = 0
) -> Expr:
    sizes, lengths = shape(data), shape(seq_lengths)
    batch = sizes[position(batch_axis, len(sizes))]
    if len(lengths) != 1 or (isinstance(batch - lengths[0], int) and batch != lengths[0]):
        raise ValueError(f"seq_lengths needs one length for each of the {batch} sequences")
    return rx.reverse_sequence(data, seq_lengths, seq_axis, batch_axis)
