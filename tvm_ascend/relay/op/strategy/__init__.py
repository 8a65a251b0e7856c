"""`relay.op.strategy`."""
# ruff: noqa: F403

from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.op.strategy import generic
from tvm_ascend.relay.op.strategy.generic import *
from tvm_ascend.relay.op.strategy.generic import schedule_injective, schedule_reduce

__all__ = ["generic", "schedule_injective", "schedule_reduce"]
__all__ += [name for name in generic.__all__ if name not in __all__]
__getattr__ = explaining("relay.op.strategy", globals())
