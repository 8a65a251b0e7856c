"""From Relax to Relay's expressions. A call that Relay has no operator for stays as it is."""

from collections.abc import Iterable, Sequence
from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from tvm_ascend.prepare.relay_calls import PREFIX
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    GlobalVar,
    If,
    Leaf,
    Let,
    RelayExpr,
    Tuple,
    TupleGetItem,
    Var,
    post_order,
)
from tvm_ascend.relay.function import Blocks, Function
from tvm_ascend.relay.table import OPERATORS, READERS, plain_attrs
from tvm_ascend.relay.views import view_of


def to_relay(expr: relax.Expr, params: Iterable[Var] = ()) -> Any:
    if isinstance(expr, Blocks):
        return expr.function.result
    return _Raising({param: param for param in params}).expr(expr)


class _Raising:
    def __init__(self, known: dict[relax.Expr, Any]) -> None:
        self._known = known

    def expr(self, root: relax.Expr) -> Any:
        if root not in self._known:
            for node in post_order(root, self._operands):
                if node not in self._known:
                    self._add(node)
        return self._known[root]

    def _add(self, node: relax.Expr) -> None:
        expr = self._known[node] = self._raised(node)
        is_typed = not node.ty.is_missing() and not isinstance(node.ty, relax.AnyType)
        if is_typed and isinstance(expr, RelayExpr) and expr.known_type is None:
            expr.known_type = node.ty

    def _operands(self, node: relax.Expr) -> Sequence[relax.Expr]:
        """Those that may be nested deep, as in a function that is stored as it was written."""
        if node in self._known or isinstance(node, RelayExpr):
            return ()
        if isinstance(node, relax.Call | relax.Tuple):
            return list(node.args if isinstance(node, relax.Call) else node.fields)
        return [node.tuple_value] if isinstance(node, relax.TupleGetItem) else ()

    def _raised(self, node: relax.Expr) -> Any:
        if isinstance(node, RelayExpr | tvm.ir.Op | GlobalVar):
            return node
        if isinstance(node, relax.Call):
            return self._call(node, [self.expr(arg) for arg in node.args])
        if isinstance(node, relax.SeqExpr):
            return self._sequence(node)
        if isinstance(node, relax.Tuple):
            return Tuple(map(self.expr, node.fields))
        if isinstance(node, relax.TupleGetItem):
            return TupleGetItem(self.expr(node.tuple_value), node.index)
        if isinstance(node, relax.If):
            cond, first, second = map(self.expr, (node.cond, node.true_branch, node.false_branch))
            return If(cond, first, second, node.span)
        if isinstance(node, relax.Function):
            return view_of(Function, node)
        if isinstance(node, relax.Var) and not tvm.ir.is_prim_expr(node):
            return view_of(Var, node)
        is_tensor = isinstance(getattr(node, "value", None), tvm.runtime.Tensor)
        return view_of(Constant if is_tensor else Leaf, node)

    def _sequence(self, node: relax.SeqExpr) -> Any:
        bindings = [binding for block in node.blocks for binding in block.bindings]
        if bindings and node.ty.is_missing():
            (let,) = bindings
            return Let(self.expr(let.var), self.expr(let.value), self.expr(node.body))
        for binding in bindings:
            if isinstance(binding, relax.MatchCast):
                raise AscendError(
                    "The function has sizes that depend on its data, which Relay's expressions "
                    "cannot show here. Work on it with tvm.relax."
                )
            self._known[binding.var] = self.expr(binding.value)
        return self.expr(node.body)

    def _call(self, node: relax.Call, args: list[Any]) -> Any:
        name = str(node.op.name) if isinstance(node.op, tvm.ir.Op) else ""
        if operator := OPERATORS.get(name.removeprefix(PREFIX)):
            return Call(operator.op, args, plain_attrs(node.attrs), None, node.span)
        read = None if node.ty.is_missing() else READERS.get(name)
        if read is None or (call := read(node, *args)) is None:
            return Call(self.expr(node.op), args, node.attrs, node.ty_args, node.span)
        return call if node.span is None else Call(call.op, call.args, call.attrs, None, node.span)
