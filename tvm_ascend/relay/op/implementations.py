"""Giving an operator a strategy, and declaring a new one."""

import functools
import sys
from typing import Any

import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.hooks.strategies import extend_for_strategies
from tvm_ascend.partition import expand
from tvm_ascend.prepare import relay_calls
from tvm_ascend.relay import table
from tvm_ascend.relay.op import strategy
from tvm_ascend.relay.strategies import built_in, calls, generic_func, new_operators, schedules
from tvm_ascend.relay.strategies.op_strategy import (
    PLEVEL,
    OpImplementation,
    OpSpecialization,
    OpStrategy,
    SpecializedCondition,
)
from tvm_ascend.relay.strategies.records import remove_record
from tvm_ascend.relay.strategies.selection import (
    COMPUTE,
    NEW_OPERATORS,
    STRATEGY,
    from_compute,
    registered,
)

__all__ = [
    "OpImplementation",
    "OpSpecialization",
    "OpStrategy",
    "get",
    "op",
    "register",
    "register_broadcast_schedule",
    "register_compute",
    "register_injective_schedule",
    "register_reduce_schedule",
    "register_schedule",
    "register_stateful",
    "register_strategy",
    "unregister",
]

_STATEFUL = "TOpIsStateful"
# Relay defines these names in the module `relay.op.op`, and users import them from there too.
op = sys.modules[f"{__package__}.op"] = sys.modules[__package__]


def get(op_name: str) -> tvm.ir.Op:
    """An operator of Relay, or one that `op_strategies.register` has been given."""
    new_operators.adopt(str(op_name))
    return table.get(op_name)


def register(op_name: str, describe: str = "") -> None:
    """Declare an operator. `get(op_name).add_type_rel` then types it, and a compute defines it."""
    new_operators.declare(op_name, describe)


def unregister(op_name: str) -> None:
    """Take back all computes and strategies of an operator, and a new operator itself."""
    op, is_new = get(op_name), op_name in NEW_OPERATORS
    for key in (STRATEGY, COMPUTE, *((_STATEFUL, "TOpPattern") if is_new else ())):
        if registered(op, key) is not None:
            op.reset_attr(key)
    built_in.restore(op_name)
    remove_record(op_name)
    if is_new:
        del NEW_OPERATORS[op_name], table.OPERATORS[op_name]


def _set(op_name: str, key: str, value: Any, level: int) -> Any:
    """The highest level counts. A built-in operator has 10, and gives way to its equal."""
    op = get(op_name)
    if value is None:
        return functools.partial(_set, op_name, key, level=level)
    if key != _STATEFUL and not callable(value):
        raise AscendError(f"The {key} of {op_name} must be a function, not {value!r}.")
    if not isinstance(level, int) or not 0 < level < 2**31:
        raise AscendError(f"The level is a positive integer, not {level!r}.")
    if level >= PLEVEL or op_name in NEW_OPERATORS:
        try:
            op.set_attr(key, value, level)
        except tvm.error.InternalError:
            raise AscendError(
                f"{op_name} has its {key} at level {level} already. Give a higher level, or call "
                f"relay.op.unregister({op_name!r}) first."
            ) from None
    return value


def register_strategy(op_name: str, fstrategy: Any = None, level: int = 10) -> Any:
    """`fstrategy(attrs, inputs, out_type, target)` gives the `OpStrategy` of each call."""
    return _set(op_name, STRATEGY, fstrategy, level)


def register_compute(op_name: str, compute: Any = None, level: int = 10) -> Any:
    """`compute(attrs, inputs, out_type)` gives the results as TE tensors, for every target."""
    return _set(op_name, COMPUTE, compute, level)


def register_schedule(op_name: str, schedule: Any, level: int = 10) -> Any:
    """`schedule(attrs, outs, target)` goes with the compute that `register_compute` is given."""
    return register_strategy(op_name, from_compute(get(op_name), schedule), level)


def register_injective_schedule(op_name: str, level: int = 10) -> Any:
    """Take `strategy.schedule_injective`, which by default leaves the tiling to the compiler."""
    return register_schedule(op_name, strategy.schedule_injective, level)


def register_reduce_schedule(op_name: str, level: int = 10) -> Any:
    """Take `strategy.schedule_reduce`, which by default leaves the tiling to the compiler."""
    return register_schedule(op_name, strategy.schedule_reduce, level)


register_broadcast_schedule = register_injective_schedule


def register_stateful(op_name: str, stateful: bool, level: int = 10) -> None:
    """Only False is taken: equal calls may be merged, and those on constants folded."""
    if stateful:
        raise AscendError(f"{op_name} cannot be stateful: an operator is a function of its inputs.")
    _set(op_name, _STATEFUL, False, level)


def _members(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


relay_calls.LOWERINGS.append(calls.held)
expand.SELECTIONS.append(calls.select)
extend_for_strategies(
    _members(
        generic_func,
        "GenericFunc generic_func get_native_generic_func override_native_generic_func",
    ),
    {
        **_members(schedules, "Schedule Stage create_schedule"),
        **dict.fromkeys(("AutoInlineInjective", "AutoInlineElemWise"), schedules.inline_stages),
        "SpecializedCondition": SpecializedCondition,
    },
    schedules.default_schedule,
    new_operators.add_type_rel,
)
