"""Whether two expressions are the same program."""

from typing import Any

import tvm_ffi

from tvm_ascend.relay.expr import Let, Var, parts_of
from tvm_ascend.relay.function import Function


def is_same(first: Any, second: Any) -> bool:
    """TVM's own comparison recurses, and takes exponential time where parts are shared."""
    pending, seen = [(first, second)], set()
    while pending:
        pair = a, b = pending.pop()
        if a.same_as(b) or pair in seen:
            continue
        seen.add(pair)
        if type(a) is not type(b) or isinstance(a, Var) or len(parts_of(a)) != len(parts_of(b)):
            return False
        if not tvm_ffi.structural_equal(_details(a), _details(b)):
            return False
        seen.update(zip(_bound(a), _bound(b), strict=True))
        pending += zip(parts_of(a), parts_of(b), strict=True)
    return True


def _bound(expr: Any) -> list[Var]:
    if isinstance(expr, Function):
        return expr.params
    return [expr.var] if isinstance(expr, Let) else []


def _details(expr: Any) -> Any:
    """All of an expression but its parts."""
    if not parts_of(expr):
        return expr
    fields = [getattr(expr.node, name, None) for name in ("attrs", "index")]
    return [*fields, *(var.ty for var in _bound(expr))]
