"""Arithmetic, comparisons, logic, Cast and Where."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx

from op_strategies.kernels.vector.declare import declare, evaluator
from op_strategies.kernels.vector.pointwise import pointwise_strategy
from op_strategies.kernels.vector.scalars import cast, like
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Attr, Attrs, Cann, Port, Stock, Trait
from op_strategies.prototype.onnx_form import OnnxWriter, renamed
from op_strategies.prototype.registry import builtin

SIGNED = (*FLOATS, "int8", "int16", "int32")
NUMBERS = (*SIGNED, "uint8")
BOOL = ("bool",)


def _divide(a: np.ndarray, b: np.ndarray) -> Any:
    """Integers round towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: np.ndarray, b: np.ndarray) -> Any:
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.where(b < 0, np.where(np.abs(a) == 1, np.power(a, b & 1), 0), np.power(a, abs(b)))


def _sign(x: tirx.Expr) -> tirx.Expr:
    below = tirx.Select(tirx.LT(x, like(x, 0)), like(x, -1), x)
    return tirx.Select(tirx.GT(x, like(x, 0)), like(x, 1), below)


def _negate(x: tirx.Expr) -> tirx.Expr:
    return tirx.Mul(x, like(x, -1))


def _absolute(x: tirx.Expr) -> tirx.Expr:
    if str(x.ty).startswith("uint"):
        return x
    return tirx.Max(x, _negate(x)) if str(x.ty).startswith("int") else tirx.abs(x)


def _test(name: str) -> Callable[[tirx.Expr], tirx.Expr]:
    return lambda x: tirx.call_pure_extern("bool", name, x)


def _floor_mod_form(out: OnnxWriter, a: str, b: str) -> str:
    if "int" in out.desc().dtype:
        return out.op("Mod", a, b)
    rest = out.op("Mod", a, b, fmod=1)  # exact, which a - floor(a / b) * b is not
    is_opposite = out.op("Less", out.op("Mul", rest, out.op("Sign", b)), out.like(0))
    return out.op("Where", is_opposite, out.op("Add", rest, b), rest)


def _floor_div_form(out: OnnxWriter, a: str, b: str) -> str:
    if "int" in out.desc().dtype:
        return out.op("Div", out.op("Sub", a, out.op("Mod", a, b)), b)
    return out.op("Floor", out.op("Div", a, b))


_op = relax.op
_ROUNDING = Trait.ARITHMETIC | Trait.ROUNDS
_binary = functools.partial(declare, inputs=("A", "B"))
_float_test = functools.partial(declare, result="bool", traits=Trait.FLOAT_TEST | Trait.NO_BFLOAT16)
_comparison = functools.partial(
    _binary,
    dtypes=(*NUMBERS, "bool", "int64"),
    result="bool",
    traits=Trait.COMPARISON | Trait.RANKS,
    limits="int64 only against one constant below 2^24",
)

# Type, Relax operator, NumPy function, formula, dtypes on the AI Core.
declare(
    "Neg", _op.negative, np.negative, _negate, SIGNED, traits=Trait.ARITHMETIC | Trait.KEEPS_NAN
)
declare("Abs", _op.abs, np.abs, _absolute, NUMBERS, traits=Trait.ARITHMETIC | Trait.KEEPS_NAN)
declare("Sign", _op.sign, np.sign, _sign, NUMBERS, traits=Trait.BOUNDED)
declare(
    "Square",
    _op.square,
    np.square,
    lambda x: tirx.Mul(x, x),
    NUMBERS,
    traits=Trait.DECODES | Trait.GROWS,
    onnx_form=lambda out, x: out.op("Mul", x, x),
)
declare("Sqrt", _op.sqrt, np.sqrt, tirx.sqrt, FLOATS, traits=Trait.DECODES)
declare(
    "Rsqrt",
    _op.rsqrt,
    lambda x: 1 / np.sqrt(x),
    tirx.rsqrt,
    FLOATS,
    onnx_form=lambda out, x: out.op("Reciprocal", out.op("Sqrt", x)),
)
declare(
    "Exp",
    _op.exp,
    np.exp,
    tirx.exp,
    FLOATS,
    traits=Trait.BOUNDED | Trait.DECODES | Trait.KEEPS_NAN | Trait.GROWS,
)
declare("Log", _op.log, np.log, tirx.log, FLOATS, traits=Trait.KEEPS_NAN)
declare("Floor", _op.floor, np.floor, tirx.floor, FLOATS, traits=_ROUNDING)
declare("Ceil", _op.ceil, np.ceil, tirx.ceil, FLOATS, traits=_ROUNDING)
declare(
    "Trunc",
    _op.trunc,
    np.trunc,
    tirx.trunc,
    FLOATS,
    traits=_ROUNDING,
    onnx_form=lambda out, x: out.op("Mul", out.op("Sign", x), out.op("Floor", out.op("Abs", x))),
)
declare("Round", _op.round, np.round, tirx.nearbyint, FLOATS, traits=_ROUNDING)
declare("Not", _op.logical_not, np.logical_not, tirx.Not, BOOL, traits=Trait.NO_FLOATS)
declare("BitwiseNot", _op.bitwise_not, np.invert, traits=Trait.NO_FLOATS)
declare("Sin", _op.sin, np.sin, traits=Trait.BOUNDED | Trait.PERIODIC)
declare("Cos", _op.cos, np.cos, traits=Trait.BOUNDED | Trait.PERIODIC)
declare("Tan", _op.tan, np.tan, traits=Trait.PERIODIC | Trait.GROWS)
declare("Asin", _op.asin, np.arcsin)
declare("Acos", _op.acos, np.arccos)
declare("Atan", _op.atan, np.arctan)
declare("Sinh", _op.sinh, np.sinh, traits=Trait.GROWS)
declare("Cosh", _op.cosh, np.cosh, traits=Trait.GROWS)
declare("Asinh", _op.asinh, np.arcsinh)
declare("Acosh", _op.acosh, np.arccosh)
declare("Atanh", _op.atanh, np.arctanh)

