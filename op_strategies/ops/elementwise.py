"""Arithmetic, comparisons, logic, Cast and Where."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx

from op_strategies.kernels.vector.declare import declare, evaluator
from op_strategies.kernels.vector.pointwise import pointwise_strategy
from op_strategies.kernels.vector.scalars import cast, like
from op_strategies.platform.dtypes import FLOATS
from op_strategies.prototype import Attr, Attrs, OpDef, Port, Stock, register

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


_op = relax.op
# Type, Relax operator, NumPy function, formula, dtypes on the AI Core.
_UNARY: Sequence[tuple[Any, ...]] = [
    ("Neg", _op.negative, np.negative, _negate, SIGNED),
    ("Abs", _op.abs, np.abs, _absolute, NUMBERS),
    ("Sign", _op.sign, np.sign, _sign, NUMBERS),
    ("Square", _op.square, np.square, lambda x: tirx.Mul(x, x), NUMBERS),
    ("Sqrt", _op.sqrt, np.sqrt, tirx.sqrt, FLOATS),
    ("Rsqrt", _op.rsqrt, lambda x: 1 / np.sqrt(x), tirx.rsqrt, FLOATS),
    ("Exp", _op.exp, np.exp, tirx.exp, FLOATS),
    ("Log", _op.log, np.log, tirx.log, FLOATS),
    ("Floor", _op.floor, np.floor, tirx.floor, FLOATS),
    ("Ceil", _op.ceil, np.ceil, tirx.ceil, FLOATS),
    ("Trunc", _op.trunc, np.trunc, tirx.trunc, FLOATS),
    ("Round", _op.round, np.round, tirx.nearbyint, FLOATS),
    ("Not", _op.logical_not, np.logical_not, tirx.Not, BOOL),
    ("BitwiseNot", _op.bitwise_not, np.invert),
    ("Sin", _op.sin, np.sin),
    ("Cos", _op.cos, np.cos),
    ("Tan", _op.tan, np.tan),
    ("Asin", _op.asin, np.arcsin),
    ("Acos", _op.acos, np.arccos),
    ("Atan", _op.atan, np.arctan),
    ("Sinh", _op.sinh, np.sinh),
    ("Cosh", _op.cosh, np.cosh),
    ("Asinh", _op.asinh, np.arcsinh),
    ("Acosh", _op.acosh, np.arccosh),
    ("Atanh", _op.atanh, np.arctanh),
]
_BINARY: Sequence[tuple[Any, ...]] = [
    ("Add", _op.add, np.add, tirx.Add, NUMBERS),
    ("Sub", _op.subtract, np.subtract, tirx.Sub, NUMBERS),
    ("Mul", _op.multiply, np.multiply, tirx.Mul, NUMBERS),
    ("Div", _op.divide, _divide, tirx.Div, (*FLOATS, "int8", "uint8", "int16")),
    ("Max", _op.maximum, np.maximum, tirx.Max, NUMBERS),
    ("Min", _op.minimum, np.minimum, tirx.Min, NUMBERS),
    ("Pow", _op.power, _power, lambda a, b: tirx.call_intrin(a.ty, "tirx.pow", a, b), FLOATS),
    ("And", _op.logical_and, np.logical_and, tirx.And, BOOL),
    ("Or", _op.logical_or, np.logical_or, tirx.Or, BOOL),
    ("Xor", _op.logical_xor, np.logical_xor, tirx.NE, BOOL),
    ("FloorDiv", _op.floor_divide, np.floor_divide),
    ("FloorMod", _op.floor_mod, np.mod),
    ("TruncateMod", _op.mod, np.fmod),
    ("BitwiseAnd", _op.bitwise_and, np.bitwise_and),
    ("BitwiseOr", _op.bitwise_or, np.bitwise_or),
    ("BitwiseXor", _op.bitwise_xor, np.bitwise_xor),
    ("LeftShift", _op.left_shift, np.left_shift),
    ("RightShift", _op.right_shift, np.right_shift),
]
_TESTS: Sequence[tuple[Any, ...]] = [
    ("IsNaN", _op.isnan, np.isnan, _test("isnan"), FLOATS),
    ("IsInf", _op.isinf, np.isinf, _test("isinf"), FLOATS),
    ("IsFinite", _op.isfinite, np.isfinite, _test("isfinite"), FLOATS),
]
_COMPARISONS: Sequence[tuple[Any, ...]] = [
    ("Equal", _op.equal, np.equal, tirx.EQ),
    ("NotEqual", _op.not_equal, np.not_equal, tirx.NE),
    ("Less", _op.less, np.less, tirx.LT),
    ("LessOrEqual", _op.less_equal, np.less_equal, tirx.LE),
    ("Greater", _op.greater, np.greater, tirx.GT),
    ("GreaterOrEqual", _op.greater_equal, np.greater_equal, tirx.GE),
]

for _row in _UNARY:
    declare(*_row)
for _row in _BINARY:
    declare(*_row, inputs=("A", "B"))
for _row in _TESTS:
    declare(*_row, result="bool")
for _type, _make, _function, _formula in _COMPARISONS:
    declare(
        _type,
        _make,
        _function,
        _formula,
        (*NUMBERS, "bool", "int64"),
        inputs=("A", "B"),
        result="bool",
        limits="int64 only against one constant below 2^24",
    )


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


# As in Relax, and unlike ONNX, `min` wins where the bounds cross.
declare(
    "Clip",
    Stock("relax.clip", _op.clip, _bounds, lambda call: call.args[:1]),
    _clip,
    _clip_formula,
    NUMBERS,
    attrs=[Attr("min", "float", -np.inf), Attr("max", "float", np.inf)],
)


def _cast(attrs: Attrs, x: tirx.Expr) -> tirx.Expr:
    return cast(x, attrs["to"])


register(
    OpDef(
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
    )
)

register(
    OpDef(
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
    )
)
