"""Layer, RMS, instance and group normalisation. Variance is taken after the mean is subtracted."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tvm import relax, te, tirx, topi

from op_strategies.base.errors import AscendError
from op_strategies.cann import norms
from op_strategies.kernels.cube.expansion import Expansion
from op_strategies.kernels.vector.declare import evaluator
from op_strategies.kernels.vector.groups import groups_strategy
from op_strategies.kernels.vector.lines import Recipe, Statistic, variance
from op_strategies.kernels.vector.scalars import like
from op_strategies.kernels.vector.sweep import sweep_strategy
from op_strategies.platform.dtypes import FLOATS, numpy_dtype
from op_strategies.prototype import Attrs, Defined, Node, Stock, Trait, Workload
from op_strategies.prototype.axes import batch_only, except_from
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.schema import builtin, schema
from op_strategies.prototype.tensors import TensorDesc, constant


def _from_axis(axis: int, rank: int) -> tuple[int, ...]:
    return tuple(range(axis % rank, rank))


def _standardised(x: np.ndarray, axis: int, epsilon: float, centre: bool = True) -> Any:
    axes = _from_axis(axis, x.ndim)
    x = x - x.mean(axes, keepdims=True) if centre else x
    return x / np.sqrt(np.mean(x * x, axes, keepdims=True) + epsilon)


def _by_channel(x: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> Any:
    shape = (-1,) + (1,) * (x.ndim - 2)
    return x * scale.reshape(shape) + bias.reshape(shape)


def _recipe(node: Node, axis: int, centre: bool = True, addends: int = 1) -> Recipe:
    """For the axes from `axis` on, with the remaining inputs as scale and shift."""
    shape = node.input(0).shape
    axes = _from_axis(axis, len(shape))
    centring, squares = variance(math.prod(shape[axes[0] :]))
    scaling = replace(
        squares,
        finish=lambda total: tirx.rsqrt(squares.finish(total) + like(total, node.attrs["epsilon"])),
        update=tirx.Mul,
    )
    statistics: tuple[Statistic, ...] = (centring, scaling) if centre else (scaling,)
    affine = ("Mul", "Add")[: len(node.inputs) - addends]
    return Recipe(axes, statistics, addends, affine, node.input(addends).shape)


def _instance_recipe(workload: Workload) -> Recipe:
    _, channels, *pixels = workload.input(0).shape
    return replace(_recipe(workload, 2), affine_shape=(channels,) + (1,) * len(pixels))


def _first_of_last_axes(call: relax.Call) -> int | None:
    """The axis from which on the call normalises, if it scales and shifts as ONNX does."""
    attrs, rank = call.attrs, call.args[0].ty.ndim
    axes = [int(axis) % rank for axis in attrs.axes] if rank > 0 else []
    usual = getattr(attrs, "center", True) and getattr(attrs, "scale", True)
    return axes[0] if usual and axes and axes == list(range(axes[0], rank)) else None


def _read_layer(call: relax.Call) -> Mapping[str, Any] | None:
    axis = _first_of_last_axes(call)
    return None if axis is None else {"axis": axis, "epsilon": call.attrs.epsilon}


def _read_instance(call: relax.Call) -> Mapping[str, Any] | None:
    usual = _first_of_last_axes(call) == 2 and call.attrs.channel_axis == 1
    return {"epsilon": call.attrs.epsilon} if usual else None


def _read_group(call: relax.Call) -> Mapping[str, Any] | None:
    attrs = _read_instance(call)
    return attrs and {**attrs, "num_groups": call.attrs.num_groups}


def _standardised_te(x: te.Tensor, axes: Sequence[int], epsilon: float, centre: bool) -> te.Tensor:
    dtype = str(x.dtype)
    count = math.prod((x.shape[axis] for axis in axes), start=tirx.const(1, "int64")).astype(dtype)

    def mean(values: te.Tensor) -> te.Tensor:
        return topi.sum(values, list(axes), keepdims=True) / count

    x = x - mean(x) if centre else x
    return x / topi.sqrt(mean(x * x) + tirx.const(epsilon, dtype))


def _legalize(builder: relax.BlockBuilder, call: relax.Call) -> relax.Expr:
    """TVM's own norms take only float16 and float32."""
    attrs, rank = call.attrs, call.args[0].ty.ndim
    axes = [int(axis) % rank for axis in attrs.axes]
    factor_axes = [attrs.channel_axis % rank] if hasattr(attrs, "channel_axis") else axes

    def norm(x: te.Tensor, scale: te.Tensor, shift: te.Tensor | None = None) -> te.Tensor:
        if groups := getattr(attrs, "num_groups", None):
            (at,), sizes = factor_axes, list(x.shape)
            grouped = topi.reshape(x, [*sizes[:at], groups, sizes[at] // groups, *sizes[at + 1 :]])
            within = [at + 1, *(axis + (axis > at) for axis in axes)]
            y = topi.reshape(_standardised_te(grouped, within, attrs.epsilon, True), sizes)
        else:
            y = _standardised_te(x, axes, attrs.epsilon, centre=shift is not None)

        def element(*index: tirx.Var) -> tirx.Expr:
            value, place = y[index], tuple(index[axis] for axis in factor_axes)
            if getattr(attrs, "scale", True):
                value *= scale[place]
            return value + shift[place] if shift is not None and attrs.center else value

        return te.compute(x.shape, element)

    return builder.call_te(norm, *call.args)


def _stock(name: str, read: Callable[[relax.Call], Any], **fixed: int) -> Stock:
    def make(x: relax.Expr, *factors: relax.Expr, axis: int = 2, **attrs: Any) -> relax.Expr:
        # A negative axis needs no rank, so it serves calls that are not typed yet.
        axes = list(range(axis, 0 if axis < 0 else x.ty.ndim))
        return getattr(relax.op.nn, name)(x, *factors, axes=axes, **attrs, **fixed)

    return Stock(f"relax.nn.{name}", make, read, legalize=_legalize)


def _over_rms(out: OnnxWriter, x: str, dtype: str) -> str:
    axes = _from_axis(out.attrs["axis"], len(out.desc().shape))
    power = out.reduced("ReduceMean", out.op("Mul", x, x), axes)
    guarded = out.op("Add", power, out.constant(out.attrs["epsilon"], dtype))
    return out.op("Div", x, out.op("Sqrt", guarded))


def _layer_norm_form(out: OnnxWriter, x: str, *affine: str) -> str:
    if out.fit_attributes("epsilon"):
        return out.op("LayerNormalization", x, *affine, **out.attrs)
    mean = out.reduced("ReduceMean", x, _from_axis(out.attrs["axis"], len(out.desc().shape)))
    y = out.op("Mul", _over_rms(out, out.op("Sub", x, mean), out.desc().dtype), affine[0])
    return out.op("Add", y, affine[1]) if any(affine[1:]) else y


_norm = partial(builtin, traits=Trait.LAYER | Trait.ACCUMULATES)

LAYER_NORM = _norm(
    schema("LayerNormalization(X: T, Scale: T, B: T) -> Y: T", FLOATS, axis=-1, epsilon=1e-5),
    _stock("layer_norm", _read_layer),
    evaluate=evaluator(lambda x, scale, b, **attrs: _standardised(x, **attrs) * scale + b),
    axes=except_from("axis"),
    slices=True,
    strategy=sweep_strategy(lambda workload: _recipe(workload, workload.attrs["axis"])),
    cann=norms.LAYER_NORM,
    onnx_form=_layer_norm_form,
)
_norm(
    schema("RMSNormalization(X: T, scale: T) -> Y: T", FLOATS, axis=-1, epsilon=1e-5),
    _stock("rms_norm", _read_layer),
    cann=norms.RMS_NORM,
    evaluate=evaluator(lambda x, scale, **attrs: _standardised(x, **attrs, centre=False) * scale),
    axes=except_from("axis"),
    slices=True,
    strategy=sweep_strategy(lambda w: _recipe(w, w.attrs["axis"], centre=False)),
    onnx_form=lambda out, x, s: out.op("Mul", out.in_float32(x, partial(_over_rms, out)), s),
)
INSTANCE_NORM = _norm(
    schema("InstanceNormalization(X: T, scale: T, B: T) -> Y: T", FLOATS, epsilon=1e-5),
    _stock("instance_norm", _read_instance, channel_axis=1),
    evaluate=evaluator(lambda x, s, b, epsilon: _by_channel(_standardised(x, 2, epsilon), s, b)),
    axes=batch_only,
    slices=True,
    strategy=sweep_strategy(_instance_recipe),
    cann=norms.INSTANCE_NORM,
)


def _group_norm(x: np.ndarray, scale: Any, bias: Any, num_groups: int, epsilon: float) -> Any:
    groups = _standardised(x.reshape(len(x), num_groups, -1), 2, epsilon)
    return _by_channel(groups.reshape(x.shape), scale, bias)


def _expand_groups(
    bb: relax.BlockBuilder, workload: Workload, inputs: Operands
) -> relax.Expr | None:
    """Each small group is one instance; scale and shift follow by channel."""
    data, count = workload.input(0), workload.attrs["num_groups"]
    if data.dtype not in FLOATS:
        return None
    batch, channels, *pixels = data.shape
    scale, bias = (Expansion(bb).reshape(x, channels, *[1] * len(pixels)) for x in inputs[1:])
    neutral = (constant(np.full(count, value, numpy_dtype(data.dtype))) for value in (1, 0))
    groups = bb.emit(relax.op.reshape(inputs[0], (batch, count, data.size // batch // count)))
    groups = bb.emit(INSTANCE_NORM(groups, *neutral, epsilon=workload.attrs["epsilon"]))
    return bb.emit(bb.emit(relax.op.reshape(groups, data.shape)) * scale) + bias


def _group_norm_form(out: OnnxWriter, x: str, scale: str, bias: str) -> str:
    """Before opset 21, the standard's operator scales groups and not channels."""
    groups = out.attrs["num_groups"]
    grouped = out.op("Reshape", x, out.constant([0, groups, -1], "int64"))
    ones, zeros = (out.like([value] * groups) for value in (1, 0))
    y = out.op("InstanceNormalization", grouped, ones, zeros, epsilon=out.attrs["epsilon"])
    y = out.op("Mul", out.op("Reshape", y, out.op("Shape", x)), out.per_channel(scale))
    return out.op("Add", y, out.per_channel(bias))


_norm(
    schema(
        "GroupNormalization(X: T, scale: T, bias: T) -> Y: T", FLOATS, num_groups=int, epsilon=1e-5
    ),
    _stock("group_norm", _read_group, channel_axis=1),
    evaluate=evaluator(_group_norm),
    strategy=groups_strategy,
    expand=_expand_groups,
    axes=batch_only,
    onnx_form=_group_norm_form,
)


def _infer_add_layer_norm(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    x, residual, *factors = inputs
    if not -len(x.shape) <= attrs["axis"] < len(x.shape):
        raise AscendError(f"AddLayerNorm: {x} has no axis {attrs['axis']}.")
    line = x.shape[attrs["axis"] :]
    for desc, shape in ((residual, x.shape), *((factor, line) for factor in factors)):
        if (str(desc.shape), desc.dtype) != (str(shape), x.dtype):
            needed = TensorDesc(shape, x.dtype)
            raise AscendError(f"AddLayerNorm of {x} needs {needed}, not {desc}.")
    return TensorDesc(x.shape, x.dtype)


_norm(
    schema(
        "AddLayerNorm(X: T, residual: T, Scale: T, B: T) -> Y: T", FLOATS, axis=-1, epsilon=1e-5
    ),
    Defined(
        _infer_add_layer_norm,
        lambda bb, inputs, attrs: LAYER_NORM(bb.emit(inputs[0] + inputs[1]), *inputs[2:], **attrs),
    ),
    evaluate=evaluator(lambda x, y, scale, b, **attrs: _standardised(x + y, **attrs) * scale + b),
    axes=except_from("axis"),
    slices=True,
    strategy=sweep_strategy(lambda workload: _recipe(workload, workload.attrs["axis"], addends=2)),
    onnx_form=lambda out, x, other, *rest: _layer_norm_form(out, out.op("Add", x, other), *rest),
)
