"""The `dyn` forms of operators, which take as tensors what the others have as attributes.

`DynamicToStatic` replaces those whose tensors are constants. The rest find their sizes as they run.
"""

import math
from collections.abc import Callable
from typing import Any

from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import array_of, get_op
from tvm_ascend.relay import table
from tvm_ascend.relay.operators import creation, detection, image, indexing  # noqa: F401
from tvm_ascend.relay.operators.detection import column
from tvm_ascend.relay.operators.reductions import in_order
from tvm_ascend.relay.operators.shapes import reshaped
from tvm_ascend.relay.operators.sparse import with_inferred
from tvm_ascend.relay.table import (
    DYNAMIC,
    OPERATORS,
    along,
    cast,
    checked,
    choice,
    counting,
    dtype_of,
    emit,
    measured,
    position,
    scalar,
    shape,
    size_tensor,
)

_Lower = Callable[..., Expr]
_ZERO, _ONE = scalar(0, "int64"), scalar(1, "int64")


def _dynamic(name: str, inputs: str) -> Callable[[_Lower], _Lower]:
    """The form has the signature of the operator `name`."""

    def declare(lower: _Lower) -> _Lower:
        static = OPERATORS[name]
        lower.__signature__ = static.signature  # type: ignore[attr-defined]
        table.operator(DYNAMIC + name, inputs, results=static.results, measures=True)(lower)
        return lower

    return declare


def _like_static(name: str, inputs: str, **readers: Callable[[Expr], Any]) -> None:
    """The operator's own lowering serves, given what each reader makes of its tensor."""

    @_dynamic(name, inputs)
    def lower(**given: Any) -> Expr:
        read = {attr: reader(given[attr]) for attr, reader in readers.items()}
        return OPERATORS[name].lower(**given | read)


def _size(tensor: Expr) -> Any:
    return measured(reshaped(tensor, [1]))[0]


def _known(tensor: Expr) -> Any:
    if (array := array_of(tensor)) is None:
        raise ValueError("roi must be a constant")
    return array.tolist()


def _vector(tensor: Expr) -> tuple[Expr, int]:
    """In int64, with its length."""
    tensor = cast(rx.flatten(tensor), "int64")
    if not isinstance(length := shape(tensor)[0], int):
        raise ValueError("the number of its dimensions is known only when the program runs")
    return tensor, length


_like_static("zeros", "shape", shape=measured)
_like_static("ones", "shape", shape=measured)
_like_static("full", "fill_value shape", shape=measured)
_like_static("one_hot", "indices on_value off_value depth", depth=_size)
_like_static("image.resize2d", "data size roi", size=measured, roi=_known)
_like_static("nn.upsampling", "data scale_h scale_w")
_like_static("nn.upsampling3d", "data scale_d scale_h scale_w")
_like_static("segment_sum", "data segment_ids num_segments", num_segments=_size)
_like_static("trilu", "data k")
_like_static("vision.get_valid_counts", "data score_threshold")
_like_static(
    "sparse_to_dense",
    "sparse_indices sparse_values default_value output_shape",
    output_shape=measured,
)


def _reshaped(data: Expr, sizes: Expr, name: str) -> Expr:
    sizes = emit(sizes)
    fits = rx.equal(rx.prod(sizes), size_tensor([math.prod(shape(data))]))
    message = f"The shape that is computed for {name} does not hold its data."
    return reshaped(data, measured(checked(sizes, fits, message)))


@_dynamic("reshape", "data newshape")
def _reshape(data: Expr, newshape: Expr, allowzero: bool) -> Expr:
    (sizes, rank), old = _vector(newshape), shape(data)
    message = "A new shape that is computed may hold 0 and -1, but not -2, -3 or -4."
    sizes = checked(sizes, sizes >= scalar(-1, "int64"), message)
    if not allowzero:
        copied = size_tensor([*old, *[0] * rank][:rank])
        sizes = emit(rx.where(rx.equal(sizes, _ZERO), copied, sizes))
    return _reshaped(data, with_inferred(sizes, size_tensor([math.prod(old)])), "reshape")


def _axes(axes: Expr, rank: int) -> Expr:
    is_axis = rx.logical_and(axes >= scalar(-rank, "int64"), axes < scalar(rank, "int64"))
    axes = checked(axes, is_axis, "An axis that is computed is out of range.")
    return emit(rx.floor_mod(axes, scalar(rank, "int64")))


@_dynamic("squeeze", "data axis")
def _squeeze(data: Expr, axis: Expr) -> Expr:
    (axes, count), rank = _vector(axis), data.ty.ndim
    is_named = rx.equal(along(_axes(axes, rank), 0, 2), counting(rank))
    others = in_order(rx.sum(cast(is_named, "int64"), 0), 0, True)[1]
    sizes = rx.take(size_tensor(shape(data)), rx.strided_slice(others, [0], [0], [rank - count]), 0)
    return _reshaped(data, sizes, "squeeze")


@_dynamic("expand_dims", "data axis")
def _expand_dims(data: Expr, axis: Expr, num_newaxis: int) -> Expr:
    rank, count = data.ty.ndim, scalar(num_newaxis, "int64")
    first, axes = _axes(_vector(axis)[0], rank + 1), counting(rank + num_newaxis)
    later = rx.where(axes < first + count, scalar(rank, "int64"), axes - count)
    sizes = rx.take(size_tensor([*shape(data), 1]), rx.where(axes < first, axes, later), 0)
    return _reshaped(data, sizes, "expand_dims")


def _looked_up(data: Expr, axis: int, places: Expr) -> Expr:
    return emit(get_op("Gather")(data, places, axis=axis))


