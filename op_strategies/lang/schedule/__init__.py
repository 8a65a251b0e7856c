"""Kernels from a compute definition and a schedule.

A schedule splits loops into tiles and gives buffers their memories. Each block with its innermost
loops then becomes one call of a tile intrinsic, chosen by the memories that it reads and writes.
"""

from op_strategies.lang.schedule.primitives import (
    bind,
    cache_read,
    compute_at,
    double_buffer,
    on_chip,
    split,
    verbatim,
)

cut, stage, place, share = split, cache_read, compute_at, bind  # their earlier names

__all__ = [
    "bind",
    "cache_read",
    "compute_at",
    "cut",
    "double_buffer",
    "on_chip",
    "place",
    "share",
    "split",
    "stage",
    "verbatim",
]
