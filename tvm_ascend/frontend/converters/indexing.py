"""Operators that pick or place elements by index, or by a test of their values."""

import functools
import math
from typing import Any

import numpy as np

from tvm_ascend.frontend.blocks import read_block, write_block
from tvm_ascend.frontend.converters.windows import window
from tvm_ascend.frontend.sizes import counted, entries, ints, sizes
from tvm_ascend.frontend.symbolic import is_static, normal_axis, product
from tvm_ascend.frontend.table import converter, direct
from tvm_ascend.frontend.tensor import Tensor, arange, from_sizes, full, op, several, tensor, where

converter("Gather")(lambda x, indices, *, axis: x.take(indices, axis))
direct("GatherElements", "Det")


@converter("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    block = None if batch_dims else read_block(x, indices)
    return block or op("GatherND", x, indices, batch_dims=batch_dims)


def _scatter(op_type: str, x: Tensor, indices: Tensor, updates: Tensor, **attrs: Any) -> Tensor:
    is_assigned = op_type == "ScatterND" and attrs.get("reduction", "none") == "none"
    if is_assigned and (block := write_block(x, indices, updates)):
        return block
    if attrs.get("reduction") != "mean":
        return op(op_type, x, indices, updates, **attrs)
    attrs["reduction"] = "add"
    wide = "float64" if x.is_float else "uint64" if x.dtype == "uint64" else "int64"
    sums = op(op_type, x.cast(wide), indices, updates.cast(wide), **attrs)
    ones = full(x.shape, 1, wide), indices, full(updates.shape, 1, wide)
    counts = op(op_type, *ones, **attrs)
    return op("Div" if x.is_float else "FloorDiv", sums, counts).cast(x.dtype)


converter("ScatterElements", "Scatter")(functools.partial(_scatter, "ScatterElements"))
converter("ScatterND")(functools.partial(_scatter, "ScatterND"))


@converter("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    axis = cache.axis(axis)
    places = arange(update.shape[axis]).along(axis, cache.rank)
    places = places if starts is None else places + starts.along(0, cache.rank)
    if mode == "circular":
        places = op("FloorMod", places, from_sizes(cache.shape[axis]))
    return op("ScatterElements", cache, places.expand(*update.shape), update, axis=axis)


@converter("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    lengths.require_shape("sequence_lens", x.shape[x.axis(batch_axis)])
    steps = arange(x.shape[x.axis(time_axis)]).along(time_axis, x.rank)
    ends = lengths.along(batch_axis, x.rank)
    places = where(steps < ends, ends - 1 - steps, steps)
    return op("GatherElements", x, places.expand(*x.shape), axis=time_axis)


@converter("OneHot", deciding=[1])
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    (count,) = sizes(depth.cast("int64"))
    axis, indices = normal_axis(axis, indices.rank + 1), indices.cast("int64")
    indices = where(indices < 0, indices + from_sizes(count), indices).unsqueeze(axis)
    is_hot = indices.equals(arange(count).along(axis, indices.rank))
    return where(is_hot, values.at(0, 1), values.at(0, 0))


@converter("Col2Im", deciding=[1, 2])
def columns_to_image(x: Tensor, image: Tensor, block: Tensor, **geometry: Any) -> Tensor:
    shape = ints(image)
    places = window(shape, ints(block), **geometry).flat_places()
    area, (positions, taps) = math.prod(shape), places.shape
    columns = x.reshape(x.shape[0], x.shape[1] // taps, taps * positions)
    # What falls on the padding goes to the index -1, one element beyond the image.
    canvas = full((*columns.shape[:2], area + 1), 0, x.dtype)
    indices = tensor(places.T.ravel()).expand(*columns.shape)
    summed = op("ScatterElements", canvas, indices, columns, axis=2, reduction="add")
    return summed.slice(2, 0, area).reshape(*columns.shape[:2], *shape)


@converter("TopK", deciding=[1])
def top_k(x: Tensor, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Tensor, ...]:
    k = tensor(k, "int64")
    (count,) = entries(k)
    if is_static((count, x.shape[axis])):
        return tuple(several("TopK", x, k=count, axis=axis, largest=largest))
    places = arange(sizes(k)[0])
    return tuple(y.take(places, axis) for y in several("TopK", x, axis=axis, largest=largest))


@converter("NonZero")
def non_zero(x: Tensor) -> Tensor:
    x = x if x.rank else x.unsqueeze(0)
    if x.array is not None:
        return tensor(np.array(np.nonzero(x.array)), "int64")
    places, count = several("PaddedNonZero", x)
    return places.slice(1, 0, counted(count)[0])


@converter("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    places = non_zero(condition).at(0, 0)
    return x.reshape(-1).take(places) if axis is None else x.take(places, axis)


@converter("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, x.axis(axis))
    rows = x.move_axis(axis, 0)
    first, inverse, counts, count = several(
        "PaddedUnique", rows.reshape(rows.shape[0], product(rows.shape[1:]))
    )
    (length,) = counted(count)
    first, counts = first.slice(0, 0, length), counts.slice(0, 0, length)
    if not sorted:
        first, order = several("TopK", first, largest=0)
        counts, inverse = counts.take(order), several("TopK", order, largest=0)[1].take(inverse)
    return x.take(first, axis), first, inverse, counts


@converter("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    limits = [
        tensor(default, dtype) if given is None or given.is_empty else given.reshape()
        for given, default, dtype in (
            (most, 0, "int64"),
            (overlap, 0, "float32"),
            (least_score, -np.inf, "float32"),
        )
    ]
    chosen, count = several(
        "PaddedNonMaxSuppression", boxes, scores, *limits, center_point_box=center_point_box
    )
    return chosen.slice(0, 0, counted(count)[0])
