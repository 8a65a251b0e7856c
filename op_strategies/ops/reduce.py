"""Reductions over any axes, global average pooling, ArgMax and ArgMin."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relax

from op_strategies.kernels.vector.declare import evaluator
from op_strategies.kernels.vector.lines import Recipe, Statistic, mean, runs, variance
from op_strategies.kernels.vector.sweep import sweep_strategy
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Attr, Cann, Port, Stock, Trait, Workload, constant
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.registry import builtin

_ORDERED = (*FLOATS, "int8", "uint8", "int32")
_EXACT_POSITIONS = 2**24  # in float32


def _read_axes(call: relax.Call) -> Mapping[str, Any] | None:
    if (rank := call.args[0].ty.ndim) < 0:
        return None
    axes = range(rank) if call.attrs.axis is None else (int(a) % rank for a in call.attrs.axis)
    return {"axes": sorted(axes), "keepdims": int(call.attrs.keepdims)}


def _reduction(
    op_type: str,
    make: Callable[..., relax.Expr],
    function: Callable[..., Any],
    dtypes: Sequence[str],
    statistics: Callable[[int], tuple[Statistic, ...]],
    in_turn: bool = True,  # whether reducing the axes one after another gives the same
    **fields: Any,
) -> None:
    def recipe(workload: Workload) -> Recipe:
        axes = workload.attrs["axes"]
        return Recipe(axes, statistics(math.prod(workload.input(0).shape[a] for a in axes)))

    def expand(bb: relax.BlockBuilder, workload: Workload, inputs: Operands) -> relax.Expr | None:
        data, value = workload.input(0), inputs[0]
        groups = runs(data.shape, workload.attrs["axes"])
        if len(groups) < 2 or data.dtype not in dtypes:
            return None
        widens = data.dtype.endswith("float16") and statistics(1)[0].reduction in ("sum", "prod")
        value = bb.emit(relax.op.astype(value, "float32")) if widens else value
        for axes in reversed(groups):
            value = bb.emit(make(value, list(axes), keepdims=True))
        value = bb.emit(relax.op.astype(value, data.dtype)) if widens else value
        return relax.op.reshape(value, workload.output.shape)

    builtin(
        op_type,
        inputs=[Port("data", dtypes)],
        outputs=[Port("reduced", follow="data")],
        attrs=[Attr("axes", "list_int"), Attr("keepdims", "int", 1)],
        binding=Stock(
            make(relax.Var("x")).op.name,
            lambda x, axes, keepdims: make(x, axes and list(axes), bool(keepdims)),
            _read_axes,
        ),
        evaluate=evaluator(lambda x, axes, keepdims: function(x, axes, keepdims=bool(keepdims))),
        strategy=sweep_strategy(recipe),
        expand=expand if in_turn else None,
        limits="" if in_turn else "adjacent axes",
        **fields,
    )


def _extreme(function: Callable[..., Any], side: int) -> Callable[..., Any]:
    """NumPy's max or min, with ONNX's result for no elements."""

    def extreme(x: np.ndarray, axes: Any, keepdims: bool) -> Any:
        whole = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        ends = (whole.min, whole.max) if whole else (-np.inf, np.inf)
        initial = bool(side) if x.dtype == bool else ends[side]
        return function(x, axes, keepdims=keepdims, initial=initial)

    return extreme


_op = relax.op


def _accumulating_form(out: OnnxWriter, x: str) -> str | None:
    """We sum bfloat16 in float32. The standard leaves that open, and 8 bits soon stop adding up."""
    if out.desc().dtype != "bfloat16":
        return None
    return out.in_float32(x, lambda x, _: out.reduced(out.op_type, x, **out.attrs))


def _variance_form(out: OnnxWriter, x: str) -> str:
    def variance(x: str, _dtype: str) -> str:
        centred = out.op("Sub", x, out.reduced("ReduceMean", x, out.attrs["axes"]))
        return out.reduced("ReduceMean", out.op("Mul", centred, centred), **out.attrs)

    return out.in_float32(x, variance)


_reduction(
    "ReduceSum",
    _op.sum,
    np.sum,
    (*FLOATS, "int32"),
    lambda n: (Statistic("sum"),),
    traits=Trait.MIXES | Trait.ACCUMULATES,
    cann=Cann(["ReduceSumD"], {"keep_dims": "keepdims"}),
    onnx_form=_accumulating_form,
)
_reduction(
    "ReduceProd",
    _op.prod,
    np.prod,
    (*FLOATS, "int32"),
    lambda n: (Statistic("prod"),),
    traits=Trait.ACCUMULATES,
    onnx_form=_accumulating_form,
)
_reduction(
    "ReduceMax",
    _op.max,
    _extreme(np.max, 0),
    _ORDERED,
    lambda n: (Statistic("max"),),
    traits=Trait.MIXES,
)
_reduction(
    "ReduceMin",
    _op.min,
    _extreme(np.min, 1),
    _ORDERED,
    lambda n: (Statistic("min"),),
    traits=Trait.MIXES,
)
_reduction(
    "ReduceMean",
    _op.mean,
    np.mean,
    FLOATS,
    lambda n: (mean(n),),
    traits=Trait.MIXES | Trait.ACCUMULATES,
    cann=Cann(["ReduceMeanD"], {"keep_dims": "keepdims"}),
    onnx_form=_accumulating_form,
)
_reduction(
    "ReduceVariance",
    _op.variance,
    np.var,
    FLOATS,
    variance,
    in_turn=False,
    traits=Trait.ACCUMULATES,
    onnx_form=_variance_form,
)


def _read_global_pool(call: relax.Call) -> Mapping[str, Any] | None:
    sizes, layouts = call.attrs.output_size, {call.attrs.layout, call.attrs.out_layout}
    is_global = sizes is not None and all(int(size) == 1 for size in sizes)
    return {} if is_global and layouts in ({"NCW"}, {"NCHW"}, {"NCDHW"}) else None


def _pixels(rank: int) -> list[int]:
    return list(range(2, rank))


builtin(
    "GlobalAveragePool",
    inputs=[Port("X", FLOATS)],
    outputs=[Port("Y", follow="X")],
    binding=Stock(
        tuple(f"relax.nn.adaptive_avg_pool{rank}d" for rank in (1, 2, 3)),
        lambda x: _op.mean(x, _pixels(x.ty.ndim), keepdims=True),
        _read_global_pool,
    ),
    evaluate=evaluator(lambda x: x.mean(tuple(_pixels(x.ndim)), keepdims=True)),
    expand=lambda bb, workload, inputs: workload.op(*inputs),
    traits=Trait.POOL | Trait.MIXES | Trait.ACCUMULATES,
)


def _position(
    op_type: str,
    make: Callable[..., relax.Expr],
    function: Callable[..., Any],
    extreme: Callable[..., relax.Expr],
) -> None:
    def expand(bb: relax.BlockBuilder, workload: Workload, inputs: Operands) -> relax.Expr | None:
        """The least position that holds the extreme value, or a NaN."""
        x, shape, axis = inputs[0], workload.input(0).shape, workload.attrs["axis"]
        dtype = workload.input(0).dtype
        if axis is None:
            shape, axis = (math.prod(shape),), 0
        if dtype not in _ORDERED or shape[axis] > _EXACT_POSITIONS:
            return None
        if dtype == "bfloat16" and not workload.soc.has_bfloat16:
            return None
        x = x if shape == workload.input(0).shape else bb.emit(_op.reshape(x, shape))
        found = bb.emit(_op.equal(x, bb.emit(extreme(x, [axis], keepdims=True))))
        if dtype in FLOATS:
            found = bb.emit(_op.logical_or(found, bb.emit(_op.isnan(x))))
        along = (shape[axis],) + (1,) * (len(shape) - 1 - axis % len(shape))
        positions = constant(np.arange(shape[axis], dtype="float32").reshape(along))
        # Where a chip saturates, the maximum of infinities equals none of them.
        marked = bb.emit(_op.where(found, positions, constant(np.float32(shape[axis] - 1))))
        first = bb.emit(_op.astype(bb.emit(_op.min(marked, [axis])), workload.output.dtype))
        return _op.reshape(first, workload.output.shape)

    builtin(
        op_type,
        inputs=[Port("data", _ORDERED)],
        outputs=[Port("reduced")],
        attrs=[Attr("axis", "int", 0), Attr("keepdims", "int", 1)],
        binding=Stock(
            make(relax.Var("x")).op.name,
            lambda x, axis, keepdims: make(x, axis, bool(keepdims)),
            lambda call: {"axis": call.attrs.axis, "keepdims": int(call.attrs.keepdims)},
        ),
        evaluate=evaluator(lambda x, axis, keepdims: function(x, axis, keepdims=bool(keepdims))),
        expand=expand,
        traits=Trait.RANKS,
        limits="at most 2^24 elements along the axis",
    )


_position("ArgMax", _op.argmax, np.argmax, _op.max)
_position("ArgMin", _op.argmin, np.argmin, _op.min)
