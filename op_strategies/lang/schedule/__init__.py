"""Kernels from a compute definition and a schedule.

A schedule cuts loops into tiles and gives buffers their memories. Each block with its innermost
loops then becomes one call of a tile intrinsic, chosen by the memories that it reads and writes.
"""

from op_strategies.lang.schedule.lowering import lower_schedule
from op_strategies.lang.schedule.primitives import (
    cut,
    double_buffer,
    on_chip,
    place,
    share,
    stage,
    verbatim,
)

__all__ = [
    "cut",
    "double_buffer",
    "lower_schedule",
    "on_chip",
    "place",
    "share",
    "stage",
    "verbatim",
]
