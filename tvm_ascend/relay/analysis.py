"""`relay.analysis`: questions about an expression."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import tvm
from tvm import relax

from tvm_ascend.relay.expr import (
    Call,
    Constant,
    Tuple,
    all_vars,
    as_expr,
    bound_vars,
    free_vars,
    post_order,
)
from tvm_ascend.relay.missing import explaining

__all__ = [
    "all_vars",
    "bound_vars",
    "check_constant",
    "free_vars",
    "list_op_freqs",
    "post_order_visit",
]
__getattr__ = explaining("relay.analysis", globals())


def post_order_visit(expr: Any, fvisit: Callable[[Any], None]) -> None:
    for part in post_order(as_expr(expr)):
        fvisit(part)


def check_constant(expr: Any) -> bool:
    parts = post_order(expr, lambda part: part.fields if isinstance(part, Tuple) else ())
    return all(isinstance(part, Tuple | Constant) for part in parts)


def list_op_freqs(mod: tvm.IRModule) -> dict[str, int]:
    functions = (f for _, f in mod.functions_items() if isinstance(f, relax.Function))
    calls = (e for f in functions for e in post_order(as_expr(f)) if isinstance(e, Call))
    return dict(Counter(str(call.op.name) for call in calls if isinstance(call.op, tvm.ir.Op)))
