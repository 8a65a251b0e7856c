"""Lets a copying operator stay in NC1HWC0, where its channels fall on whole blocks."""

from collections.abc import Sequence
from dataclasses import replace

from op_strategies.platform.dtypes import c0
from op_strategies.platform.formats import NC1HWC0
from op_strategies.prototype import TensorDesc, Workload
from op_strategies.prototype.strategy import row_major

CHANNELS = 1  # the axis


def keep_blocked(workload: Workload, cuts: Sequence[int], zero_padded: Sequence[bool]) -> Workload:
    """NC1HWC0 if most of the input arrives so and each of `cuts` falls between channel blocks.

    `zero_padded` says for each output whether its padding lanes are then known to hold zeros.
    """
    operands = workload.operands
    blocked = sum(desc.size for desc in operands if desc.format == NC1HWC0)
    free = sum(desc.size for desc in operands if desc.format != NC1HWC0 and not desc.constant)
    if not blocked or blocked < free or any(cut % c0(workload.output.dtype) for cut in cuts):
        return row_major(workload)
    outputs = [
        replace(desc, format=NC1HWC0, zero_padded=zeros)
        for desc, zeros in zip(workload.outputs, zero_padded, strict=True)
    ]
    return workload.storing(map(as_blocked, operands), outputs)


def as_blocked(desc: TensorDesc) -> TensorDesc:
    """An operand in NC1HWC0. One that has to be converted gets zeros for padding at no cost."""
    return desc if desc.format == NC1HWC0 else replace(desc, format=NC1HWC0, zero_padded=True)


def has_zeros(desc: TensorDesc) -> bool:
    """Whether an operand's padding lanes hold zeros once it is in NC1HWC0."""
    return as_blocked(desc).zero_padded


def stored_index(desc: TensorDesc, axis: int, index: int) -> int:
    """Where a position on a logical axis lies on the same axis of the storage."""
    return index // c0(desc.dtype) if desc.format == NC1HWC0 and axis == CHANNELS else index
