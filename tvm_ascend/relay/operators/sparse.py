"""Operators on lists of places in a tensor, and those that find such lists."""

from typing import Any

from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import get_op
from tvm_ascend.relay.expr import TupleWrapper
from tvm_ascend.relay.operators.reductions import in_order
from tvm_ascend.relay.operators.shapes import integer, integers, listed, reshaped
from tvm_ascend.relay.table import (
    along,
    cast,
    counting,
    dtype_of,
    emit,
    fields,
    function,
    is_static,
    make,
    measured,
    operator,
    scalar,
    shape,
    size_tensor,
)

_ONE = scalar(1, "int64")


def _strides(sizes: Expr) -> Expr:
    return emit(get_op("CumProd")(sizes, axis=0, exclusive=1, reverse=1))


def _coordinates(places: Expr, sizes: Expr, axis: int) -> Expr:
    """Of places in the flattened tensor. They lie along a new axis, the first or the last."""
    places = emit(rx.expand_dims(places, axis))
    strides, sizes = (along(each, axis, places.ty.ndim) for each in (_strides(sizes), sizes))
    return rx.floor_mod(rx.floor_divide(places, rx.maximum(strides, _ONE)), rx.maximum(sizes, _ONE))


def with_inferred(sizes: Expr, total: Expr) -> Expr:
    """The int64 sizes, with a -1 replaced by what makes their product `total`."""
    is_open = emit(rx.equal(sizes, scalar(-1, "int64")))
    others = rx.prod(rx.where(is_open, _ONE, sizes))
    return emit(rx.where(is_open, rx.floor_divide(total, rx.maximum(others, _ONE)), sizes))


@operator("unravel_index", 2)
def _unravel_index(indices: Expr, shape: Expr) -> Expr:
    if shape.ty.ndim != 1 or "int" not in dtype_of(indices):
        raise ValueError("it takes integers, and a vector of sizes")
    return cast(_coordinates(cast(indices, "int64"), cast(shape, "int64"), 0), dtype_of(indices))


@operator("sparse_reshape", 3, results=lambda attrs: 2)
def _sparse_reshape(sparse_indices: Expr, prev_shape: Expr, new_shape: Expr) -> Expr:
    if [each.ty.ndim for each in (sparse_indices, prev_shape, new_shape)] != [2, 1, 1]:
        raise ValueError("it takes a matrix of coordinates, and two vectors of sizes")
    old = emit(reshaped(cast(prev_shape, "int64"), shape(sparse_indices)[1:]))
    new = with_inferred(cast(new_shape, "int64"), rx.prod(old))
    places = rx.sum(cast(sparse_indices, "int64") * _strides(old), 1)
    indices = cast(_coordinates(places, new, -1), dtype_of(sparse_indices))
    if shape(old) == shape(new) and is_static(new):  # then Relay does not look at the indices
        changes = rx.sum(rx.abs(old - new))
        indices = rx.where(changes > scalar(0, "int64"), indices, sparse_indices)
    return relax.Tuple([indices, cast(new, dtype_of(new_shape))])


@operator(
    "sparse_to_dense",
    "sparse_indices sparse_values default_value",
    forms={"output_shape": integers},
)
def _sparse_to_dense(
    sparse_indices: Expr, output_shape: Any, sparse_values: Expr, default_value: Any = 0
) -> Expr:
    sizes, (count, rank) = listed(output_shape), (*shape(sparse_indices), 1, 1)[:2]
    if sparse_indices.ty.ndim > 2 or rank != len(sizes):
        raise ValueError(f"each index needs {len(sizes)} coordinates")
    dense = rx.broadcast_to(cast(default_value, dtype_of(sparse_values)), sizes)
    places = reshaped(cast(sparse_indices, "int64"), [count, rank])
    return get_op("ScatterND")(dense, places, rx.broadcast_to(sparse_values, [count]))


