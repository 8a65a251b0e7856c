"""Products and lookups whose constant weights of 8 bits or fewer stay packed."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.ops.packed import DTYPES, LARGEST_BLOCK
from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.units import FRACTAL_ROWS, ceil_div, round_up
from op_strategies.prototype.tensors import differ, may_broadcast
from relay_passes.ir.names import EXPANDED
from tvm_ascend.frontend.builder import current
from tvm_ascend.frontend.converters.products import Dequantized
from tvm_ascend.frontend.converters.quantized import dequantize
from tvm_ascend.frontend.deferred import PACKED_CONVERTERS, Deferred, NotPacked, Quantized
from tvm_ascend.frontend.sizes import required
from tvm_ascend.frontend.table import MICROSOFT, converter
from tvm_ascend.frontend.tensor import Tensor, Widened, op, tensor
from tvm_ascend.frontend.weights import Unsupported, dtype_name, supported_dtype

_HALF = np.finfo("float16")
_EXPONENTS = (0, 8, 16, 24)  # few, so that like layers share a kernel


@dataclass(frozen=True)
class _Lines:
    """The operands of PackedMatMul or PackedGather, but for blocks of any size."""

    steps: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray | None
    bits: int
    block: int
    size: int  # of a line

    @classmethod
    def of(cls, weights: Quantized) -> "_Lines":
        """A matrix's rows, in as few bits as their values allow."""
        steps, zero = weights.steps, weights.zero
        if zero.dtype.kind == "f":
            raise NotPacked("its zero points are not whole numbers within the weights' range")
        low, high = int(min(steps.min(), zero.min())), int(max(steps.max(), zero.max()))
        bits = 4 if high - low < 16 else 8
        below_middle = int(zero.flat[0]) - 2 ** (bits - 1)
        is_centred = not np.ptp(zero) and below_middle <= low and high < below_middle + 2**bits
        base = np.uint8((below_middle if is_centred else low) % 256)
        steps = steps.view("uint8") - base
        if bits == 4:
            steps = np.pad(steps, ((0, 0), (0, 1))) if steps.shape[1] % 2 else steps
            steps = steps[:, ::2] | steps[:, 1::2] << 4
        rows = np.arange(len(steps)) // weights.runs[0]
        zeros = None if is_centred else zero.view("uint8")[rows] - base
        return cls(steps, weights.scale[rows], zeros, bits, weights.runs[1], weights.steps.shape[1])

    def emit(self, op_type: str, x: Tensor, dtype: str, **attrs: int) -> Tensor:
        if dtype not in DTYPES:
            raise NotPacked(f"the vector unit expands weights to {' and '.join(DTYPES)} only")
        if x.is_constant:
            raise NotPacked("its other operand is a constant too")
        block, exponent = self._kernels_block(), self._exponent()
        blocks = np.arange(0, self.size, block) // self.block
        scales = np.ldexp(self.scales[:, blocks].astype("float32"), exponent)
        zeros = None if self.zeros is None else tensor(self.zeros[:, blocks])
        width = len(blocks) * block * self.bits // 8
        steps = self.steps[:, :width]
        if missing := width - steps.shape[1]:
            steps = np.pad(steps, ((0, 0), (0, missing)))
        form = {"bits": self.bits, "block_size": block, "alpha": 2.0**-exponent}
        return op(op_type, x, tensor(steps), _stored(scales, dtype), zeros, **form, **attrs)

    def _kernels_block(self) -> int:
        """One that lies within ours. At 4 bits the kernels take blocks in pairs."""
        if self.block >= self.size:
            pairs = ceil_div(self.size, 2 * LARGEST_BLOCK)
            return round_up(ceil_div(self.size, 2 * pairs), FRACTAL_ROWS)
        if self.block % FRACTAL_ROWS:
            raise NotPacked(f"its scales change within {FRACTAL_ROWS} weights of a sum or a row")
        block = self.block if self.block <= LARGEST_BLOCK else math.gcd(self.block, LARGEST_BLOCK)
        is_odd = self.bits == 4 and ceil_div(self.size, block) % 2
        return block // 2 if is_odd and block % (2 * FRACTAL_ROWS) == 0 else block

    def _exponent(self) -> int:
        """That of the factor which keeps all digits of the scales in float16, as far as it can."""
        sizes = np.abs(self.scales.astype("float32"))
        if not np.isfinite(largest := float(sizes.max())):
            raise NotPacked("a scale is infinite or NaN")
        smallest = float(sizes.min(where=sizes > 0, initial=1)) / (16 if self.bits == 4 else 1)
        room = [e for e in _EXPONENTS if largest * 2 ** (e + self.bits) <= float(_HALF.max)] or [0]
        return next((e for e in room if smallest * 2**e >= float(_HALF.tiny)), room[-1])


