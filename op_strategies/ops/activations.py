"""Activation functions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.base.errors import AscendError
from op_strategies.kernels.vector.declare import declare, evaluator
from op_strategies.kernels.vector.scalars import in_float32, leaky, like, normal_cdf
from op_strategies.platform.dtypes import FLOATS, numpy_dtype
from op_strategies.prototype import Attr, Attrs, Defined, Port, Stock, Trait, Workload
from op_strategies.prototype.onnx_form import OnnxWriter
from op_strategies.prototype.opdef import Operands
from op_strategies.prototype.registry import builtin
from op_strategies.prototype.tensors import TensorDesc, array_of, broadcast_shapes, constant

_nn = relax.op.nn
_erf, _erfc = (np.vectorize(f, otypes=["float64"]) for f in (math.erf, math.erfc))

# (1 + tanh(u)) / 2 = sigmoid(2u), with 2u = x · (LINEAR + CUBIC · x²).
_GELU_LINEAR = math.sqrt(8 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _sigmoid(x: np.ndarray) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: np.ndarray, approximate: str) -> Any:
    if approximate == "tanh":
        return x * _sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * x * x))
    return x * _erfc(-x.astype("float64") / math.sqrt(2)) / 2


def _gelu_formula(x: tirx.Expr, approximate: str) -> tirx.Expr:
    if approximate == "tanh":
        return in_float32(lambda x: x * tirx.sigmoid(x * (x * x * _GELU_CUBIC + _GELU_LINEAR)), x)
    return x * normal_cdf(x)


def _make_gelu(x: relax.Expr, approximate: str) -> relax.Expr:
    if approximate not in ("none", "tanh"):
        raise AscendError(f"Gelu: approximate is 'none' or 'tanh', not {approximate!r}.")
    return _nn.gelu_tanh(x) if approximate == "tanh" else _nn.gelu(x)


def _gelu_form(out: OnnxWriter, x: str) -> str:
    """As exporters decomposed it before opset 20, which is the pattern that ATC knows."""
    if out.attrs["approximate"] == "tanh":
        cube = out.op("Mul", x, out.op("Mul", x, x))
        inner = out.op("Add", x, out.scaled(cube, 0.044715))
        step = out.op("Tanh", out.scaled(inner, (2 / np.pi) ** 0.5))
    else:
        step = out.op("Erf", out.op("Div", x, out.like(2**0.5)))
    return out.scaled(out.op("Mul", x, out.op("Add", step, out.like(1))), 0.5)


def _softplus(x: np.ndarray, beta: float, threshold: float) -> Any:
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def _softplus_formula(x: tirx.Expr, beta: float, threshold: float) -> tirx.Expr:
    def wide(x: tirx.Expr) -> tirx.Expr:
        scaled = x * like(x, beta)
        smooth = tirx.Max(scaled, like(x, 0)) + tirx.log1p(tirx.exp(-tirx.abs(scaled)))
        smooth = smooth / like(x, beta)
        # Beyond 17 the two branches are the same float32.
        return smooth if threshold >= 17 else tirx.Select(scaled > like(x, threshold), x, smooth)

    return in_float32(wide, x)


def _softplus_form(out: OnnxWriter, x: str) -> str:
    beta, threshold = out.attrs["beta"], out.attrs["threshold"]
    scaled = out.scaled(x, beta)
    smooth = out.scaled(out.op("Softplus", scaled), 1 / beta)
    if threshold >= (37 if out.desc().dtype == "float64" else 17):  # both branches round alike
        return smooth
    return out.op("Where", out.op("Greater", scaled, out.like(threshold)), x, smooth)


def _prelu(x: np.ndarray, slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)


declare(
    "Relu",
    _nn.relu,
    lambda x: np.maximum(x, 0),
    lambda x: tirx.Max(x, like(x, 0)),
    (*FLOATS, "int8", "int16", "int32"),
    traits=Trait.ARITHMETIC | Trait.RECTIFIER,
)
declare(
    "LeakyRelu",
    _nn.leakyrelu,
    lambda x, alpha: _prelu(x, alpha),
    lambda x, alpha: leaky(x, like(x, alpha)),
    FLOATS,
    attrs=[Attr("alpha", "float", 0.01)],
    traits=Trait.GROWS | Trait.RECTIFIER,
)
declare(
    "Sigmoid",
    relax.op.sigmoid,
    _sigmoid,
    tirx.sigmoid,
    FLOATS,
    traits=Trait.VANISHES | Trait.DECODES | Trait.KEEPS_NAN,
)
declare(
    "Silu",
    _nn.silu,
    lambda x: x * _sigmoid(x),
    lambda x: x * tirx.sigmoid(x),
    FLOATS,
    onnx_form=lambda out, x: out.op("Mul", x, out.op("Sigmoid", x)),
)
declare(
    "Tanh",
    relax.op.tanh,
    np.tanh,
    tirx.tanh,
    FLOATS,
    traits=Trait.BOUNDED | Trait.DECODES | Trait.KEEPS_NAN,
)
declare("Erf", relax.op.erf, _erf, tirx.erf, FLOATS, traits=Trait.BOUNDED)
declare(
    "Gelu",
    Stock(
        ("relax.nn.gelu", "relax.nn.gelu_tanh"),
        _make_gelu,
        lambda call: {"approximate": "tanh" if call.op.name.endswith("tanh") else "none"},
    ),
    _gelu,
    _gelu_formula,
    FLOATS,
    attrs=[Attr("approximate", "string", "none")],
    onnx_form=_gelu_form,
)
declare(
    "Softplus",
    _nn.softplus,
    _softplus,
    _softplus_formula,
    FLOATS,
    attrs=[Attr("beta", "float", 1.0), Attr("threshold", "float", 20.0)],
    traits=Trait.VANISHES,
    onnx_form=_softplus_form,
)


def _infer_prelu(inputs: Sequence[Any], attrs: Attrs) -> TensorDesc:
    x, slope = inputs
    if x.dtype != slope.dtype:
        raise AscendError(f"PRelu needs inputs of one dtype, not {x} and {slope}.")
    return TensorDesc(broadcast_shapes("PRelu", x.shape, slope.shape), x.dtype)


def _legalize_prelu(bb: relax.BlockBuilder, inputs: Sequence[Any], attrs: Attrs) -> relax.Expr:
    x, slope = inputs
    zero = constant(np.zeros((), numpy_dtype(str(x.ty.dtype))))
    return bb.emit(relax.op.where(bb.emit(x < zero), bb.emit(x * slope), x))


PRELU = declare(
    "PRelu",
    Defined(_infer_prelu, _legalize_prelu),
    _prelu,
    leaky,
    FLOATS,
    inputs=("X", "slope"),
    traits=Trait.GROWS,
)


def _along(axis: int, rank: int, size: int) -> tuple[int, ...]:
    """The shape under which a vector broadcasts along `axis`."""
    return (size,) + (1,) * (rank - 1 - axis % rank)


def _expand_axis_prelu(bb: relax.BlockBuilder, work: Workload, operands: Operands) -> relax.Expr:
    x, slope = operands
    shape = _along(work.attrs["axis"], len(work.output.shape), work.input(1).size)
    if (array := array_of(slope)) is not None:
        return PRELU(x, constant(array.reshape(shape)))
    return PRELU(x, bb.emit(relax.op.reshape(slope, shape)))


# Relax's own form of PRelu: a vector of slopes along one axis.
builtin(
    "AxisPRelu",
    inputs=[Port("X", FLOATS), Port("slope", follow="X")],
    outputs=[Port("Y", follow="X")],
    attrs=[Attr("axis", "int", 1)],
    binding=Stock("relax.nn.prelu", _nn.prelu, lambda call: {"axis": call.attrs.axis}),
    evaluate=evaluator(lambda x, s, axis: _prelu(x, s.reshape(_along(axis, x.ndim, s.size)))),
    expand=_expand_axis_prelu,
    traits=Trait.GROWS,
    onnx_form=lambda out, x, s: out.op("PRelu", x, out.per_channel(s, out.attrs["axis"])),
)