def _repeated(data: Expr, old: list[Any], sizes: Expr) -> Expr:
    data = reshaped(data, old)
    for axis, (length, size) in enumerate(zip(old, measured(sizes), strict=True)):
        period = rx.maximum(size_tensor([length]), _ONE)
        data = _looked_up(data, axis, rx.floor_mod(counting(size), period))
    return data


@_dynamic("broadcast_to", "data shape")
def _broadcast_to(data: Expr, shape: Expr) -> Expr:
    sizes, rank = _vector(shape)
    if rank < data.ty.ndim:
        raise ValueError("the shape has fewer dimensions than the data")
    old = [*[1] * (rank - data.ty.ndim), *table.shape(data)]
    fits = rx.logical_or(rx.equal(size_tensor(old), sizes), rx.equal(size_tensor(old), _ONE))
    message = "The data of broadcast_to does not fit the shape that is computed for it."
    return _repeated(data, old, checked(sizes, fits, message))


@_dynamic("tile", "data reps")
def _tile(data: Expr, reps: Expr) -> Expr:
    reps, count = _vector(reps)
    old = [*[1] * (count - data.ty.ndim), *shape(data)]
    if count < len(old):
        reps = rx.concat([size_tensor([1] * (len(old) - count)), reps])
    return _repeated(data, old, size_tensor(old) * reps)


def _steps(distance: Expr, step: Expr) -> Any:
    """How many there are until `distance` is covered."""
    step = checked(step, rx.not_equal(step, scalar(0, dtype_of(step))), "A step is zero.")
    count = cast(rx.ceil(cast(distance, "float64") / cast(step, "float64")), "int64")
    return _size(rx.maximum(count, _ZERO))


@_dynamic("arange", "start stop step")
def _arange(start: Expr, stop: Expr, step: Expr, dtype: str) -> Expr:
    if shape(stop) == (0,):
        start, stop = _ZERO, start
    step = _ONE if shape(step) == (0,) else step
    wide = "float64" if "float" in dtype else "int64"
    start, stop, step = (cast(reshaped(each, []), wide) for each in (start, stop, step))
    return cast(start + counting(_steps(stop - start, step), wide) * step, dtype)


@_dynamic("strided_slice", "data begin end strides")
def _strided_slice(
    data: Expr, begin: Expr, end: Expr, strides: Expr, axes: Any, slice_mode: str
) -> Expr:
    by_size = choice("slice_mode", slice_mode, {"end": False, "size": True})
    lists, sizes = [_vector(each) for each in (begin, end, strides)], shape(data)
    for at, axis in enumerate(range(len(sizes)) if axes is None else axes):
        start, stop, step = (column(each, at) if at < count else None for each, count in lists)
        if start is stop is step is None:
            continue
        axis = position(axis, len(sizes))
        size = emit(reshaped(size_tensor([sizes[axis]]), []))
        step = _ONE if step is None or by_size else step
        lowest = emit(-cast(step < _ZERO, "int64"))  # a slice that runs backwards ends at -1
        highest = emit(size + lowest)
        if start is None:
            start = emit(rx.where(step < _ZERO, highest, lowest))
        else:
            start = _clamped(rx.where(start < _ZERO, start + size, start), lowest, highest)
        if stop is None:
            stop = rx.where(step < _ZERO, lowest, highest)
        elif by_size:
            stop = rx.where(stop < _ZERO, size, start + rx.minimum(stop, size))
        else:
            stop = rx.where(stop < _ZERO, stop + size, stop)
        count = _steps(_clamped(stop, lowest, highest) - start, step)
        data = _looked_up(data, axis, start + counting(count) * step)
    return data


def _clamped(value: Expr, lowest: Expr, highest: Expr) -> Expr:
    return emit(rx.minimum(rx.maximum(value, lowest), highest))


@_dynamic("topk", "data k")
def _topk(data: Expr, k: Expr, axis: int, ret_type: str, is_ascend: bool, dtype: str) -> Expr:
    axis = position(axis, data.ty.ndim)
    k, size = _vector(k)[0], size_tensor([shape(data)[axis]])
    first = counting(_size(rx.where(k > _ZERO, rx.minimum(k, size), size)))
    values, places = (
        _looked_up(x, axis, first) for x in table.fields(in_order(data, axis, is_ascend))
    )
    indices = cast(places, dtype)
    results = {"both": relax.Tuple([values, indices]), "values": values, "indices": indices}
    return choice("ret_type", ret_type, results)


@_dynamic("nn.pad", "data pad_width pad_value")
def _pad(data: Expr, pad_width: Expr, pad_value: Expr, pad_mode: str) -> Expr:
    choice("pad_mode", pad_mode, dict.fromkeys(("constant", "edge", "reflect")))
    (widths, count), sizes = _vector(pad_width), shape(data)
    if count != 2 * len(sizes):
        raise ValueError("pad_width needs a pair for each axis")
    for axis, length in enumerate(sizes):
        before, after = column(widths, 2 * axis), column(widths, 2 * axis + 1)
        last = emit(size_tensor([length]) - _ONE)
        places = emit(counting(_size(before + last + _ONE + after)) - before)
        if pad_mode == "reflect":
            places = last - rx.abs(rx.floor_mod(places, rx.maximum(last + last, _ONE)) - last)
        inside = _clamped(places, _ZERO, last)
        data = _looked_up(data, axis, inside)
        if pad_mode == "constant":
            is_inside = along(emit(rx.equal(inside, places)), axis, len(sizes))
            data = emit(rx.where(is_inside, data, cast(pad_value, dtype_of(data))))
    return data