def _stored(array: np.ndarray, dtype: str) -> Tensor:
    """Unlike `tensor(array, dtype)`, it does not fill a placeholder in."""
    with np.errstate(over="ignore"):
        return tensor(array.astype(numpy_dtype(dtype), copy=False))


def _packed_converter(op_type: str) -> Callable[[Callable[..., Tensor | None]], Any]:
    return functools.partial(PACKED_CONVERTERS.setdefault, op_type)


def _quantized(
    steps: np.ndarray, scale: np.ndarray, zero: np.ndarray, axis: int, block: int, dtype: str
) -> Quantized | None:
    """As DequantizeLinear reads them; None if their shapes do not fit."""
    runs = list(steps.shape)
    if scale.size > 1:
        if not -steps.ndim <= axis < steps.ndim or block < 0:
            return None
        runs = [1] * steps.ndim if block else runs
        runs[axis] = block or 1
    shape = tuple(map(ceil_div, steps.shape, runs))
    given = shape if block else (math.prod(shape),)
    if zero.size not in (1, scale.size) or (scale.size > 1 and scale.shape != given):
        return None
    zero = np.broadcast_to(zero.reshape(shape if zero.size > 1 else ()), shape)
    return Quantized(steps, scale.reshape(shape), zero, tuple(runs), dtype)


def _floats(weights: Quantized) -> Tensor:
    scale, zero = (weights.spread(x).astype("float32") for x in (weights.scale, weights.zero))
    return _stored((weights.steps - zero) * scale, weights.dtype)


@_packed_converter("DequantizeLinear")
def _defer(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor | None:
    if x.dtype not in ("int8", "uint8") or x.rank < 2 or (zero and zero.dtype != x.dtype):
        return None
    steps, scales, zeros = x.array, scale.array, (zero or tensor(0, x.dtype)).array
    if steps is None or scales is None or zeros is None or not steps.size:
        return None
    dtype = supported_dtype(output_dtype) if output_dtype else scale.dtype
    if (weights := _quantized(steps, scales, zeros, axis, block_size, dtype)) is None:
        return None
    if block_size:
        return Deferred(weights, lambda: _floats(weights))
    attrs = {"axis": axis, "output_dtype": output_dtype}
    return Deferred(weights, lambda: dequantize(x, scale, zero, **attrs))


@_packed_converter("Transpose")
def _transpose(x: Tensor, *, perm: tuple[int, ...] | None = None) -> Tensor | None:
    if not isinstance(x, Deferred) or x.rank != 2 or tuple(perm or (1, 0)) != (1, 0):
        return None
    return Deferred(x.quantized.transposed((1, 0)), lambda: x.transpose(1, 0), x.nodes)


@_packed_converter("Cast")
def _narrow(x: Tensor, *, to: int, **_: Any) -> Tensor | None:
    if not isinstance(x, Deferred) or dtype_name(to) not in (x.dtype, "float16"):
        return None
    dtype = dtype_name(to)
    return Deferred(replace(x.quantized, dtype=dtype), lambda: x.cast(dtype), x.nodes)


def _product(
    a: Tensor, b: Tensor, alpha: float = 1, transA: int = 0, transB: int = 0
) -> Tensor | None:
    """None also for operands that do not fit each other, which the usual converter reports."""
    if isinstance(a, Deferred):
        raise NotPacked("they are the left factor of a product")
    if not isinstance(b, Deferred) or a.dtype != b.dtype or not a.rank or a.is_empty:
        return None
    if b.rank != 2:
        raise NotPacked("they are a batch of matrices")
    weights = b.quantized if transB else b.quantized.transposed((1, 0))
    size = weights.steps.shape[1]
    if isinstance(a, Dequantized) and weights.runs[1] >= size:
        return None  # the cube multiplies the integers
    a = a.transpose(1, 0) if transA else a
    if differ(a.shape[-1], size):
        return None
    # Only alpha may bring the sums in range, so it cannot wait until they are rounded.
    lines = _Lines.of(replace(weights, scale=weights.scale.astype("float32") * alpha))
    return lines.emit("PackedMatMul", a.assume((*a.shape[:-1], size)), a.dtype)


_packed_converter("MatMul")(_product)


@_packed_converter("Gemm")
def _gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, beta: float = 1, **attrs: Any
) -> Tensor | None:
    if a.rank != 2 or (y := _product(a, b, **attrs)) is None:
        return None
    if c is None or not beta:
        return y
    fits = c.rank <= 2 and may_broadcast(c.shape, y.shape)
    return y + (c if beta == 1 else c * beta) if fits else None


