"""`relay.qnn`. Values are rescaled in float32, where Relay has fixed-point arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tvm.relax import Expr
from tvm.relax import op as rx

from tvm_ascend.relay.operators.convolutions import convolve, window_forms, with_signature
from tvm_ascend.relay.operators.elementwise import round_away
from tvm_ascend.relay.operators.products import dense
from tvm_ascend.relay.table import along, cast, dtype_of, operator, scalar


def _centred(data: Expr, zero_point: Expr, axis: int = -1) -> Expr:
    return cast(cast(data, "int32") - along(cast(zero_point, "int32"), axis, data.ty.ndim), "int32")


def _saturated(steps: Expr, zero_point: Expr, axis: int, dtype: str) -> Expr:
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


@operator("qnn.requantize", 5)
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
    is_upward = rounding in ("None", "UPWARD")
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
    weight = _centred(weight, kernel_zero_point, 0)
    return cast(dense(_centred(data, input_zero_point), weight, units), out_dtype)


def _conv2d(data: Expr, kernel: Expr, **given: Any) -> Expr:
    data = _centred(data, given["input_zero_point"], given["data_layout"].index("C"))
    kernel = _centred(kernel, given["kernel_zero_point"], given["kernel_layout"].index("O"))
    return convolve(data, kernel, rank=2, **given)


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
operator("qnn.conv2d", 6, forms=window_forms(2))(_conv2d)
