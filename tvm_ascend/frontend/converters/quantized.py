"""ONNX's quantised operators.

A dequantised tensor remembers its integers, so that a product of two of them, as QDQ files write
it, is an integer product on the cube. The QOperator forms are built from the same parts.
"""

from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.converters.products import Dequantized, integer_conv, matmul
from tvm_ascend.frontend.converters.reductions import largest, smallest
from tvm_ascend.frontend.converters.windows import RANKS
from tvm_ascend.frontend.table import MICROSOFT, converter, direct
from tvm_ascend.frontend.tensor import Tensor, arange, maximum, minimum, op, where
from tvm_ascend.frontend.weights import supported_dtype

_TYPES = "8, 16 and 32-bit integers"


def _spread(x: Tensor, parameter: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point, shaped to broadcast against `x`."""
    if parameter.size == 1:
        return parameter.reshape()
    if block_size:
        return parameter.take(arange(x.shape[x.axis(axis)]) / block_size, axis)
    return parameter.along(axis, x.rank) if parameter.rank == 1 else parameter


def _saturated(steps: Tensor, zero: Tensor | None, dtype: str) -> Tensor:
    if "int" not in dtype:
        raise AscendError(f"It cannot quantise to {dtype}.")
    steps = op("Round", steps.widened(for_range=False))
    if zero is not None and (zero.array is None or zero.array.any()):
        steps = steps + zero.cast(steps.dtype)
    bounds = np.iinfo(dtype)
    return minimum(maximum(steps, bounds.min), bounds.max).cast(dtype)


# `saturate` concerns only 8-bit floats.
@converter("QuantizeLinear", domain=MICROSOFT)
@converter("QuantizeLinear", limits=_TYPES)
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = supported_dtype(output_dtype) if output_dtype else zero.dtype if zero else "uint8"
    real = supported_dtype(precision) if precision else scale.dtype if scale.is_float else "float64"
    steps = x.cast(real) / _spread(x, scale, axis, block_size).cast(real)
    return _saturated(steps, zero and _spread(x, zero, axis, block_size), dtype)


@converter("DequantizeLinear", domain=MICROSOFT)
@converter("DequantizeLinear", limits=f"{_TYPES}, and 4-bit weights")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = supported_dtype(output_dtype) if output_dtype else scale.dtype
    zero = None if zero is None or (zero.array is not None and not zero.array.any()) else zero
    scale, zero = _spread(x, scale, axis, block_size), zero and _spread(x, zero, axis, block_size)
    steps = x.cast("float32").widened(for_range=not x.dtype.endswith("int8"))
    steps = steps if zero is None else steps - zero.cast("float32")
    y = (steps * scale.cast("float32")).cast(dtype)
    return Dequantized(y, x, scale, zero) if x.dtype in ("int8", "uint8") else y


@converter("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, ...]:
    axes = range(x.rank)
    low, high = minimum(smallest(x, axes, False), 0), maximum(largest(x, axes, False), 0)
    scale = where(high > low, (high - low) / 255, 1)
    zero = _saturated(-low / scale, None, "uint8")
    return _saturated(x / scale, zero, "uint8"), scale, zero


direct("MatMulInteger")
converter("ConvInteger", limits=RANKS)(integer_conv)


@converter("QLinearMatMul", limits="8-bit integers")
def quantized_matmul(*inputs: Tensor) -> Tensor:
    a, b = dequantize(*inputs[:3], axis=-2), dequantize(*inputs[3:6], axis=-1)
    return quantize(matmul(a, b), *inputs[6:])


@converter("QLinearConv", limits=RANKS)
def quantized_conv(*inputs: Tensor, **attrs: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    sums = integer_conv(x, w, x_zero, w_zero, **attrs)
    sums = sums + bias[0].along(1, x.rank) if bias else sums
    factor = _spread(sums, x_scale.reshape() * w_scale / y_scale.reshape(), 1, 0)
    return _saturated(sums.cast("float32") * factor, y_zero.reshape(), y_zero.dtype)