def _lookup(weights: Quantized, indices: Tensor, axis: int) -> Tensor:
    if weights.steps.ndim != 2 or axis not in (0, -2):
        raise NotPacked("it takes something other than the rows of a matrix")
    rows, width = weights.steps.shape
    if weights.runs[0] < rows or weights.runs[1] >= width:
        return _Lines.of(weights).emit("PackedGather", indices, weights.dtype, width=width)
    # What varies by column alone is applied to the rows that were taken.
    one, zero = np.ones((1, 1), "float32"), np.zeros((1, 1), weights.steps.dtype)
    steps = _lookup(Quantized(weights.steps, one, zero, (rows, width), weights.dtype), indices, 0)
    scale, zero = (weights.spread(x)[0] for x in (weights.scale, weights.zero))
    return (steps - zero if zero.any() else steps) * scale


@_packed_converter("Gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor | None:
    return _lookup(x.quantized, indices, axis) if isinstance(x, Deferred) else None


def _split_bytes(packed: np.ndarray, bits: int) -> np.ndarray:
    """Along the last axis."""
    parts = packed[..., None] >> np.arange(0, 8, bits, dtype="uint8") & 2**bits - 1
    return parts.reshape(*packed.shape[:-1], -1)


def _expanded(weights: Quantized, reason: NotPacked) -> Tensor:
    """For a node that dequantises its own weights, and so is not folded itself."""
    for node in current().nodes[-1:]:
        current().notes[f"{node}/weights"] = f"{EXPANDED}: {reason}"
    return _floats(weights)


# `accuracy_level` only allows a narrower computation than the one made here.
@converter("MatMulNBits", domain=MICROSOFT, limits="constant weights of 2, 4 or 8 bits, no g_idx")
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    if groups is not None or bits not in (2, 4, 8) or b.dtype != "uint8":
        raise Unsupported("It supports 2, 4 and 8 bits, without the input g_idx.")
    if min(K, N, block_size) < 1 or block_size % 8 or not a.rank:
        raise AscendError(f"It cannot multiply {a} with K={K}, N={N} and block_size={block_size}.")
    blocks = ceil_div(K, block_size)
    a.require_shape("input A", *[None] * (a.rank - 1), K)

    def matrix(x: Tensor, cols: int) -> np.ndarray:
        if x.size != N * cols:
            raise AscendError(f"Its input {x} must hold {cols} values for each of {N} columns.")
        return required(x).reshape(N, cols)

    steps, scale = matrix(b, blocks * block_size * bits // 8), matrix(scales, blocks)
    if zeros is None:
        zero = np.full((N, blocks), 2 ** (bits - 1), "uint8")
    elif zeros.dtype == "uint8":
        zero = _split_bytes(matrix(zeros, ceil_div(blocks * bits, 8)), bits)[:, :blocks]
    else:
        zero = matrix(zeros, blocks).astype("float32")
        zero = zero.astype("uint8") if np.isin(zero, range(2**bits)).all() else zero

    def weights() -> Quantized:
        return Quantized(_split_bytes(steps, bits)[:, :K], scale, zero, (1, block_size), a.dtype)

    try:
        if bits == 2 or zero.dtype != "uint8":
            lines = _Lines.of(weights())
        else:
            given = None if (zero == 2 ** (bits - 1)).all() else zero
            lines = _Lines(steps, scale, given, bits, block_size, K)
        y = lines.emit("PackedMatMul", a.assume((*a.shape[:-1], K)), a.dtype)
    except NotPacked as reason:
        y = a @ _expanded(weights().transposed((1, 0)), reason)
    return y if bias is None else y + bias


@converter("GatherBlockQuantized", domain=MICROSOFT, limits="constant integers of 2, 4 or 8 bits")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    if data.dtype not in ("int8", "uint8") or bits not in (2, 4, 8) or not data.rank:
        raise Unsupported("It supports integers of 2, 4 and 8 bits.")
    steps, scale = required(data), required(scales)
    zero = required(zeros) if zeros else np.zeros((), data.dtype)
    if not isinstance(data, Widened):  # bytes, which hold several steps of the last axis
        steps, middle = _split_bytes(steps, bits), np.array(2 ** (bits - 1), "uint8")
        zero = _split_bytes(zero, bits)[..., : scale.shape[-1]] if zeros else middle
    weights = _quantized(steps, scale, zero, quantize_axis, block_size, scales.dtype)
    if weights is None or block_size < 1:
        raise AscendError(f"Its scales, {scales}, or its zero points do not fit its data, {data}.")
    try:
        return _lookup(weights, indices, gather_axis)
    except NotPacked as reason:
        return _expanded(weights, reason).take(indices, gather_axis)
