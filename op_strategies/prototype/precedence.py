"""Which of two users' operators of one name is registered."""

import functools
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from op_strategies.prototype import registry
from op_strategies.prototype.opdef import OpDef

# While a vendor's files load: whether an operator gives way to that of an earlier vendor.
GIVES_WAY: ContextVar[Callable[[OpDef], bool] | None] = ContextVar("gives way", default=None)


@functools.wraps(registry.register)
def register(op: OpDef) -> OpDef:
    return register_from(op, sys._getframe(1).f_globals)


def register_from(op: OpDef, origin: Mapping[str, Any]) -> OpDef:
    """On behalf of the `__file__` or `__name__` in `origin`."""
    if isinstance(op, OpDef) and (gives_way := GIVES_WAY.get()) and gives_way(op):
        return op
    # The registry takes an operator's source from the globals of its caller.
    caller = {name: origin.get(name, "") for name in ("__file__", "__name__")}
    registered: OpDef = eval("register(op)", caller | {"register": registry.register, "op": op})
    return registered
