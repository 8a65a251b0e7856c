"""Visitors and mutators of Relay's expressions. Each visits a shared expression once."""

from typing import Any

import tvm

from tvm_ascend.relay.depth import TooDeep
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    GlobalVar,
    If,
    Let,
    Tuple,
    TupleGetItem,
    Var,
    as_expr,
    parts_of,
    rebuilt,
)
from tvm_ascend.relay.function import Function

__all__ = ["ExprFunctor", "ExprMutator", "ExprVisitor"]

_METHODS = {
    Call: "visit_call",
    Var: "visit_var",
    Constant: "visit_constant",
    tvm.ir.Op: "visit_op",
    Function: "visit_function",
    Tuple: "visit_tuple",
    TupleGetItem: "visit_tuple_getitem",
    If: "visit_if",
    Let: "visit_let",
    GlobalVar: "visit_global_var",
}
_TOO_DEEP = (
    "The visitor has recursed deeper than Python allows. Raise the limit with "
    "sys.setrecursionlimit, or use relay.analysis.post_order_visit, which has none."
)


class ExprFunctor:
    def __init__(self) -> None:
        self.memo_map: dict[Any, Any] = {}

    def visit(self, expr: Any) -> Any:
        if expr not in self.memo_map:
            node = as_expr(expr)
            method = _METHODS.get(type(node))
            try:
                self.memo_map[expr] = getattr(self, method)(node) if method else node
            except RecursionError:
                raise TooDeep(_TOO_DEEP) from None
        return self.memo_map[expr]

    def _visit_parts(self, expr: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no {_METHODS[type(expr)]}.")

    def visit_call(self, expr: Any) -> Any:
        return self._visit_parts(expr)

    visit_var = visit_constant = visit_op = visit_function = visit_global_var = visit_call
    visit_tuple = visit_tuple_getitem = visit_if = visit_let = visit_call


class ExprVisitor(ExprFunctor):
    def _visit_parts(self, expr: Any) -> None:
        for part in parts_of(expr):
            self.visit(part)


class ExprMutator(ExprFunctor):
    def _visit_parts(self, expr: Any) -> Any:
        return rebuilt(expr, [as_expr(self.visit(part)) for part in parts_of(expr)])
