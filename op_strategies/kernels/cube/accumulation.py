"""Sums products in L0C."""

from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import Index
from op_strategies.lang.operands import Tile, View
from op_strategies.platform.units import Memory, round_up


def accumulate(
    k: KernelBuilder, total: Tile, left: Tile, right: Tile, step: Index, bias: View | None = None
) -> None:
    """Add left × right to `total`. Step 0 starts the sum, from a row of `bias` if there is one.

    `total` may have more rows than `left`; they are left undefined.
    """
    left = left.sized(total.valid[0], left.valid[1])
    with k.when(step == 0):
        if bias is None:
            k.tmatmul(total, left, right)
        else:
            k.tmatmul_bias(total, left, right, _bias_table(k, total, bias))
    with k.when(step > 0):
        k.tmatmul_acc(total, left, right)


def _bias_table(k: KernelBuilder, total: Tile, bias: View) -> Tile:
    capacity = (1, round_up(total.capacity[1], Memory.BT.alignment // 2))  # aligned even in float16
    staged = k.tile(Memory.L1, bias.dtype, capacity, name="bias").sized(*bias.valid)
    table = k.tile(Memory.BT, total.dtype, capacity, name="bias").sized(*bias.valid)
    k.tload(staged, bias)
    k.tmov(table, staged)
    return table
