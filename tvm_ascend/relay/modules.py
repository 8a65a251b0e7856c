"""How Relay's functions enter and leave an IRModule, which holds them as Relax."""

from typing import Any

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError, InternalError
from tvm_ascend.prepare.relay_calls import DIALECT, WRITTEN
from tvm_ascend.relay.analysis import free_vars
from tvm_ascend.relay.depth import MAX_SCRIPT_DEPTH, TooDeep, depth_of
from tvm_ascend.relay.expr import RelayExpr, TupleWrapper, as_expr
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.views import view_of


def as_function(expr: Any) -> Function:
    expr = as_expr(expr)
    return expr if isinstance(expr, Function) else Function(free_vars(expr), expr)


def entering(value: Any, mod: tvm.IRModule | None = None) -> Any:
    """What `mod` stores for `value`.

    Relay reports a type error at InferType, and lets a function call one that is added later. So
    a function that cannot be lowered yet is stored as written.
    """
    if not isinstance(value, RelayExpr | TupleWrapper):
        return value
    function = as_function(value)
    if function.is_lowered and DIALECT in function.attrs:
        return function.node
    try:
        return lower_function(function, mod)
    except (InternalError, TooDeep):
        raise
    except AscendError as error:
        if depth_of(function) > MAX_SCRIPT_DEPTH:  # printing the module would crash
            raise TooDeep(
                f"A function more than {MAX_SCRIPT_DEPTH:,} calls deep is typed at once, without "
                f"the module's other functions. {error}"
            ) from None
        return function.node.with_attr(DIALECT, WRITTEN)


def leaving(function: Any) -> Any:
    is_marked = isinstance(function, relax.Function) and DIALECT in function.attrs
    return view_of(Function, function) if is_marked else function


def lowered(mod: tvm.IRModule) -> tvm.IRModule:
    """The module with every function typed, or the error that prevents it."""
    result = mod.clone()
    for name, node in mod.functions_items():
        if isinstance(function := leaving(node), Function) and not function.is_lowered:
            result[name] = lower_function(function, mod)
    return result


def canonical(mod: tvm.IRModule) -> tvm.IRModule:
    """The same program always has the same bindings, as if it had been written that way."""
    result = mod.clone()
    for name, node in mod.functions_items():
        if node.attrs.get(DIALECT) == WRITTEN:
            function = leaving(node)
            result[name] = lower_function(function.with_parts(function.parts), mod)
    return result
