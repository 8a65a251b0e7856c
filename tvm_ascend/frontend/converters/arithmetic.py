"""Element-wise operators. Those without a converter expand as ONNX defines them."""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from tvm_ascend.frontend.entries import MAX_ENTRIES
from tvm_ascend.frontend.ranges import active_ranges
from tvm_ascend.frontend.sizes import entries, known
from tvm_ascend.frontend.table import MICROSOFT, converter, direct
from tvm_ascend.frontend.tensor import Tensor, elementwise, full, maximum, minimum, op, where
from tvm_ascend.frontend.weights import supported_dtype

_UNARY = """Abs Neg Sign Sqrt Exp Log Floor Ceil Round Not BitwiseNot Sin Cos Tan Asin Acos Atan
Sinh Cosh Tanh Asinh Acosh Atanh Erf Sigmoid Relu Softplus IsNaN LeakyRelu Gelu"""
_BINARY = """Add Sub Mul And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Less LessOrEqual Greater
GreaterOrEqual PRelu Max Min"""


def _pairwise(op_type: str, *inputs: Tensor) -> Tensor:
    return functools.reduce(functools.partial(elementwise, op_type), inputs)


direct(*_UNARY.split())
for _type in _BINARY.split():
    converter(_type)(functools.partial(_pairwise, _type))
converter("Reciprocal")(lambda x: 1 / x)
converter("Where")(where)
converter("Gelu", domain=MICROSOFT)(lambda x: op("Gelu", x))
converter("BiasGelu", domain=MICROSOFT)(lambda x, bias: op("Gelu", x + bias))
converter("QuickGelu", domain=MICROSOFT)(lambda x, *, alpha=1.702: x * op("Sigmoid", x * alpha))


@converter("Sum")
def sum_(*inputs: Tensor) -> Tensor:
    parts = [x.widened() for x in inputs] if len(inputs) > 2 else inputs
    return _pairwise("Add", *parts).cast(inputs[0].dtype)


@converter("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return (_pairwise("Add", *(x.widened() for x in inputs)) / len(inputs)).cast(inputs[0].dtype)


@converter("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return op("Gelu", x if bias is None else x + bias, approximate="tanh")


def _is_positive_size(x: Tensor) -> bool:
    if (ranges := active_ranges()) is None or not x.is_static or x.size > MAX_ENTRIES:
        return False
    return all(size is not None and ranges.limits(size)[0] > 0 for size in entries(x))


def _divided(op_type: str, a: Tensor, b: Tensor) -> Tensor:
    """An integer division, kept from the two cases in which a CPU traps."""
    divisor = known(b)
    if _is_positive_size(b) or (divisor is not None and not np.isin(divisor, (0, -1)).any()):
        return elementwise(op_type, a, b)
    b = op("Require", b, ~b.equals(0), message="An integer is divided by zero.")
    if a.dtype.startswith("uint"):
        return elementwise(op_type, a, b)
    negates = b.equals(-1)
    result = elementwise(op_type, a, where(negates, 1, b))
    return where(negates, -result, result)


@converter("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_float else _divided("Div", a, b)


@converter("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    if not a.is_float:
        return _divided("TruncateMod" if fmod else "FloorMod", a, b)
    x, y = a.widened(for_range=False), b.widened(for_range=False)
    rest = elementwise("FloatMod", x, y)
    if not fmod:
        rest = where(~rest.equals(0) & elementwise("Xor", rest < 0, y < 0), rest + y, rest)
        rest = where(rest.equals(0), where(y < 0, -0.0, full((), 0, y.dtype)), rest)
    return rest.cast(a.dtype)


@converter("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    if x.is_float:
        wide = x if exponent.dtype == x.dtype else x.widened()
        return elementwise("Pow", wide, exponent.cast(wide.dtype)).cast(x.dtype)
    if exponent.is_float:
        return elementwise("Pow", x.cast("float64"), exponent.cast("float64")).cast(x.dtype)
    return elementwise("IntegerPow", x, exponent.cast(x.dtype))


@converter("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    """A shift by the width or more, or by a negative count, leaves only the sign."""
    if direction not in ("LEFT", "RIGHT"):
        raise AscendError(f"Its direction is {direction!r}, not LEFT or RIGHT.")
    last = itemsize(x.dtype) * 8 - 1
    within = (count >= 0) & (count <= last)
    shifted = elementwise(f"{direction.title()}Shift", x, where(within, count, last))
    keeps_sign = direction == "RIGHT" and x.dtype.startswith("int")
    return shifted if keeps_sign else where(within, shifted, 0)


@converter("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    if detect_negative == detect_positive:
        return op("IsInf", x) if detect_positive else full(x.shape, False, "bool")
    return op("IsInf", x) & (x > 0 if detect_positive else x < 0)


@converter("Clip")
def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if x.is_float:  # a bound that is left out is the largest finite number
        largest = float(ml_dtypes.finfo(numpy_dtype(x.dtype)).max)
        min, max = -largest if min is None else min, largest if max is None else max
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@converter("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return clip(x * alpha + beta, 0, 1)


@converter("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@converter("Elu")
def elu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x < 0, (op("Exp", minimum(x, 0)) - 1) * alpha, x)


@converter("Selu")
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@converter("Celu")
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x < 0, (op("Exp", minimum(x, 0) / alpha) - 1) * alpha, x)


@converter("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float) -> Tensor:
    return where(x > alpha, x, 0)


@converter("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (op("Abs", x) + 1)


@converter("Shrink")
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    real = x if x.is_float else x.cast("float64")
    return where(real < -lambd, real + bias, where(real > lambd, real - bias, 0)).cast(x.dtype)


def _series(x: Tensor, coefficients: list[float]) -> Tensor:
    """1 + c[0] x + c[1] x² + …, with half as many terms below float64."""
    *rest, last = coefficients if x.dtype == "float64" else coefficients[: len(coefficients) // 2]
    return functools.reduce(lambda value, c: (value + c) * x, reversed(rest), x * last) + 1


@converter("Expm1")
def expm1(x: Tensor) -> Tensor:
    """Near 0, where exp(x) - 1 would cancel, it is a series."""
    wide = x.widened()
    near = wide * _series(wide, [1 / math.factorial(n) for n in range(2, 12)])
    return where(op("Abs", wide) < 0.125, near, op("Exp", wide) - 1).cast(x.dtype)


@converter("Log1p")
def log1p(x: Tensor) -> Tensor:
    """Near 0, where 1 + x would lose digits, it is the series of 2 atanh(x / (2 + x))."""
    wide = x.widened(for_range=False)
    twice = wide / (wide / 2 + 1)
    near = twice * _series(twice * twice, [1 / (4**n * (2 * n + 1)) for n in range(1, 7)])
    return where(op("Abs", wide) < 0.125, near, op("Log", wide + 1)).cast(x.dtype)


# `saturate` and `round_mode` concern only 8-bit floats.
@converter("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.cast(supported_dtype(to))


@converter("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.cast(like.dtype)


@converter("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return op("BitCast", x, to=supported_dtype(to))
