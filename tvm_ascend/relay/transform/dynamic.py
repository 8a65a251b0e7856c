"""DynamicToStatic."""

from typing import Any

import tvm
from tvm import relax
from tvm.ir.transform import Pass, PassContext, module_pass

from op_strategies.base.errors import AscendError, InternalError
from tvm_ascend.prepare.relay_calls import DIALECT, LOWERINGS, PREFIX, WRITTEN
from tvm_ascend.relay.expr import (
    Call,
    Constant,
    If,
    Let,
    Var,
    as_expr,
    parts_of,
    post_order,
    rebuilt,
)
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.inlining import inlined
from tvm_ascend.relay.modules import lowered
from tvm_ascend.relay.table import DYNAMIC, OPERATORS, make
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.transform.rewrites import FoldConstant
from tvm_ascend.relay.ty import TensorType

__all__ = ["DynamicToStatic"]

# For each operator that reads only the type of an operand, which one that is.
_READS_A_TYPE = {
    **dict.fromkeys(("shape_of", "ndarray_size", "zeros_like", "ones_like", "full_like"), 0),
    **dict.fromkeys(("cast_like", "reshape_like", "slice_like", "broadcast_to_like"), 1),
}


def DynamicToStatic() -> Pass:
    """Replace each `dyn` operator whose sizes follow from constants and from fixed shapes."""
    return module_pass(lambda mod, _context: _with_static_calls(mod), 2, "DynamicToStatic")


def _with_static_calls(mod: tvm.IRModule) -> tvm.IRModule:
    """A function may have no types until this is done, since a size can decide a rank."""
    result = mod.clone()
    for name, node in mod.functions_items():
        if _needs_work(node):
            function = as_expr(node)
            static = _Resolving().rewritten(function)
            if not static.same_as(function):
                result[name] = lower_function(static.with_attr(DIALECT, WRITTEN), mod)
    return lowered(result)


def _needs_work(node: Any) -> bool:
    if not isinstance(node, relax.Function) or DIALECT not in node.attrs:
        return False
    return bool(node.body.ty.is_missing() or _has_dynamic_call(node.body))


def _has_dynamic_call(body: relax.SeqExpr) -> bool:
    for value in (binding.value for block in body.blocks for binding in block.bindings):
        if isinstance(value, relax.If):
            found = any(map(_has_dynamic_call, (value.true_branch, value.false_branch)))
        elif isinstance(value, relax.Function):
            found = _has_dynamic_call(value.body)
        else:
            found = _name(value).startswith(PREFIX + DYNAMIC)
        if found:
            return True
    return False


def _name(expr: Any) -> str:
    is_operator = isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op)
    return str(expr.op.name) if is_operator else ""


class _Resolving:
    def __init__(self) -> None:
        # For an expression: the same without variables, or None if it depends on their values.
        self._closed: dict[Any, Any] = {}

    def rewritten(self, function: Function) -> Any:
        order = list(post_order(function))
        values = {let.var: let.value for let in order if isinstance(let, Let)}
        new: dict[Any, Any] = {}
        for expr in order:
            if expr in values:
                new[expr] = new[values[expr]]
            elif isinstance(expr, Let):
                new[expr] = new[expr.body]
            else:
                new[expr] = self._static(rebuilt(expr, [new[part] for part in parts_of(expr)]))
        return new[function]

    def _static(self, expr: Any) -> Any:
        if isinstance(expr, If) and (cond := self._value(expr.cond)) is not None:
            return expr.true_branch if cond.data.numpy().item() else expr.false_branch
        if not (name := _name(expr)).startswith(DYNAMIC):
            return expr
        static = OPERATORS[name.removeprefix(DYNAMIC)]
        given = dict(zip(OPERATORS[name].inputs, expr.args, strict=True))
        for attr in [attr for attr in given if attr not in static.inputs]:
            if (value := self._value(given[attr])) is None:
                return expr
            given[attr] = value
        call = static.call(**given, **expr.attrs or {})
        return Call(call.op, call.args, call.attrs, None, expr.span)

    def _value(self, root: Any) -> Constant | None:
        for expr in post_order(root, self._read_parts):
            if expr not in self._closed:
                self._closed[expr] = self._without_variables(expr)
        if (closed := self._closed[root]) is not None and not isinstance(closed, Constant):
            with PassContext():  # instruments are not to see this
                closed = FoldConstant()(tvm.IRModule.from_expr(closed))["main"].result
            closed = self._closed[root] = closed if isinstance(closed, Constant) else None
        return closed

    def _read_parts(self, expr: Any) -> list[Any]:
        if expr in self._closed or isinstance(expr, Function):
            return []
        unread = _READS_A_TYPE.get(_name(expr), -2) + 1
        return [part for at, part in enumerate(parts_of(expr)) if at != unread]

    def _without_variables(self, expr: Any) -> Any:
        if isinstance(expr, Var | Function | tvm.ir.GlobalVar):
            return None
        parts = [self._closed.get(part) for part in parts_of(expr)]
        if (unread := _READS_A_TYPE.get(_name(expr))) is not None:
            parts[unread + 1] = _stand_in(expr.args[unread], _name(expr) == "cast_like")
        return None if any(part is None for part in parts) else rebuilt(expr, parts)


def _stand_in(expr: Any, is_for_dtype: bool) -> Any:
    """A tensor of the same type, if that is known and fixed."""
    try:
        ty = expr.checked_type
        if isinstance(ty, TensorType):
            return make("zeros", () if is_for_dtype else ty.concrete_shape, ty.dtype)
    except InternalError:
        raise
    except AscendError:  # a mistake is reported when the whole function is typed
        pass
    return None


def _before_building(mod: tvm.IRModule) -> tvm.IRModule:
    """The AI Core needs fixed sizes. A caller may be what fixes those of a function."""
    if not any(map(_needs_work, mod.functions.values())):
        return mod
    mod = _with_static_calls(mod)
    if any(map(_needs_work, mod.functions.values())):
        mod = _with_static_calls(inlined(mod))
    return mod


LOWERINGS.append(_before_building)
