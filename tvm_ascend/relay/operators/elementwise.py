"""Operators that work on each element, with broadcasting."""

import math
from typing import Any

import numpy as np
from tvm import relax, tirx
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.prototype import get_op
from tvm_ascend.relay.table import (
    along,
    cast,
    dtype_of,
    emit,
    make,
    operator,
    reader,
    scalar,
    shape,
)

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite
    isinf isnan log logical_not negative rsqrt sigmoid sign sin sinh sqrt tan tanh trunc nn.relu"""
_BINARY = """add subtract multiply divide floor_divide floor_mod mod power maximum minimum equal
    not_equal less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor left_shift right_shift"""


def _same_in_relax(name: str, inputs: int) -> None:
    unary, binary = (
        lambda data: relax.Call(f"relax.{name}", [data]),
        lambda lhs, rhs: relax.Call(f"relax.{name}", [lhs, rhs]),
    )
    operator(name, inputs)(unary if inputs == 1 else binary)
    reader(name)(lambda call, *args: make(name, *args))


for _name in _UNARY.split():
    _same_in_relax(_name, 1)
for _name in _BINARY.split():
    _same_in_relax(_name, 2)

operator("copy")(lambda data: data)
operator("log2")(lambda data: rx.log(data) * scalar(1 / math.log(2), dtype_of(data)))
operator("log10")(lambda data: rx.log(data) * scalar(1 / math.log(10), dtype_of(data)))
operator("trunc_mod", 2)(lambda lhs, rhs: rx.mod(lhs, rhs))
operator("cast")(lambda data, dtype: rx.astype(data, dtype))
operator("cast_like", 2)(lambda data, dtype_like: rx.astype(data, dtype_of(dtype_like)))
operator("reinterpret")(lambda data, dtype: get_op("BitCast")(data, to=dtype))
operator("nn.leaky_relu")(lambda data, alpha=0.01: rx.nn.leakyrelu(data, alpha))
reader("astype")(lambda call, data: make("cast", data, call.attrs.dtype))
reader("nn.leakyrelu")(lambda call, data: make("nn.leaky_relu", data, call.attrs.alpha))
reader("where")(lambda call, *args: make("where", *args))


@operator("trunc_divide", 2)
def _trunc_divide(lhs: Expr, rhs: Expr) -> Expr:
    return rx.trunc(lhs / rhs) if "float" in dtype_of(lhs) else lhs / rhs


@operator("round")
def round_away(data: Expr) -> Expr:
    """Halves go away from zero, where Relax rounds them to even."""
    if "float" not in (dtype := dtype_of(data := emit(data))):
        return data
    whole = emit(rx.trunc(data))
    return rx.where(rx.abs(data - whole) >= scalar(0.5, dtype), whole + rx.sign(data), whole)


@operator("where", 3)
def _where(condition: Expr, x: Expr, y: Expr) -> Expr:
    if (dtype := dtype_of(condition)) != "bool":
        condition = rx.not_equal(condition, scalar(0, dtype))
    return rx.where(condition, x, y)


@operator("fixed_point_multiply")
def _fixed_point_multiply(data: Expr, multiplier: int, shift: int) -> Expr:
    """data * multiplier * 2 ** (shift - 31), with halves rounded upwards."""
    if "int" not in dtype_of(data) or not -32 < shift < 32:
        raise ValueError("it takes integers, and a shift of less than 32 places")
    places = 31 + max(-shift, 0)
    product = cast(data, "int64") * scalar(multiplier << max(shift, 0), "int64")
    rounded = rx.right_shift(product + scalar(1 << places - 1, "int64"), scalar(places, "int64"))
    return cast(rounded, dtype_of(data))


@operator("clip")
def _clip(a: Expr, a_min: float, a_max: float) -> Expr:
    if "int" not in (dtype := dtype_of(a)):
        return rx.clip(a, tirx.FloatImm("float64", a_min), tirx.FloatImm("float64", a_max))
    limits = np.iinfo(dtype)
    top = min(limits.max, np.iinfo("int64").max)
    low, high = (int(min(max(bound, limits.min), top)) for bound in (a_min, a_max))
    return rx.clip(a, low, high)


@reader("clip")
def _read_clip(call: relax.Call, data: Any, *_: Any) -> Any:
    bounds = [getattr(bound, "value", None) for bound in call.args[1:]]
    return make("clip", data, *bounds) if all(isinstance(b, int | float) for b in bounds) else None


def per_channel(data: Expr, attrs: Any) -> list[Any]:
    """The shape of each of an operator's parameters that has one value for each channel."""
    return [[shape(data)[attrs["axis"]]]] * 4


@operator("nn.prelu", 2, weights=per_channel)
def _prelu(data: Expr, alpha: Expr, axis: int = 1) -> Expr:
    return get_op("PRelu")(data, along(alpha, axis, data.ty.ndim))


@operator("nn.bias_add", 2, weights=per_channel)
def _bias_add(data: Expr, bias: Expr, axis: int = 1) -> Expr:
    sizes = shape(data)
    if not -len(sizes) <= axis < len(sizes) or len(shape(bias)) != 1:
        raise ValueError(f"the bias must be a vector along an axis of the data, not axis {axis}")
    (length,) = shape(bias)
    if isinstance(length, int) and isinstance(sizes[axis], int) and length != sizes[axis]:
        raise ValueError(f"the bias has {length} values, and axis {axis} has {sizes[axis]}")
    return data + along(bias, axis, len(sizes))
