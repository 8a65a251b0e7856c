"""Operators on tensors that have room for a range of sizes, of which a run uses one.

`length` holds that size, and the attribute `size` says which of the run's sizes it is: a kernel
gets it when it is launched. Only the padding of a model makes these operators.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax, te, tirx

from op_strategies.kernels import needed
from op_strategies.kernels.copy.copying import LIMITS, TileSize, movable
from op_strategies.kernels.copy.routes import even_step
from op_strategies.kernels.copy.staging import Staging, carrier, grid, load, slot_bytes, store
from op_strategies.kernels.vector.declare import declare
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import minimum, piece
from op_strategies.platform import isa
from op_strategies.platform.dtypes import FLOATS, c0, itemsize, numpy_dtype
from op_strategies.platform.units import ceil_div, round_up
from op_strategies.prototype import (
    Attrs,
    Defined,
    OpStrategy,
    TensorDesc,
    Trait,
    Workload,
    constant,
    describe,
)
from op_strategies.prototype.axes import broadcasting, except_along
from op_strategies.prototype.bounds import Bound, along
from op_strategies.prototype.schema import builtin, schema

_MIN_TILE = 4096  # bytes; below, starting another core costs more than the copy


def _like_first(inputs: Sequence[TensorDesc], attrs: Attrs) -> TensorDesc:
    return TensorDesc(inputs[0].shape, inputs[0].dtype)


# Says that nothing needs `x` along `axis` from that size on. The partition removes it.
builtin(
    schema("MarkPadding(x: T) -> y: T", axis=int, size=int),
    Defined(_like_first, lambda builder, inputs, attrs: inputs[0]),
    traits=Trait.MOVES | Trait.MARKS,
    axes=broadcasting,
)

# A Where that gives the padding a value, so that what follows may count on it.
_SELECT = declare(
    "SelectValid",
    Defined(_like_first, lambda _, xs, attrs: relax.op.where(xs[1], xs[0], xs[2])),
    lambda x, is_valid, value: np.where(is_valid, x, value),
    lambda x, is_valid, value: tirx.Select(is_valid, x, value),
    traits=Trait.FILLS,
    inputs="x: T, is_valid, value: T",
)


def _filled(bb: relax.BlockBuilder, x: Any, length: Any, axis: int, value: float) -> relax.Expr:
    desc = describe(x)
    assert desc is not None
    axis, dtype = axis % len(desc.shape), numpy_dtype(desc.dtype)
    places = np.arange(desc.shape[axis], dtype="int32").reshape(
        -1, *[1] * len(desc.shape[axis + 1 :])
    )
    if math.isinf(value) and "float" not in desc.dtype:
        value = (
            value > 0
            if desc.dtype == "bool"
            else getattr(np.iinfo(dtype), "max" if value > 0 else "min")
        )
    is_valid = bb.emit(relax.op.less(constant(places), length))
    return bb.emit(_SELECT(x, is_valid, constant(np.array(value, dtype))))


def _fill(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    return _filled(bb, inputs[0], inputs[1], attrs["axis"], attrs["value"])


# An infinite value stands for the end of an integer type.
builtin(
    schema("FillPadding(x: T, length) -> y: T", axis=int, value=0.0),
    Defined(_like_first, _fill),
    expand=lambda bb, workload, inputs: _fill(bb, inputs, workload.attrs),
    traits=Trait.MOVES,
    axes=except_along("axis"),
)


def _hide(bb: relax.BlockBuilder, inputs: Sequence[Any], axis: int, saturates: bool) -> relax.Expr:
    """A chip that saturates has nothing below a masked score, so there the maximum goes first."""
    x = _filled(bb, inputs[0], inputs[1], axis, -math.inf)
    if not saturates:
        return x
    shifted = bb.emit(x - bb.emit(relax.op.max(x, axis, keepdims=True)))
    return _filled(bb, shifted, inputs[1], axis, -math.inf)


# For a softmax: each line, less some number, with padding that gets no weight.
builtin(
    schema("HidePadding(x: T, length) -> y: T", FLOATS, axis=int, size=int),
    Defined(_like_first, lambda bb, inputs, attrs: _hide(bb, inputs, attrs["axis"], False)),
    expand=lambda bb, w, inputs: _hide(bb, inputs, w.attrs["axis"], w.soc.saturates),
    traits=Trait.MOVES,
    axes=except_along("axis"),
)


def _legalize_append(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    axis = attrs["axis"]

    def append(cache: te.Tensor, new: te.Tensor, length: te.Tensor) -> te.Tensor:
        def element(*at: tirx.Expr) -> tirx.Expr:
            place = at[axis] - length[()].astype("int64")
            inside = tirx.max(tirx.min(place, new.shape[axis] - 1), 0)
            return tirx.Select(place < 0, cache[at], new[*at[:axis], inside, *at[axis + 1 :]])

        return te.compute(cache.shape, element)

    return bb.call_te(append, *inputs)


def _append(k: KernelBuilder, workload: Workload, tiling: TileSize) -> None:
    """Copies the valid part of `new` alone. The rest of the output is there already."""
    cache, new, axis = workload.input(0), workload.input(1), workload.attrs["axis"]
    inner, dtype = math.prod(new.shape[axis + 1 :]), carrier(new.dtype)
    outer, room, count = math.prod(new.shape[:axis]), cache.shape[axis], new.shape[axis]
    first = k.size(Bound(inner, room - count, workload.attrs["size"]))
    added = k.size(Bound(inner, count, workload.attrs["added"])) if count > 1 else 1
    lines = along(k.bounds, room * inner, outer)
    most = tiling.nbytes // itemsize(dtype)
    width = even_step(count * inner, most, c0(dtype))
    height = even_step(outer, min(most // round_up(width, c0(dtype)), isa.MAX_TILE_ROWS))
    staging = Staging(k)
    with grid(k, (ceil_div(outer, height), ceil_div(count * inner, width))) as (band, number):
        row, col = band * height, number * width
        cols = k.let(minimum(width, added * inner - col), "cols")
        with (
            k.when(cols > 0),
            needed.part(k, [lines], [row], [piece(band, height, outer)]) as (rows,),
        ):
            tile = staging.take("in", dtype, height, width).sized(rows, cols)
            load(k, tile, k.inputs[1], row * count * inner + col, [(rows, count * inner)])
            start = (row * room + first) * inner + col
            store(k, tile, k.outputs[0], start, [(rows, room * inner)])


def _append_tiles(workload: Workload) -> list[TileSize]:
    share = ceil_div(workload.input(1).nbytes, workload.soc.vector_cores)
    return [TileSize(min(max(share, _MIN_TILE), slot_bytes(workload.soc)))]


# Puts `new` behind the first `length` positions of `cache`. That is padding until then, so the
# kernel writes into the cache itself. It has room for both at their largest. `added` is the number
# of the size of `new`.
builtin(
    schema("Append(cache: T, new: T, length) -> result: T", axis=int, size=int, added=int),
    Defined(_like_first, _legalize_append),
    strategy=lambda workload: OpStrategy().add_kernel(
        _append, "append", tiling=_append_tiles, condition=movable
    ),
    flops=lambda node: 0,
    traits=Trait.MOVES | Trait.JOIN | Trait.APPENDS,
    axes=except_along("axis"),
    limits=LIMITS,
)
