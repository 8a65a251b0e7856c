"""The earlier path of `op_strategies.lang.schedule`."""

from op_strategies.kernels.lowering import lower_schedule
from op_strategies.lang.schedule import cut, double_buffer, on_chip, place, share, stage, verbatim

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
