"""Keeps the order of a module's bindings in its text.

A module has no lets, but it has their values in the order and the scopes that they gave.
"""

from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from tvm_ascend.prepare.relay_calls import DIALECT, WRITTEN
from tvm_ascend.relay.expr import If, Let, Var
from tvm_ascend.relay.from_relax import to_relay
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.views import view_of


def in_order(function: Function, mod: tvm.IRModule) -> Function:
    """With a let for each value, if the plain expression would read back in another order."""
    if not function.is_lowered or function.attrs.get(DIALECT) != WRITTEN:
        return function
    again = lower_function(function.with_parts(function.parts), mod)
    is_same = tvm_ffi.structural_equal(again.body, function.node.body, map_free_vars=True)
    return function if is_same else _with_lets(function.node)


def _with_lets(node: Any) -> Any:
    if isinstance(node, relax.Function):
        params = [view_of(Var, param) for param in node.params]
        return Function(params, _with_lets(node.body), node.ret_ty, attrs=node.attrs)
    if isinstance(node, relax.If):
        return If(to_relay(node.cond), _with_lets(node.true_branch), _with_lets(node.false_branch))
    if not isinstance(node, relax.SeqExpr):
        return to_relay(node)
    body = _with_lets(node.body)
    for binding in reversed([binding for block in node.blocks for binding in block.bindings]):
        body = Let(view_of(Var, binding.var), _with_lets(binding.value), body)
    return body
