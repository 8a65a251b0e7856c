"""Layer, RMS, instance and group normalisation. Variance is taken after the mean is subtracted."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.kernels.vector.declare import evaluator
from op_strategies.kernels.vector.lines import Recipe, Statistic, variance
from op_strategies.kernels.vector.scalars import like
from op_strategies.kernels.vector.sweep import sweep_strategy
from op_strategies.platform.dtypes import FLOATS, numpy_dtype
from op_strategies.prototype import (
    Attr,
    Attrs,
    Defined,
    Node,
    OpDef,
    Port,
    Stock,
    TensorDesc,
    Workload,
    array_of,
    constant,
    register,
)
from op_strategies.prototype.binding import Binding
from op_strategies.prototype.opdef import Operands

_nn = relax.op.nn
_AXIS, _EPSILON = Attr("axis", "int", -1), Attr("epsilon", "float", 1e-5)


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


def _axes_of(x: relax.Expr, axis: int) -> list[int]:
    """A negative axis needs no rank, so it serves calls that are not typed yet."""
    return list(range(axis, 0 if axis < 0 else x.ty.ndim))


def _norm(
    op_type: str,
    inputs: Sequence[str],
    attrs: Sequence[Attr],
    binding: Binding,
    function: Callable[..., Any],
    **more: Any,
) -> OpDef:
    ports = [Port("X", FLOATS), *(Port(name, follow="X") for name in inputs)]
    outputs, evaluate = [Port("Y", follow="X")], evaluator(function)
    return register(OpDef(op_type, ports, outputs, binding, attrs, evaluate, **more))


LAYER_NORM = _norm(
    "LayerNormalization",
    ("Scale", "B"),
    (_AXIS, _EPSILON),
    Stock(
        "relax.nn.layer_norm",
        lambda x, scale, b, axis, epsilon: _nn.layer_norm(x, scale, b, _axes_of(x, axis), epsilon),
        _read_layer,
    ),
    lambda x, scale, b, axis, epsilon: _standardised(x, axis, epsilon) * scale + b,
    strategy=sweep_strategy(lambda workload: _recipe(workload, workload.attrs["axis"])),
)

_norm(
    "RMSNormalization",
    ("scale",),
    (_AXIS, _EPSILON),
    Stock(
        "relax.nn.rms_norm",
        lambda x, scale, axis, epsilon: _nn.rms_norm(x, scale, _axes_of(x, axis), epsilon),
        _read_layer,
    ),
    lambda x, scale, axis, epsilon: _standardised(x, axis, epsilon, centre=False) * scale,
    strategy=sweep_strategy(lambda w: _recipe(w, w.attrs["axis"], centre=False)),
)

INSTANCE_NORM = _norm(
    "InstanceNormalization",
    ("scale", "B"),
    (_EPSILON,),
    Stock(
        "relax.nn.instance_norm",
        lambda x, scale, b, epsilon: _nn.instance_norm(x, scale, b, 1, _axes_of(x, 2), epsilon),
        _read_instance,
    ),
    lambda x, scale, b, epsilon: _by_channel(_standardised(x, 2, epsilon), scale, b),
    strategy=sweep_strategy(_instance_recipe),
)


def _group_norm(x: np.ndarray, scale: Any, bias: Any, num_groups: int, epsilon: float) -> Any:
    groups = _standardised(x.reshape(len(x), num_groups, -1), 2, epsilon)
    return _by_channel(groups.reshape(x.shape), scale, bias)


def _expand_groups(
    bb: relax.BlockBuilder, workload: Workload, inputs: Operands
) -> relax.Expr | None:
    """Each group is one instance; scale and shift follow by channel."""
    data, count = workload.input(0), workload.attrs["num_groups"]
    if data.dtype not in FLOATS:
        return None
    batch, channels, *pixels = data.shape
    shape = (channels,) + (1,) * len(pixels)
    scale, bias = (
        bb.emit(relax.op.reshape(factor, shape))
        if (array := array_of(factor)) is None
        else constant(array.reshape(shape))
        for factor in inputs[1:]
    )
    neutral = (constant(np.full(count, value, numpy_dtype(data.dtype))) for value in (1, 0))
    groups = bb.emit(relax.op.reshape(inputs[0], (batch, count, data.size // batch // count)))
    groups = bb.emit(INSTANCE_NORM(groups, *neutral, epsilon=workload.attrs["epsilon"]))
    return bb.emit(bb.emit(relax.op.reshape(groups, data.shape)) * scale) + bias


_norm(
    "GroupNormalization",
    ("scale", "bias"),
    (Attr("num_groups", "int", required=True), _EPSILON),
    Stock(
        "relax.nn.group_norm",
        lambda x, scale, bias, num_groups, epsilon: _nn.group_norm(
            x, scale, bias, num_groups, 1, _axes_of(x, 2), epsilon
        ),
        _read_group,
    ),
    _group_norm,
    expand=_expand_groups,
)


def _infer_add_layer_norm(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    x, residual, *factors = inputs
    if not -len(x.shape) <= attrs["axis"] < len(x.shape):
        raise AscendError(f"AddLayerNorm: {x} has no axis {attrs['axis']}.")
    line = x.shape[attrs["axis"] :]
    for desc, shape in ((residual, x.shape), *((factor, line) for factor in factors)):
        if (str(desc.shape), desc.dtype) != (str(shape), x.dtype):
            raise AscendError(
                f"AddLayerNorm of {x} needs {TensorDesc(shape, x.dtype)}, not {desc}."
            )
    return TensorDesc(x.shape, x.dtype)


_norm(
    "AddLayerNorm",
    ("residual", "Scale", "B"),
    (_AXIS, _EPSILON),
    Defined(
        _infer_add_layer_norm,
        lambda bb, inputs, attrs: LAYER_NORM(bb.emit(inputs[0] + inputs[1]), *inputs[2:], **attrs),
    ),
    lambda x, other, scale, b, axis, epsilon: _standardised(x + other, axis, epsilon) * scale + b,
    strategy=sweep_strategy(lambda workload: _recipe(workload, workload.attrs["axis"], addends=2)),
)
