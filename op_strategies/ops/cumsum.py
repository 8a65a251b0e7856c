"""CumSum, and what it is taken apart into where its kernel would not serve."""

import operator

import numpy as np
from tvm import relax

from op_strategies.cann.reductions import REDUCTIONS
from op_strategies.kernels.vector.scan import running_sum, sides, tilings
from op_strategies.ops.sequential import running
from op_strategies.platform.dtypes import FLOATS
from op_strategies.platform.isa import F32, I32, I64
from op_strategies.platform.units import ceil_div
from op_strategies.prototype import OpStrategy, Workload, constant, get_op
from op_strategies.prototype.opdef import Operands

_op = relax.op
_DTYPES = (*FLOATS, I32, I64)
_NARROW = 16  # fewer lines than this, side by side, leave most of a copy or a repeat unused
_FEW_COPIES, _SHORT_LINE = 64, 2048  # up to these, that costs less than further launches would
_BLOCKS = 128


def _condition(workload: Workload) -> str | None:
    outer, length, inner = sides(workload)
    if workload.output.dtype == I64:
        return "the vector unit has no sum of int64"
    if 1 < inner < _NARROW and outer * length > _FEW_COPIES:
        return "too few of its lines lie side by side"
    if inner == 1 and outer < _NARROW and length > _SHORT_LINE:
        return "its lines are few and long"
    return None


def _expand(bb: relax.BlockBuilder, workload: Workload, inputs: Operands) -> relax.Expr | None:
    data, soc = workload.input(0), workload.soc
    if data.dtype not in _DTYPES or (data.dtype == "bfloat16" and not soc.has_bfloat16):
        return None
    if data.dtype == I64 and not soc.converts(I32, F32):  # as a product of int64 needs
        return None
    way = _in_words if data.dtype == I64 else _turned if sides(workload)[2] > 1 else _in_blocks
    x = bb.emit(_op.reshape(inputs[0], sides(workload)))
    result = way(bb, x, workload.attrs["exclusive"], workload.attrs["reverse"])
    return _op.reshape(result, data.shape)


# Each of these sums along the second of three axes.


def _turned(bb: relax.BlockBuilder, x: relax.Expr, exclusive: int, reverse: int) -> relax.Expr:
    """With the axis last, a line is one copy."""
    turned = bb.emit(_op.permute_dims(x, (0, 2, 1)))
    return _op.permute_dims(CUMSUM(turned, axis=2, exclusive=exclusive, reverse=reverse), (0, 2, 1))


def _in_blocks(bb: relax.BlockBuilder, x: relax.Expr, exclusive: int, reverse: int) -> relax.Expr:
    """A long line as many short ones, to each of which is added the total of those before it."""
    (outer, length, inner), dtype = map(int, x.ty.shape), str(x.ty.dtype)
    size = ceil_div(length, _BLOCKS)
    if dtype not in (F32, I32):
        return _in_blocks(bb, bb.emit(x.astype(F32)), exclusive, reverse).astype(dtype)
    if missing := size * _BLOCKS - length:
        x = bb.emit(get_op("Pad")(x, pads=(0, 0, 0, 0, missing, 0)))
    blocks = bb.emit(_op.reshape(x, (outer, _BLOCKS, size, inner)))
    totals = bb.emit(_op.sum(blocks, 2, keepdims=True))
    before = bb.emit(CUMSUM(totals, axis=1, exclusive=1, reverse=reverse))
    sums = CUMSUM(blocks, axis=2, exclusive=exclusive, reverse=reverse) + before
    whole = _op.reshape(sums, (outer, size * _BLOCKS, inner))
    return _op.strided_slice(whole, [1], [0], [length]) if missing else whole


def _in_words(bb: relax.BlockBuilder, x: relax.Expr, exclusive: int, reverse: int) -> relax.Expr:
    """The low words are summed first. What each step of that loses is a multiple of 2^32."""
    unit, words = constant(np.int64(2**32)), bb.emit(x.astype(I32))
    low = bb.emit(CUMSUM(words, axis=1, reverse=reverse))
    lost = x + (low - words).astype(I64) - low.astype(I64)
    high = CUMSUM(bb.emit(_op.floor_divide(lost, unit).astype(I32)), axis=1, reverse=reverse)
    sums = high.astype(I64) * unit + low.astype(I64)
    return sums - x if exclusive else sums


CUMSUM = running(
    "CumSum",
    operator.add,
    0,
    _DTYPES,
    strategy=lambda workload: OpStrategy().add_kernel(
        running_sum, "scan", tiling=tilings, condition=_condition
    ),
    expand=_expand,
    cann=REDUCTIONS["CumSum"],
)