_binary(
    "Add",
    _op.add,
    np.add,
    tirx.Add,
    NUMBERS,
    traits=Trait.ARITHMETIC | Trait.GROWS | Trait.COMMUTATIVE,
)
_binary("Sub", _op.subtract, np.subtract, tirx.Sub, NUMBERS, traits=Trait.ARITHMETIC | Trait.GROWS)
_binary(
    "Mul",
    _op.multiply,
    np.multiply,
    tirx.Mul,
    NUMBERS,
    traits=Trait.ARITHMETIC | Trait.GROWS | Trait.KEEPS_NAN | Trait.COMMUTATIVE,
)
_binary(
    "Div",
    _op.divide,
    _divide,
    tirx.Div,
    (*FLOATS, "int8", "uint8", "int16"),
    traits=Trait.ARITHMETIC | Trait.GROWS | Trait.KEEPS_NAN,
    cann=Cann(["RealDiv"]),
)
_binary(
    "Max",
    _op.maximum,
    np.maximum,
    tirx.Max,
    NUMBERS,
    traits=Trait.ARITHMETIC | Trait.COMMUTATIVE,
    cann=Cann(["Maximum"]),
)
_binary(
    "Min",
    _op.minimum,
    np.minimum,
    tirx.Min,
    NUMBERS,
    traits=Trait.ARITHMETIC | Trait.COMMUTATIVE,
    cann=Cann(["Minimum"]),
)
_binary(
    "Pow",
    _op.power,
    _power,
    lambda a, b: tirx.call_intrin(a.ty, "tirx.pow", a, b),
    FLOATS,
    traits=Trait.DECODES | Trait.GROWS | Trait.NO_BFLOAT16,
    cann=Cann(becomes=["Square"]),
)
_binary("And", _op.logical_and, np.logical_and, tirx.And, BOOL, traits=Trait.NO_FLOATS)
_binary("Or", _op.logical_or, np.logical_or, tirx.Or, BOOL, traits=Trait.NO_FLOATS)
_binary("Xor", _op.logical_xor, np.logical_xor, tirx.NE, BOOL, traits=Trait.NO_FLOATS)
_binary(
    "FloorDiv",
    _op.floor_divide,
    np.floor_divide,
    traits=_ROUNDING | Trait.GROWS,
    onnx_form=_floor_div_form,
)
_binary("FloorMod", _op.floor_mod, np.mod, traits=_ROUNDING, onnx_form=_floor_mod_form)
_binary(
    "TruncateMod",
    _op.mod,
    np.fmod,
    traits=_ROUNDING | Trait.NO_BFLOAT16,
    onnx_form=renamed("Mod", fmod=1),
)
_binary("BitwiseAnd", _op.bitwise_and, np.bitwise_and, traits=Trait.NO_FLOATS)
_binary("BitwiseOr", _op.bitwise_or, np.bitwise_or, traits=Trait.NO_FLOATS)
_binary("BitwiseXor", _op.bitwise_xor, np.bitwise_xor, traits=Trait.NO_FLOATS)
_binary(
    "LeftShift",
    _op.left_shift,
    np.left_shift,
    traits=Trait.NO_FLOATS,
    onnx_form=renamed("BitShift", direction="LEFT"),
)
_binary(
    "RightShift",
    _op.right_shift,
    np.right_shift,
    traits=Trait.NO_FLOATS,
    onnx_form=renamed("BitShift", direction="RIGHT"),
)

