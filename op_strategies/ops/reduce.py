"""Reductions over any axes, global average pooling, ArgMax and ArgMin."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.cann.reductions import GLOBAL_AVERAGE_POOL, REDUCTIONS
from op_strategies.kernels.vector.declare import evaluator
from op_strategies.kernels.vector.lines import (
    POSITION,
    Recipe,
    Statistic,
    mean,
    runs,
    unchanged,
    variance,
)
from op_strategies.kernels.vector.scalars import cast, like
from op_strategies.kernels.vector.sweep import sweep_strategy
from op_strategies.ops.cumsum import CUMSUM
from op_strategies.platform.dtypes import FLOATS
from op_strategies.platform.isa import F32, I32, I64
from op_strategies.prototype import Cann, Stock, Trait, Workload
from op_strategies.prototype.axes import batch_only, reducing
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.schema import builtin, schema

_op = relax.op
_ORDERED = (*FLOATS, "int8", "uint8", "int32")


def _read_axes(call: relax.Call) -> Mapping[str, Any] | None:
    if (rank := call.args[0].ty.ndim) < 0:
        return None
    axes = range(rank) if call.attrs.axis is None else (int(a) % rank for a in call.attrs.axis)
    return {"axes": sorted(axes), "keepdims": int(call.attrs.keepdims)}


def _accumulating_form(out: OnnxWriter, x: str) -> str | None:
    """We sum bfloat16 in float32. The standard leaves that open, and 8 bits soon stop adding up."""
    if out.desc().dtype != "bfloat16":
        return None
    return out.in_float32(x, lambda x, _: out.reduced(out.op_type, x, **out.attrs))


def _last_total(bb: relax.BlockBuilder, x: relax.Expr, axes: Sequence[int]) -> relax.Expr:
    """The sum over adjacent axes as the end of a running one, which can carry between words."""
    shape = [int(size) for size in x.ty.shape]
    length = math.prod(shape[axis] for axis in axes)
    lines = bb.emit(_op.reshape(x, (math.prod(shape[: axes[0]]), length, -1)))
    last = _op.strided_slice(CUMSUM(lines, axis=1), [1], [length - 1], [length])
    return _op.reshape(last, [1 if axis in axes else size for axis, size in enumerate(shape)])


def _reduction(
    op_type: str,
    make: Callable[..., relax.Expr],
    function: Callable[..., Any],
    dtypes: Sequence[str],
    statistics: str | Callable[[int], tuple[Statistic, ...]],  # a reduction, or those of a length
    traits: Trait,
    in_turn: bool = True,  # whether reducing the axes one after another gives the same
    onnx_form: Callable[..., str | None] = _accumulating_form,
) -> None:
    steps = statistics if callable(statistics) else lambda length: (Statistic(statistics),)
    accumulates = Trait.ACCUMULATES in traits

    def recipe(workload: Workload) -> Recipe:
        axes = workload.attrs["axes"]
        return Recipe(axes, steps(math.prod(workload.input(0).shape[a] for a in axes)))

    def expand(bb: relax.BlockBuilder, workload: Workload, inputs: Operands) -> relax.Expr | None:
        data, value = workload.input(0), inputs[0]
        groups = runs(data.shape, workload.attrs["axes"])
        if data.dtype == I64 and I64 in dtypes:
            if not workload.soc.converts(I32, F32):
                return None
            for axes in groups:
                value = bb.emit(_last_total(bb, value, axes))
            return relax.op.reshape(value, workload.output.shape)
        if len(groups) < 2 or data.dtype not in dtypes:
            return None
        widens = data.dtype.endswith("float16") and accumulates
        value = bb.emit(relax.op.astype(value, "float32")) if widens else value
        for axes in reversed(groups):
            value = bb.emit(make(value, list(axes), keepdims=True))
        value = bb.emit(relax.op.astype(value, data.dtype)) if widens else value
        return relax.op.reshape(value, workload.output.shape)

    builtin(
        schema(f"{op_type}(data: T) -> reduced: T", dtypes, axes=list[int] | None, keepdims=1),
        Stock(
            make(relax.Var("x")).op.name,
            lambda x, axes, keepdims: make(x, axes and list(axes), bool(keepdims)),
            _read_axes,
        ),
        evaluate=evaluator(lambda x, axes, keepdims: function(x, axes, keepdims=bool(keepdims))),
        strategy=sweep_strategy(recipe),
        expand=expand if in_turn else None,
        axes=reducing("axes"),
        slices=True,
        limits="" if in_turn else "adjacent axes",
        traits=traits,
        cann=REDUCTIONS.get(op_type, Cann()),
        onnx_form=onnx_form if accumulates else None,
    )


def _extreme(function: Callable[..., Any], side: int) -> Callable[..., Any]:
    """NumPy's max or min, with ONNX's result for no elements."""

    def extreme(x: np.ndarray, axes: Any, keepdims: bool) -> Any:
        whole = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        ends = (whole.min, whole.max) if whole else (-np.inf, np.inf)
        initial = bool(side) if x.dtype == bool else ends[side]
        return function(x, axes, keepdims=keepdims, initial=initial)

    return extreme


def _variance_form(out: OnnxWriter, x: str) -> str:
    def variance(x: str, _dtype: str) -> str:
        centred = out.op("Sub", x, out.reduced("ReduceMean", x, out.attrs["axes"]))
        return out.reduced("ReduceMean", out.op("Mul", centred, centred), **out.attrs)

    return out.in_float32(x, variance)


_SUMMED, _SUMS = (*FLOATS, "int32"), Trait.MIXES | Trait.ACCUMULATES
_reduction("ReduceSum", _op.sum, np.sum, (*_SUMMED, I64), "sum", _SUMS)
_reduction("ReduceProd", _op.prod, np.prod, _SUMMED, "prod", Trait.ACCUMULATES)
_reduction("ReduceMax", _op.max, _extreme(np.max, 0), _ORDERED, "max", Trait.MIXES)
_reduction("ReduceMin", _op.min, _extreme(np.min, 1), _ORDERED, "min", Trait.MIXES)
_reduction("ReduceMean", _op.mean, np.mean, FLOATS, lambda n: (mean(n),), _SUMS)
_reduction(
    "ReduceVariance",
    _op.variance,
    np.var,
    FLOATS,
    variance,
    Trait.ACCUMULATES,
    in_turn=False,
    onnx_form=_variance_form,
)


def _read_global_pool(call: relax.Call) -> Mapping[str, Any] | None:
    sizes, layouts = call.attrs.output_size, {call.attrs.layout, call.attrs.out_layout}
    is_global = sizes is not None and all(int(size) == 1 for size in sizes)
    return {} if is_global and layouts in ({"NCW"}, {"NCHW"}, {"NCDHW"}) else None


builtin(
    schema("GlobalAveragePool(X: T) -> Y: T", FLOATS),
    Stock(
        tuple(f"relax.nn.adaptive_avg_pool{rank}d" for rank in (1, 2, 3)),
        lambda x: _op.mean(x, list(range(2, x.ty.ndim)), keepdims=True),
        _read_global_pool,
    ),
    evaluate=evaluator(lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True)),
    expand=lambda bb, workload, inputs: workload.op(*inputs),
    cann=GLOBAL_AVERAGE_POOL,
    axes=batch_only,
    slices=True,
    traits=Trait.POOL | Trait.MIXES | Trait.ACCUMULATES,
)


def _position(op_type: str, name: str, extreme: str) -> None:
    make, function = getattr(_op, name), getattr(np, name)

    def recipe(workload: Workload) -> Recipe:
        """The least position that holds the extreme value, or a NaN."""
        shape, axis = workload.input(0).shape, workload.attrs["axis"]
        axes = tuple(range(len(shape))) if axis is None else (axis % len(shape),)
        length = math.prod(shape[axis] for axis in axes)
        is_float, saturates = workload.input(0).dtype in FLOATS, workload.soc.saturates

        def marked(x: tirx.Expr, best: tirx.Expr) -> tirx.Expr:
            position = cast(POSITION, str(x.ty))
            # Where a chip saturates, the extreme of infinities falls short of them.
            reaches = (tirx.GE if extreme == "max" else tirx.LE) if str(x.ty) in FLOATS else tirx.EQ
            mark = tirx.Select(reaches(x, best), position, like(x, length))
            has_nan = is_float and not saturates
            return tirx.Select(tirx.EQ(x, x), mark, position) if has_nan else mark

        def or_first(least: tirx.Expr) -> tirx.Expr:
            """There, nothing reaches the extreme of a line that is all the opposite infinity."""
            return tirx.Select(tirx.EQ(least, like(least, length)), like(least, 0), least)

        first = Statistic("min", finish=or_first if is_float and saturates else unchanged)
        return Recipe(axes, (Statistic(extreme, update=marked), first), locates=True)

    builtin(
        schema(f"{op_type}(data: T) -> reduced", _ORDERED, axis=0, keepdims=1),
        Stock(
            f"relax.{name}",
            lambda x, axis, keepdims: make(x, axis, bool(keepdims)),
            lambda call: {"axis": call.attrs.axis, "keepdims": int(call.attrs.keepdims)},
        ),
        evaluate=evaluator(lambda x, axis, keepdims: function(x, axis, keepdims=bool(keepdims))),
        strategy=sweep_strategy(recipe),
        axes=reducing("axis"),
        cann=REDUCTIONS[op_type],
        traits=Trait.RANKS,
        limits="at most 2^24 elements along the axis",
    )


_position("ArgMax", "argmax", "max")
_position("ArgMin", "argmin", "min")
