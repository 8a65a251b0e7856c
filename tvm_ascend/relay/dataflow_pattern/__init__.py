"""`relay.dataflow_pattern`: Relay's pattern language.

It has a matcher of its own. That of `relay_passes` backtracks and binds one term to a pattern.
Relay's keeps the first way in which each part matches, and binds a list where a pattern recurs or
lies on a dominator's path. Which calls a user's table groups depends on both.
"""
# ruff: noqa: F403

from tvm_ascend.relay.dataflow_pattern import callbacks, patterns
from tvm_ascend.relay.dataflow_pattern.callbacks import *
from tvm_ascend.relay.dataflow_pattern.patterns import *
from tvm_ascend.relay.missing import explaining

__all__ = [*callbacks.__all__, *patterns.__all__]
__getattr__ = explaining("relay.dataflow_pattern", globals())
