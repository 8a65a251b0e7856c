"""Types for many expressions of one program, in time that grows only with its length."""

from contextlib import suppress
from typing import Any

import tvm

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call, GlobalVar, RelayExpr, Var, free_vars, parts_of, post_order
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.to_relax import lower_function


def type_of(expr: Any) -> Any:
    """None for what has no type, such as an operator."""
    if not isinstance(expr, RelayExpr):
        return None
    # Inference goes back as far as the nearest known types, so the earliest calls come first.
    with suppress(AscendError):  # a call may have a type only within its let or function
        for each in post_order(expr, _untyped_parts):
            if isinstance(each, Call):
                _ = each.checked_type
    return expr.checked_type


def infer_types(program: Any, mod: tvm.IRModule | None) -> None:
    """Also type what an expression alone cannot tell: weights, and calls of `mod`'s functions."""
    function = program if isinstance(program, Function) else Function(free_vars(program), program)
    if any(map(_is_untyped, function.params)):
        for param, typed in zip(function.params, lower_function(function, mod).params, strict=True):
            param.known_type = typed.ty
    for expr in post_order(function):
        if isinstance(expr, Call) and isinstance(expr.op, GlobalVar) and expr.known_type is None:
            if mod is None or expr.op.name_hint not in mod:
                raise AscendError(f"The type of @{expr.op.name_hint} is needed. Pass its module.")
            expr.known_type = lower_function(mod[expr.op.name_hint], mod).ret_ty
    type_of(function.result)


def _is_untyped(var: Var) -> bool:
    return var.type_annotation is None and var.known_type is None


def _untyped_parts(expr: Any) -> Any:
    is_known = isinstance(expr, Function) or getattr(expr, "known_type", None) is not None
    return () if is_known else parts_of(expr)