_float_test("IsNaN", _op.isnan, np.isnan, _test("isnan"), FLOATS)
_float_test("IsInf", _op.isinf, np.isinf, _test("isinf"), FLOATS)
_float_test(
    "IsFinite",
    _op.isfinite,
    np.isfinite,
    _test("isfinite"),
    FLOATS,
    onnx_form=lambda out, x: out.op("Less", out.op("Abs", x), out.like(np.inf)),
)

_comparison("Equal", _op.equal, np.equal, tirx.EQ)
_comparison(
    "NotEqual",
    _op.not_equal,
    np.not_equal,
    tirx.NE,
    onnx_form=lambda out, a, b: out.op("Not", out.op("Equal", a, b)),
)
_comparison("Less", _op.less, np.less, tirx.LT)
_comparison("LessOrEqual", _op.less_equal, np.less_equal, tirx.LE)
_comparison("Greater", _op.greater, np.greater, tirx.GT)
_comparison("GreaterOrEqual", _op.greater_equal, np.greater_equal, tirx.GE)


def _bounds(call: relax.Call) -> dict[str, Any] | None:
    low, high = call.args[1:]
    known = all(isinstance(bound, tirx.IntImm | tirx.FloatImm) for bound in (low, high))
    return {"min": low.value, "max": high.value} if known else None


def _clip_formula(x: tirx.Expr, min: float, max: float) -> tirx.Expr:
    x = x if max == np.inf else tirx.Min(x, like(x, max))
    return x if min == -np.inf else tirx.Max(x, like(x, min))


def _clip(x: np.ndarray, min: float, max: float) -> Any:
    scalar = tirx.Var("x", x.dtype.name)
    return np.maximum(np.minimum(x, like(scalar, max).value), like(scalar, min).value)


def _clip_form(out: OnnxWriter, x: str) -> str:
    dtype = out.desc().dtype
    low, high = out.attrs["min"], out.attrs["max"]
    bounds = [low, max(low, high)]  # where they cross, ours gives the lower bound
    if "int" in dtype:
        info = np.iinfo(dtype)
        bounds = [int(min(max(bound, info.min), info.max)) for bound in bounds]
    return out.op("Clip", x, *(out.constant(bound, dtype) for bound in bounds))


# As in Relax, and unlike ONNX, `min` wins where the bounds cross.
declare(
    "Clip",
    Stock("relax.clip", _op.clip, _bounds, lambda call: call.args[:1]),
    _clip,
    _clip_formula,
    NUMBERS,
    attrs=[Attr("min", "float", -np.inf), Attr("max", "float", np.inf)],
    traits=Trait.ARITHMETIC,
    onnx_form=_clip_form,
)


def _cast(attrs: Attrs, x: tirx.Expr) -> tirx.Expr:
    return cast(x, attrs["to"])


builtin(
    "Cast",
    inputs=[Port("input")],
    outputs=[Port("output")],
    attrs=[Attr("to", "string", required=True)],
    binding=Stock(
        "relax.astype",
        lambda x, to: _op.astype(x, to),
        lambda call: {"to": str(tvm.DataType(call.attrs.dtype))},
    ),
    evaluate=evaluator(lambda x, to: x),
    formula=_cast,
    strategy=pointwise_strategy,
    limits="among float16, bfloat16, float32, int8, uint8, int16, int32, int64 and bool, "
    "except from an integer type to one that cannot hold it",
    traits=Trait.ARITHMETIC,
    onnx_form=lambda out, x: out.cast(x, out.attrs["to"]),
)

builtin(
    "Where",
    inputs=[
        Port("condition", BOOL * (len(NUMBERS) + 1)),
        Port("X", (*NUMBERS, "bool")),
        Port("Y", follow="X"),
    ],
    outputs=[Port("output", follow="X")],
    binding=Stock("relax.where", _op.where),
    evaluate=evaluator(np.where),
    formula=lambda attrs, *scalars: tirx.Select(*scalars),
    strategy=pointwise_strategy,
    traits=Trait.ARITHMETIC,
)
