"""How a pass of Relay is made: of steps on the module, or of a change to each function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm.ir.transform import ModulePass, Pass, PassContext, module_pass

from op_strategies.base.errors import AscendError
from relay_passes.ir.module import is_open
from tvm_ascend.relay.expr import as_expr
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.modules import canonical, lowered
from tvm_ascend.relay.to_relax import lower_function

FunctionPass = ModulePass
Transform = Callable[[tvm.IRModule], tvm.IRModule]


def relay_pass(name: str, opt_level: int, *steps: Transform) -> Pass:
    def run(mod: tvm.IRModule, _context: PassContext) -> tvm.IRModule:
        mod = lowered(mod)
        with PassContext():  # instruments are to see this pass, and not its steps as well
            for step in steps:
                mod = step(mod)
        return canonical(mod) if steps else mod

    return module_pass(run, opt_level, name)


def expression_pass(
    name: str, opt_level: int, change: Callable[[Function, tvm.IRModule], Any]
) -> Pass:
    """A built-in pass that gives a new function for each, as Relay's expressions."""
    return function_pass(lambda function, mod, _context: change(function, mod), opt_level, name)


def function_pass(
    pass_func: Any = None,
    opt_level: int | None = None,
    name: str | None = None,
    required: Sequence[str] | None = None,
) -> Any:
    """Make a pass of `f(function, mod, context)`, or of a class with `transform_function`."""
    if opt_level is None:
        raise AscendError("function_pass needs an opt_level.")

    def declare(target: Any) -> Any:
        def of_function(mod: tvm.IRModule, context: PassContext) -> tvm.IRModule:
            return _each_function(target, mod, context)

        def of_instance(self: Any, mod: tvm.IRModule, context: PassContext) -> tvm.IRModule:
            return _each_function(self.transform_function, mod, context)

        adapted: Any = of_function
        if inspect.isclass(target):
            adapted = type(target.__name__, (target,), {"transform_module": of_instance})
        return module_pass(adapted, opt_level, name or target.__name__, list(required or ()))

    return declare if pass_func is None else declare(pass_func)


def _each_function(change: Callable[..., Any], mod: tvm.IRModule, context: Any) -> tvm.IRModule:
    mod = lowered(mod)
    result = mod.clone()
    for name, function in mod.functions_items():
        if is_open(function):
            result[name] = lower_function(as_expr(change(as_expr(function), mod, context)), mod)
    return result
