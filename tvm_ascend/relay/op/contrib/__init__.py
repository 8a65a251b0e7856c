"""`relay.op.contrib`: external compilers. Ascend is the one that is built in."""

from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.op.contrib import register
from tvm_ascend.relay.op.contrib.register import get_pattern_table, register_pattern_table

__all__ = ["get_pattern_table", "register", "register_pattern_table"]
__getattr__ = explaining("relay.op.contrib", globals())
