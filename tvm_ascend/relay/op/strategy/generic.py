"""`relay.op.strategy.generic`: the operators' strategies, and what users build theirs from."""

from typing import Any

from tvm import te, topi
from tvm.topi.utils import get_const_int, get_const_tuple

from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.strategies import built_in, wrappers
from tvm_ascend.relay.strategies.generic_func import (
    GenericFunc,
    generic_func,
    override_native_generic_func,
)
from tvm_ascend.relay.strategies.schedules import Schedule, default_schedule


def naive_schedule(_attrs: Any, outs: Any, _target: Any) -> Schedule:
    """It leaves the tiling to the compiler."""
    return default_schedule(outs)


schedule_injective = GenericFunc("schedule_injective", naive_schedule)
schedule_reduce = GenericFunc("schedule_reduce", naive_schedule)

_TABLED = {
    **built_in.BY_NAME,
    **{name: value for name, value in vars(wrappers).items() if name.startswith(("wrap_", "is_"))},
}
globals().update(_TABLED)

# A backend's file starts with `from .generic import *`, and counts on getting these imports too.
__all__ = ["generic_func", "get_const_int", "get_const_tuple", "override_native_generic_func"]
__all__ += ["naive_schedule", "schedule_injective", "schedule_reduce", "te", "topi", *_TABLED]
__getattr__ = explaining("relay.op.strategy.generic", globals())
