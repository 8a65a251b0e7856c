"""The forms of element-wise operators, by our type."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import Expr

from op_strategies.base.errors import AscendError
from op_strategies.cann.dtypes import (
    NUMBERS,
    cast,
    channel_axis,
    desc,
    dtype_numbered,
    like,
    promoted,
)
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.prototype import Cann, TensorDesc, array_of, get_op
from op_strategies.prototype.cann_form import CannForm, by_name

_op = relax.op


def _unary(name: str, **attrs: Any) -> CannForm:
    return CannForm(f"{name}(x) -> y", **attrs)


def _binary(name: str, ours: str) -> CannForm:
    def build(x1: Expr, x2: Expr) -> Expr:
        return get_op(ours)(*promoted(x1, x2))

    return CannForm(f"{name}(x1, x2) -> y", build, by_name)


def _with_number(name: str, ours: str) -> CannForm:
    def build(x: Expr, value: float) -> Expr:
        if "float" not in desc(x).dtype and not float(value).is_integer():
            return _op.astype(get_op(ours)(cast(x, "float32"), relax.const(value)), desc(x).dtype)
        return get_op(ours)(x, like(x, value))

    return CannForm(f"{name}(x) -> y", build, value=float)


def _real_div(x1: Expr, x2: Expr) -> Expr:
    if all("float" not in desc(x).dtype for x in (x1, x2)):
        return _op.divide(cast(x1, "float32"), cast(x2, "float32"))
    return _op.divide(*promoted(x1, x2))


def _bias_add(x: Expr, bias: Expr, data_format: str) -> Expr:
    after = len(desc(x).shape) - 1 - channel_axis(x, data_format)
    return _op.add(x, _op.reshape(bias, (desc(bias).size, *[1] * after)))


def _pow(x1: Expr, x2: Expr) -> Expr:
    is_float = any("float" in desc(x).dtype for x in (x1, x2))
    return get_op("Pow" if is_float else "IntegerPow")(*promoted(x1, x2))


def _logical(name: str, ours: str) -> CannForm:
    def build(x1: Expr, x2: Expr) -> Expr:
        return get_op(ours)(cast(x1, "bool"), cast(x2, "bool"))

    return CannForm(f"{name}(x1, x2) -> y", build, by_name)


def _power(x: Expr, power: float, scale: float, shift: float) -> Expr:
    if "float" not in desc(x).dtype:
        raise AscendError(f"it takes floats, not {desc(x)}")
    return _op.power(x * like(x, scale) + like(x, shift), like(x, power))


def _clip(x: Expr, clip_value_min: Expr, clip_value_max: Expr) -> Expr:
    low, high = array_of(clip_value_min), array_of(clip_value_max)
    if low is not None and high is not None and low.ndim == high.ndim == 0 and low <= high:
        return get_op("Clip")(x, min=low.item(), max=high.item())
    dtype = desc(x).dtype
    return _op.maximum(_op.minimum(x, cast(clip_value_max, dtype)), cast(clip_value_min, dtype))


def _bounds(attrs: Mapping[str, Any], x: TensorDesc) -> Mapping[str, Any]:
    dtype = numpy_dtype(x.dtype)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if "int" in x.dtype else (-np.inf, np.inf)
    with np.errstate(over="ignore"):
        return {
            f"clip_value_{end}": np.asarray(min(max(attrs[end], ends[0]), ends[1]), dtype)
            for end in ("min", "max")
        }


def _elu(x: Expr, alpha: float, scale: float, input_scale: float) -> Expr:
    exponent = _op.minimum(x, like(x, 0)) * like(x, input_scale)
    below = (_op.exp(exponent) - like(x, 1)) * like(x, alpha)
    return _op.where(_op.greater(x, like(x, 0)), x, below) * like(x, scale)


def _hard_sigmoid(input_x: Expr, alpha: float = 1 / 6, beta: float = 0.5) -> Expr:
    return _op.clip(input_x * like(input_x, alpha) + like(input_x, beta), 0.0, 1.0)


def _prelu(x: Expr, weight: Expr) -> Expr:
    """A vector of slopes is one for each channel."""
    rank, shape = len(desc(x).shape), desc(weight).shape
    is_vector = len(shape) == 1 and rank > 2
    return get_op("PRelu")(
        x, _op.reshape(weight, shape + (1,) * (rank - 2)) if is_vector else weight
    )


def _slopes(_attrs: Any, x: TensorDesc, slope: TensorDesc) -> Mapping[str, Any] | None:
    return None if len(slope.shape) == 1 < slope.size and len(x.shape) > 2 else {}


def _select(condition: Expr, x1: Expr, x2: Expr) -> Expr:
    """A vector as the condition chooses whole rows."""
    shape, rank = desc(condition).shape, len(desc(x1).shape)
    if len(shape) == 1 < rank:
        condition = _op.reshape(condition, shape + (1,) * (rank - 1))
    return _op.where(condition, x1, x2)


def _swish(x: Expr, scale: float) -> Expr:
    return _op.nn.silu(x) if scale == 1 else x * _op.sigmoid(x * like(x, scale))


def _sum(x: list[Expr]) -> Expr:
    if not x:
        raise AscendError("its input 0 (x) is unconnected")
    return functools.reduce(_op.add, x)


_SAME_UNARY = (
    *("Abs", "Neg", "Sign", "Square", "Sqrt", "Rsqrt", "Floor", "Ceil", "Sin", "Cos", "Tan"),
    *("Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "IsInf", "IsFinite"),
    *("Sigmoid", "Tanh", "Erf"),
)
_SAME_BINARY = (
    *("Sub", "FloorDiv", "FloorMod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal"),
    *("NotEqual", "Less", "Greater"),
)
_RENAMED_BINARY = {"LessOrEqual": "LessEqual", "GreaterOrEqual": "GreaterEqual"}
_BASE_E = {"base": -1.0, "scale": 1.0, "shift": 0.0}

ELEMENTWISE: Mapping[str, Cann] = {
    **{name: Cann(forms=[_unary(name)]) for name in _SAME_UNARY},
    **{name: Cann(forms=[_binary(name, name)]) for name in _SAME_BINARY},
    **{ours: Cann(forms=[_binary(name, ours)]) for ours, name in _RENAMED_BINARY.items()},
    **{name: Cann(forms=[_unary(name, **_BASE_E)]) for name in ("Exp", "Log")},
    **{name: Cann(forms=[CannForm(f"{name}(x, y) -> z")]) for name in ("LeftShift", "RightShift")},
    "Round": Cann(forms=[_unary("Round", decimals=0), _unary("Rint")]),
    "Trunc": Cann(forms=[CannForm("Trunc(input_x) -> output_y")]),
    **{name: Cann(forms=[_logical(f"Logical{name}", name)]) for name in ("And", "Or")},
    "Not": Cann(
        forms=[CannForm("LogicalNot(x) -> y", lambda x: _op.logical_not(cast(x, "bool")), by_name)]
    ),
    "BitwiseNot": Cann(forms=[_unary("Invert")]),
    "IsNaN": Cann(forms=[_unary("IsNan")]),
    "Add": Cann(
        forms=[
            *(_binary(name, "Add") for name in ("Add", "AddV2")),
            _with_number("Adds", "Add"),
            *(CannForm(f"{name}(x...) -> y", _sum, N=int) for name in ("AddN", "AccumulateNV2")),
            CannForm("BiasAdd(x, bias) -> y", _bias_add, data_format="NHWC"),
        ]
    ),
    "Mul": Cann(forms=[_binary("Mul", "Mul"), _with_number("Muls", "Mul")]),
    "Div": Cann(
        ["RealDiv"],
        forms=[
            CannForm(
                "RealDiv(x1, x2) -> y",
                _real_div,
                lambda _, x, y: {} if "float" in x.dtype else None,
            ),
            _binary("Div", "Div"),
            CannForm("Reciprocal(x) -> y", lambda x: _op.divide(like(x, 1), x)),
        ],
    ),
    "TruncateMod": Cann(forms=[_binary(name, "TruncateMod") for name in ("Mod", "TruncateMod")]),
    "Max": Cann(["Maximum"], forms=[_binary("Maximum", "Max")]),
    "Min": Cann(["Minimum"], forms=[_binary("Minimum", "Min")]),
    "Pow": Cann(
        becomes=["Square"],
        forms=[
            CannForm("Pow(x1, x2) -> y", _pow, by_name),
            CannForm("Power(x) -> y", _power, power=1.0, scale=1.0, shift=0.0),
        ],
    ),
    "Clip": Cann(
        forms=[
            CannForm("ClipByValue(x, clip_value_min, clip_value_max) -> y", _clip, _bounds),
            CannForm("Relu6(x) -> y", lambda x: get_op("Clip")(x, min=0, max=6)),
            CannForm("HardSigmoid(input_x) -> output_y", _hard_sigmoid, alpha=1 / 6, beta=0.5),
            CannForm("HardSwish(x) -> y", lambda x: x * _hard_sigmoid(x)),
        ]
    ),
    "Relu": Cann(
        forms=[_unary("Relu"), CannForm("Elu(x) -> y", _elu, alpha=1.0, scale=1.0, input_scale=1.0)]
    ),
    "LeakyRelu": Cann(
        renamed={"negative_slope": "alpha"}, forms=[_unary("LeakyRelu", negative_slope=0.0)]
    ),
    "PRelu": Cann(forms=[CannForm("PRelu(x, weight) -> y", _prelu, _slopes)]),
    "Silu": Cann(forms=[CannForm("Swish(x) -> y", _swish, by_name, scale=1.0)]),
    "Gelu": Cann(
        forms=[
            _unary("GeluV2", approximate="none"),
            CannForm("Gelu(x) -> y", lambda x: get_op("Gelu")(x, approximate="tanh")),
        ]
    ),
    "Softplus": Cann(forms=[_unary("Softplus"), _unary("SoftplusV2", beta=1.0, threshold=20.0)]),
}

CAST = Cann(
    forms=[
        CannForm(
            "Cast(x) -> y",
            lambda x, dst_type: cast(x, dtype_numbered(dst_type)),
            lambda attrs, x: {"dst_type": NUMBERS[attrs["to"]]} if attrs["to"] in NUMBERS else None,
            dst_type=int,
        )
    ]
)
WHERE = Cann(
    forms=[
        CannForm("SelectV2(condition, then, else) -> result"),
        CannForm("Select(condition, x1, x2) -> y", _select),
        CannForm(
            "MaskedFill(x, mask, value) -> y",
            lambda x, mask, value: _op.where(mask, cast(value, desc(x).dtype), x),
        ),
    ]
)
