"""`relay.qnn`. Values are rescaled in float32, where Relay has fixed-point arithmetic."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from tvm.relax import Expr
from tvm.relax import op as rx

from op_strategies.base.errors import AscendError
from op_strategies.prototype import array_of, constant, get_op
from tvm_ascend.relay.expr import Tuple, TupleWrapper, const
from tvm_ascend.relay.layouts import logical_sizes
from tvm_ascend.relay.operators.convolutions import convolve, window_forms, with_signature
from tvm_ascend.relay.operators.elementwise import round_away
from tvm_ascend.relay.operators.products import dense
from tvm_ascend.relay.table import (
    OPERATORS,
    along,
    cast,
    choice,
    counting,
    dtype_of,
    emit,
    fields,
    function,
    is_static,
    make,
    operator,
    scalar,
    shape,
    size_tensor,
)

_ROUNDING = contextvars.ContextVar("rounding", default="None")
_IS_UPWARD = {"None": True, "UPWARD": True, "TONEAREST": False}
# How a simulated operator is told its dtype.
_CODES = {"disable": 0, "int8": 1, "uint8": 2, "int32": 3}


@function("qnn.requantize_config")
@contextlib.contextmanager
def requantize_config(rounding: str = "UPWARD", compute_dtype: str = "float32") -> Iterator[None]:
    """The rounding of each `requantize` that is made or built inside, and names none itself."""
    if rounding not in _IS_UPWARD:
        raise AscendError(f"The rounding is UPWARD or TONEAREST, not {rounding!r}.")
    token = _ROUNDING.set(rounding)
    try:
        yield
    finally:
        _ROUNDING.reset(token)


def _rounding(given: str) -> str:
    return _ROUNDING.get() if given == "None" else given


def _centred(data: Expr, zero_point: Expr, axis: int = -1) -> Expr:
    return cast(cast(data, "int32") - along(cast(zero_point, "int32"), axis, data.ty.ndim), "int32")


def _saturated(steps: Expr, zero_point: Expr, axis: int, dtype: str) -> Expr:
    if "int" not in dtype:
        raise ValueError(f"quantized values are integers, not {dtype}")
    steps, limits = cast(steps, "float32"), np.iinfo(dtype)
    shifted = steps + along(cast(zero_point, "float32"), axis, steps.ty.ndim)
    top = limits.max if limits.bits < 24 else np.nextafter(np.float32(limits.max), np.float32(0))
    return rx.astype(rx.clip(shifted, float(limits.min), float(top)), dtype)


@operator("qnn.quantize", 3)
def _quantize(
    data: Expr, output_scale: Expr, output_zero_point: Expr, axis: int = -1, out_dtype: str = "int8"
) -> Expr:
    steps = round_away(cast(data, "float32") / along(output_scale, axis, data.ty.ndim))
    return _saturated(steps, output_zero_point, axis, out_dtype)


@operator("qnn.dequantize", 3)
def _dequantize(
    data: Expr,
    input_scale: Expr,
    input_zero_point: Expr,
    axis: int = -1,
    out_dtype: str = "float32",
) -> Expr:
    steps = cast(_centred(data, input_zero_point, axis), "float32")
    return cast(steps * along(input_scale, axis, data.ty.ndim), out_dtype)


@operator("qnn.requantize", 5, forms={"rounding": _rounding})
def _requantize(
    data: Expr,
    input_scale: Expr,
    input_zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    axis: int = -1,
    rounding: str = "None",
    compute_dtype: str = "None",
    out_dtype: str = "int8",
) -> Expr:
    steps = _dequantize(data, cast(input_scale / output_scale, "float32"), input_zero_point, axis)
    is_upward = choice("rounding", _rounding(rounding), _IS_UPWARD)
    steps = rx.floor(steps + scalar(0.5, "float32")) if is_upward else round_away(steps)
    return _saturated(steps, output_zero_point, axis, out_dtype)


def _declare_binary(name: str, combine: Callable[[Expr, Expr], Expr]) -> None:
    @operator(name, 8)
    def lower(
        lhs: Expr,
        rhs: Expr,
        lhs_scale: Expr,
        lhs_zero_point: Expr,
        rhs_scale: Expr,
        rhs_zero_point: Expr,
        output_scale: Expr,
        output_zero_point: Expr,
        lhs_axis: int = -1,
        rhs_axis: int = -1,
    ) -> Expr:
        first = _dequantize(lhs, lhs_scale, lhs_zero_point, lhs_axis)
        second = _dequantize(rhs, rhs_scale, rhs_zero_point, rhs_axis)
        real = cast(combine(first, second), "float32")
        return _quantize(real, output_scale, output_zero_point, out_dtype=dtype_of(lhs))


_declare_binary("qnn.add", rx.add)
_declare_binary("qnn.subtract", rx.subtract)
_declare_binary("qnn.mul", rx.multiply)


def _declare_unary(name: str, compute: Callable[[Expr], Expr]) -> None:
    @operator(f"qnn.{name}", 5)
    def lower(
        x: Expr, scale: Expr, zero_point: Expr, output_scale: Expr, output_zero_point: Expr
    ) -> Expr:
        real = emit(compute(_dequantize(x, scale, zero_point)))
        return _quantize(real, output_scale, output_zero_point, out_dtype=dtype_of(x))


def _hardswish(x: Expr) -> Expr:
    return x * rx.clip(x + scalar(3, "float32"), 0.0, 6.0) / scalar(6, "float32")


for _name in ("abs", "erf", "exp", "log", "rsqrt", "sigmoid", "sqrt", "tanh"):
    _declare_unary(_name, getattr(rx, _name))
_declare_unary("hardswish", _hardswish)


@operator("qnn.leaky_relu", "x input_scale input_zero_point output_scale output_zero_point")
def _leaky_relu(
    x: Expr,
    alpha: float,
    input_scale: Expr,
    input_zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
) -> Expr:
    real = emit(rx.nn.leakyrelu(_dequantize(x, input_scale, input_zero_point), alpha))
    return _quantize(real, output_scale, output_zero_point, out_dtype=dtype_of(x))


@operator("qnn.softmax", 5)
def _softmax(
    x: Expr,
    scale: Expr,
    zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    axis: int = -1,
) -> Expr:
    real = emit(rx.nn.softmax(_dequantize(x, scale, zero_point), axis))
    return _quantize(real, output_scale, output_zero_point, out_dtype=dtype_of(x))


@operator("qnn.concatenate", 5)
def _concatenate(
    data: Expr,
    input_scales: Expr,
    input_zero_points: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    axis: int,
) -> Expr:
    parts, output = (
        [fields(x) for x in (data, input_scales, input_zero_points)],
        (output_scale, output_zero_point),
    )
    if len(set(map(len, parts))) != 1:
        raise ValueError("each tensor needs a scale and a zero point")

    def rescaled(x: Expr, *own: Expr) -> Expr:
        pairs = [(array_of(a), array_of(b)) for a, b in zip(own, output, strict=True)]
        is_same = all(a is not None and b is not None and np.array_equal(a, b) for a, b in pairs)
        return x if is_same else _requantize(x, *own, *output, out_dtype=dtype_of(x))

    return rx.concat([rescaled(*each) for each in zip(*parts, strict=True)], axis)


@function("qnn.concatenate")
def concatenate(
    data: Any,
    input_scales: Any,
    input_zero_points: Any,
    output_scale: Any,
    output_zero_point: Any,
    axis: int,
) -> Any:
    """Each tensor of `data` has its own scale and zero point."""
    data = data.astuple() if isinstance(data, TupleWrapper) else data
    own = Tuple(list(input_scales)), Tuple(list(input_zero_points))
    return make("qnn.concatenate", data, *own, output_scale, output_zero_point, axis)


@operator("qnn.avg_pool2d", 5, forms=window_forms(2))
def _avg_pool2d(
    data: Expr,
    input_scale: Expr,
    input_zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    pool_size: Any,
    strides: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    layout: str = "NHWC",
    out_layout: str = "",
) -> Expr:
    """As in Relay, it averages the requantized integers, and drops the fraction."""
    scales = input_scale, input_zero_point, output_scale, output_zero_point
    steps = cast(_requantize(data, *scales, out_dtype="int32"), "float32")
    window = {"pool_size": pool_size, "strides": strides, "padding": padding, "dilation": dilation}
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    mean = emit(OPERATORS["nn.avg_pool2d"].lower(steps, layout, out_layout, **window, **options))
    # A whole mean may come out a little low. No other is this near to a whole number.
    margin = scalar(0.25 / (pool_size[0] * pool_size[1]), "float32")
    whole = rx.trunc(mean + rx.sign(mean) * margin)
    return _saturated(whole, scalar(0, "int32"), -1, dtype_of(data))


def _spread(values: Expr, data: Expr, axis: int) -> Expr:
    """One value for all the channels, or one for each."""
    values = cast(rx.flatten(values), dtype_of(data))
    if not is_static(values):
        places = rx.floor_mod(counting(shape(data)[axis]), size_tensor(shape(values)))
        values = emit(get_op("Gather")(values, places))
    return along(values, axis, data.ty.ndim)


def _has_code(code: Expr, dtype: str) -> Expr:
    return rx.equal(rx.reshape(code, []), scalar(_CODES[dtype], dtype_of(code)))


@operator("qnn.simulated_quantize", 4)
def _simulated_quantize(
    data: Expr, out_dtype: Expr, output_scale: Expr, output_zero_point: Expr, axis: int = -1
) -> Expr:
    scale, zero_point = (_spread(each, data, axis) for each in (output_scale, output_zero_point))
    steps = emit(round_away(data / scale) + zero_point)
    for dtype in ("int8", "uint8", "int32"):
        limits = np.iinfo(dtype)
        clipped = rx.clip(steps, float(limits.min), float(limits.max))
        data = rx.where(_has_code(out_dtype, dtype), clipped, data)
    return data


@operator("qnn.simulated_dequantize", 4)
def _simulated_dequantize(
    data: Expr, in_dtype: Expr, input_scale: Expr, input_zero_point: Expr, axis: int = -1
) -> Expr:
    real = (data - _spread(input_zero_point, data, axis)) * _spread(input_scale, data, axis)
    return rx.where(_has_code(in_dtype, "disable"), data, real)


def _code(dtype: Any) -> Any:
    if isinstance(dtype, str) and dtype not in _CODES:
        raise AscendError(f"A simulated dtype is one of {', '.join(_CODES)}, not {dtype!r}.")
    return const(_CODES[dtype]) if isinstance(dtype, str) else dtype


@function("qnn.simulated_quantize")
def simulated_quantize(
    data: Any, output_scale: Any, output_zero_point: Any, axis: int = -1, out_dtype: Any = "int8"
) -> Any:
    """Like `quantize`, but the result stays in floats. The dtype may be an expression."""
    code = _code(out_dtype)
    return make("qnn.simulated_quantize", data, code, output_scale, output_zero_point, axis)


@function("qnn.simulated_dequantize")
def simulated_dequantize(
    data: Any, input_scale: Any, input_zero_point: Any, axis: int = -1, in_dtype: Any = "int8"
) -> Any:
    """Like `dequantize`, for integers that are held in floats."""
    code = _code(in_dtype)
    return make("qnn.simulated_dequantize", data, code, input_scale, input_zero_point, axis)


def _for_the_cube(*pairs: tuple[Expr, Expr]) -> list[Expr]:
    """Each operand's zero point in that operand's dtype; none unless all are bytes.

    The first operand must have one zero point, and a later one may have one for each channel.
    """
    points: list[Expr] = []
    for operand, zero_point in pairs:
        values, dtype = array_of(zero_point), dtype_of(operand)
        if values is None or dtype not in ("int8", "uint8") or not is_static(operand):
            return []
        if (values.astype(dtype) != values).any() or (values.size != 1 and not points):
            return []
        points.append(constant(values.astype(dtype).reshape(() if values.size == 1 else -1)))
    return points


@operator("qnn.batch_matmul", 6)
def _batch_matmul(
    x: Expr,
    y: Expr,
    x_zero_point: Expr,
    y_zero_point: Expr,
    x_scale: Expr,
    y_scale: Expr,
    out_dtype: str = "int32",
) -> Expr:
    if not x.ty.ndim == y.ty.ndim == 3:
        raise ValueError("it takes tensors of three dimensions")
    if points := _for_the_cube((x, x_zero_point), (y, y_zero_point)):
        return cast(get_op("MatMulInteger")(x, rx.permute_dims(y, [0, 2, 1]), *points), out_dtype)
    y = rx.permute_dims(_centred(y, y_zero_point, 1), [0, 2, 1])
    return cast(rx.matmul(_centred(x, x_zero_point), y), out_dtype)


@operator("qnn.dense", 6)
def _dense(
    data: Expr,
    weight: Expr,
    input_zero_point: Expr,
    kernel_zero_point: Expr,
    input_scale: Expr,
    kernel_scale: Expr,
    units: int | None,
    out_dtype: str = "int32",
) -> Expr:
    points = _for_the_cube((data, input_zero_point), (weight, kernel_zero_point))
    if points and weight.ty.ndim == 2 and units in (None, shape(weight)[0]):
        return cast(get_op("MatMulInteger")(data, rx.permute_dims(weight), *points), out_dtype)
    weight = _centred(weight, kernel_zero_point, 0)
    return cast(dense(_centred(data, input_zero_point), weight, units), out_dtype)


def _conv2d(data: Expr, kernel: Expr, transposed: bool = False, **given: Any) -> Expr:
    data_zero, kernel_zero = given["input_zero_point"], given["kernel_zero_point"]
    points = _for_the_cube((data, data_zero), (kernel, kernel_zero))
    # Depthwise weights may have a row for each channel of the data, not of the result.
    has_filters = logical_sizes(shape(kernel), given["kernel_layout"])["O"] == given["channels"]
    if points and not transposed and (has_filters or not points[1].ty.ndim):
        return convolve(data, kernel, 2, False, points, **given)
    data = _centred(data, data_zero, given["data_layout"].index("C"))
    kernel = _centred(kernel, kernel_zero, given["kernel_layout"].index("O"))
    return convolve(data, kernel, 2, transposed, **given)


def _conv2d_transpose(data: Expr, weight: Expr, **given: Any) -> Expr:
    return _conv2d(data, weight, True, **given)


with_signature(
    _conv2d,
    "data kernel input_zero_point kernel_zero_point input_scale kernel_scale kernel_size channels",
    strides=(1, 1),
    padding=(0, 0),
    dilation=(1, 1),
    groups=1,
    data_layout="NCHW",
    kernel_layout="OIHW",
    out_layout="",
    out_dtype="int32",
)
with_signature(
    _conv2d_transpose,
    "data weight input_zero_point kernel_zero_point input_scale kernel_scale",
    strides=(1, 1),
    padding=(0, 0),
    dilation=(1, 1),
    groups=1,
    channels=None,
    kernel_size=None,
    data_layout="NCHW",
    kernel_layout="IOHW",
    out_layout="",
    output_padding=(0, 0),
    out_dtype="int32",
)
operator("qnn.conv2d", 6, forms=window_forms(2))(_conv2d)
operator("qnn.conv2d_transpose", 6, forms=window_forms(2))(_conv2d_transpose)
