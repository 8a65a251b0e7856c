"""Arithmetic, comparisons, logic, Cast and Where."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from tvm import relax, tirx

from op_strategies.cann.elementwise import CAST, WHERE
from op_strategies.kernels.vector.declare import declare, evaluator
from op_strategies.kernels.vector.pointwise import pointwise_strategy
from op_strategies.kernels.vector.scalars import cast, like
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Stock, Trait
from op_strategies.prototype.onnx_form import OnnxWriter, renamed
from op_strategies.prototype.schema import builtin, schema, stock

SIGNED = (*FLOATS, "int8", "int16", "int32", "int64")
NUMBERS = (*SIGNED, "uint8")
BOOL = ("bool",)
_WORDS = ("int32", "int64")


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


def _pow(a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
    return tirx.call_intrin(a.ty, "tirx.pow", a, b)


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


# Of the operators below that the standard lacks.
_ONNX_FORMS: dict[str, Callable[..., str]] = {
    "Square": lambda out, x: out.op("Mul", x, x),
    "Rsqrt": lambda out, x: out.op("Reciprocal", out.op("Sqrt", x)),
    "Trunc": lambda out, x: out.op("Mul", out.op("Sign", x), out.op("Floor", out.op("Abs", x))),
    "FloorDiv": _floor_div_form,
    "FloorMod": _floor_mod_form,
    "TruncateMod": renamed("Mod", fmod=1),
    "LeftShift": renamed("BitShift", direction="LEFT"),
    "RightShift": renamed("BitShift", direction="RIGHT"),
    "IsFinite": lambda out, x: out.op("Less", out.op("Abs", x), out.like(np.inf)),
    "NotEqual": lambda out, a, b: out.op("Not", out.op("Equal", a, b)),
}


def _unary(op_type: str, *columns: Any, **fields: Any) -> None:
    declare(op_type, *columns, onnx_form=_ONNX_FORMS.get(op_type), **fields)


_binary = functools.partial(_unary, inputs="A: T, B: T")
_float_test = functools.partial(_unary, result="bool", traits=Trait.FLOAT_TEST | Trait.NO_BFLOAT16)
_comparison = functools.partial(
    _binary,
    dtypes=(*NUMBERS, "bool"),
    result="bool",
    traits=Trait.COMPARISON | Trait.RANKS,
)
_division = functools.partial(_binary, limits="int32 and int64 only by one constant")
_ROUNDING, _EXACT = Trait.ARITHMETIC | Trait.ROUNDS, Trait.ARITHMETIC | Trait.KEEPS_NAN
_SUM, _EXTREME = Trait.ARITHMETIC | Trait.GROWS, Trait.ARITHMETIC | Trait.COMMUTATIVE
_POWER = Trait.DECODES | Trait.GROWS

# Type, Relax operator, NumPy function, formula, dtypes on the AI Core, traits.
_unary("Neg", "negative", np.negative, _negate, SIGNED, _EXACT)
_unary("Abs", "abs", np.abs, _absolute, NUMBERS, _EXACT)
_unary("Sign", "sign", np.sign, _sign, NUMBERS, Trait.BOUNDED)
_unary("Square", "square", np.square, lambda x: tirx.Mul(x, x), NUMBERS, _POWER)
_unary("Sqrt", "sqrt", np.sqrt, tirx.sqrt, FLOATS, Trait.DECODES)
_unary("Rsqrt", "rsqrt", lambda x: 1 / np.sqrt(x), tirx.rsqrt, FLOATS)
_unary("Exp", "exp", np.exp, tirx.exp, FLOATS, _POWER | Trait.BOUNDED | Trait.KEEPS_NAN)
_unary("Log", "log", np.log, tirx.log, FLOATS, Trait.KEEPS_NAN)
_unary("Floor", "floor", np.floor, tirx.floor, FLOATS, _ROUNDING)
_unary("Ceil", "ceil", np.ceil, tirx.ceil, FLOATS, _ROUNDING)
_unary("Trunc", "trunc", np.trunc, tirx.trunc, FLOATS, _ROUNDING)
_unary("Round", "round", np.round, tirx.nearbyint, FLOATS, _ROUNDING)
_unary("Not", "logical_not", np.logical_not, tirx.Not, BOOL, Trait.NO_FLOATS)
_unary("BitwiseNot", "bitwise_not", np.invert, traits=Trait.NO_FLOATS)
_unary("Sin", "sin", np.sin, tirx.sin, FLOATS, Trait.BOUNDED | Trait.PERIODIC)
_unary("Cos", "cos", np.cos, tirx.cos, FLOATS, Trait.BOUNDED | Trait.PERIODIC)
_unary("Tan", "tan", np.tan, traits=Trait.PERIODIC | Trait.GROWS)
_unary("Asin", "asin", np.arcsin)
_unary("Acos", "acos", np.arccos)
_unary("Atan", "atan", np.arctan)
_unary("Sinh", "sinh", np.sinh, traits=Trait.GROWS)
_unary("Cosh", "cosh", np.cosh, traits=Trait.GROWS)
_unary("Asinh", "asinh", np.arcsinh)
_unary("Acosh", "acosh", np.arccosh)
_unary("Atanh", "atanh", np.arctanh)

_binary("Add", "add", np.add, tirx.Add, NUMBERS, _SUM | Trait.COMMUTATIVE)
_binary("Sub", "subtract", np.subtract, tirx.Sub, NUMBERS, _SUM)
_binary("Mul", "multiply", np.multiply, tirx.Mul, NUMBERS, _EXACT | Trait.GROWS | Trait.COMMUTATIVE)
_division("Div", "divide", _divide, tirx.Div, NUMBERS, _EXACT | Trait.GROWS)
_binary("Max", "maximum", np.maximum, tirx.Max, NUMBERS, _EXTREME)
_binary("Min", "minimum", np.minimum, tirx.Min, NUMBERS, _EXTREME)
_binary("Pow", "power", _power, _pow, FLOATS, _POWER | Trait.NO_BFLOAT16)
_binary("And", "logical_and", np.logical_and, tirx.And, BOOL, Trait.NO_FLOATS)
_binary("Or", "logical_or", np.logical_or, tirx.Or, BOOL, Trait.NO_FLOATS)
_binary("Xor", "logical_xor", np.logical_xor, tirx.NE, BOOL, Trait.NO_FLOATS)
_division(
    "FloorDiv", "floor_divide", np.floor_divide, tirx.FloorDiv, _WORDS, _ROUNDING | Trait.GROWS
)
_division("FloorMod", "floor_mod", np.mod, tirx.FloorMod, _WORDS, _ROUNDING)
_division("TruncateMod", "mod", np.fmod, tirx.Mod, _WORDS, _ROUNDING | Trait.NO_BFLOAT16)
_binary("BitwiseAnd", "bitwise_and", np.bitwise_and, traits=Trait.NO_FLOATS)
_binary("BitwiseOr", "bitwise_or", np.bitwise_or, traits=Trait.NO_FLOATS)
_binary("BitwiseXor", "bitwise_xor", np.bitwise_xor, traits=Trait.NO_FLOATS)
_binary("LeftShift", "left_shift", np.left_shift, traits=Trait.NO_FLOATS)
_binary("RightShift", "right_shift", np.right_shift, traits=Trait.NO_FLOATS)

_float_test("IsNaN", "isnan", np.isnan, _test("isnan"), FLOATS)
_float_test("IsInf", "isinf", np.isinf, _test("isinf"), FLOATS)
_float_test("IsFinite", "isfinite", np.isfinite, _test("isfinite"), FLOATS)

_comparison("Equal", "equal", np.equal, tirx.EQ)
_comparison("NotEqual", "not_equal", np.not_equal, tirx.NE)
_comparison("Less", "less", np.less, tirx.LT)
_comparison("LessOrEqual", "less_equal", np.less_equal, tirx.LE)
_comparison("Greater", "greater", np.greater, tirx.GT)
_comparison("GreaterOrEqual", "greater_equal", np.greater_equal, tirx.GE)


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
    Stock("relax.clip", relax.op.clip, _bounds, lambda call: call.args[:1]),
    _clip,
    _clip_formula,
    NUMBERS,
    Trait.ARITHMETIC,
    attrs={"min": -np.inf, "max": np.inf},
    onnx_form=_clip_form,
)

builtin(
    schema("Cast(input) -> output", to=str),
    stock("astype", to="dtype"),
    cann=CAST,
    evaluate=evaluator(lambda x, to: x),
    formula=lambda attrs, x: cast(x, attrs["to"]),
    strategy=pointwise_strategy,
    limits="among float16, bfloat16, float32, int8, uint8, int16, int32, int64 and bool, "
    "except from an integer type to one of 8 or 16 bits that cannot hold it",
    traits=Trait.ARITHMETIC,
    onnx_form=lambda out, x: out.cast(x, out.attrs["to"]),
)

builtin(
    schema(
        "Where(condition: B, X: T, Y: T) -> output: T", BOOL * (len(NUMBERS) + 1), NUMBERS + BOOL
    ),
    stock("where"),
    cann=WHERE,
    evaluate=evaluator(np.where),
    formula=lambda attrs, *scalars: tirx.Select(*scalars),
    strategy=pointwise_strategy,
    traits=Trait.ARITHMETIC,
)