@operator("segment_sum", 2, forms={"num_segments": integer})
def _segment_sum(data: Expr, segment_ids: Expr, num_segments: Any) -> Expr:
    """Rows that have no id are left out."""
    if segment_ids.ty.ndim != 1 or not data.ty.ndim:
        raise ValueError("it takes a vector with an id for each row of the data")
    (length,), rest = shape(segment_ids), shape(data)[1:]
    data = emit(reshaped(rx.strided_slice(data, [0], [0], [length]), [length, *rest]))
    totals = rx.zeros([num_segments, *rest], dtype_of(data))
    places = reshaped(cast(segment_ids, "int64"), [length, 1])
    return get_op("ScatterND")(totals, places, data, reduction="add")


@function("segment_sum")
def segment_sum(data: Any, segment_ids: Any, num_segments: Any = None) -> Any:
    """The sum of the rows of `data` for each segment; by default up to the largest that occurs."""
    count = num_segments or make("add", make("max", segment_ids).astype("int32"), 1)
    return make("segment_sum", data, segment_ids, count)


@operator("invert_permutation")
def _invert_permutation(data: Expr) -> Expr:
    if data.ty.ndim != 1 or "int" not in dtype_of(data):
        raise ValueError("it takes a vector of integers")
    places = counting(shape(data)[0], dtype_of(data))
    return get_op("ScatterElements")(places, cast(data, "int64"), places)


@operator("argwhere", measures=True)
def _argwhere(condition: Expr) -> Expr:
    places, count = fields(emit(get_op("PaddedNonZero")(condition)))
    found = get_op("Gather")(places, counting(measured(count)[0]), axis=1)
    return cast(rx.permute_dims(found), "int32")


@operator("unique", results=lambda attrs: 4 + bool(attrs["return_counts"]))
def _unique(data: Expr, sorted: bool = True, return_counts: bool = False) -> Expr:
    if data.ty.ndim != 1:
        raise ValueError("it takes a vector")
    (length,), take = shape(data), get_op("Gather")
    found = emit(get_op("PaddedUnique")(reshaped(data, [length, 1])))
    first, inverse, counts, count = (emit(each) for each in fields(found))
    first, inverse, counts = (emit(reshaped(each, [length])) for each in (first, inverse, counts))
    if not sorted:
        order = emit(
            in_order(rx.where(counting(length) < count, first, size_tensor([length])), 0, 1)[1]
        )
        first, counts = emit(take(first, order)), take(counts, order)
        inverse = take(in_order(order, 0, 1)[1], inverse)
    numbers = [first, inverse, count, *[counts] * bool(return_counts)]
    return relax.Tuple([take(data, first), *(cast(each, "int32") for each in numbers)])


@function("unique")
def unique(data: Any, is_sorted: bool = True, return_counts: bool = False) -> TupleWrapper:
    """The distinct values, their first places, each element's number among them, and how many
    there are; then, if asked, how often each occurs. Each vector is as long as `data`."""
    return TupleWrapper(make("unique", data, is_sorted, return_counts), 4 + bool(return_counts))


@operator("searchsorted", 2)
def _searchsorted(
    sorted_sequence: Expr, values: Expr, right: bool = False, dtype: str = "int32"
) -> Expr:
    """A binary search: each step settles one bit of the answer."""
    *batch, length = shape(sorted_sequence)
    if not isinstance(length, int) or (batch and tuple(batch) != shape(values)[:-1]):
        raise ValueError("it takes sequences of a fixed length: one, or one for each row of values")
    take = get_op("GatherElements" if batch else "Gather")
    found = rx.zeros(shape(values), "int32")
    for bit in reversed(range(length.bit_length())):
        tried = emit(rx.minimum(found + scalar(1 << bit, "int32"), scalar(length, "int32")))
        before = take(sorted_sequence, tried - scalar(1, "int32"), axis=len(batch))
        found = emit(rx.where(before <= values if right else before < values, tried, found))
    return cast(found, dtype)
