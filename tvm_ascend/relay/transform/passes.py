"""How a pass of Relay is made: of steps on the module, or of a change to each function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relax
from tvm.ir.transform import ModulePass, Pass, PassContext, module_pass

from op_strategies.base.errors import AscendError
from relay_passes.ir.flow import walk
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import FUNCTION
from tvm_ascend.prepare.relay_calls import DIALECT, WRITTEN
from tvm_ascend.relay.expr import as_expr
from tvm_ascend.relay.function import Function, is_closed
from tvm_ascend.relay.modules import canonical, lowered
from tvm_ascend.relay.to_relax import lower_function

FunctionPass = ModulePass
Transform = Callable[[tvm.IRModule], tvm.IRModule]


def relay_pass(name: str, opt_level: int, *steps: Transform, is_canonical: bool = False) -> Pass:
    """`is_canonical` says that the steps lower what they change from Relay's expressions."""

    def run(mod: tvm.IRModule, _context: PassContext) -> tvm.IRModule:
        mod = lowered(mod)
        with PassContext():  # instruments are to see this pass, and not its steps as well
            for step in steps:
                mod = (_sparing_closed(step) if isinstance(step, GraphPass) else step)(mod)
        return mod if is_canonical or not steps else canonical(mod)

    return module_pass(run, opt_level, name)


def _sparing_closed(step: GraphPass) -> GraphPass:
    """No rule rewrites a composite, since its name says what its body is."""

    def edit(graph: ModuleGraph) -> None:
        for flow in graph.flows.values():
            inner = (t for t in flow.terms() if t.op == FUNCTION and is_closed(t.value))
            scopes = [flow.body] if is_closed(flow.function) else [t.scopes[0] for t in inner]
            for term in (term for scope in scopes for term in walk(scope)):
                term.pinned = True
        step.edit(graph)

    return GraphPass(str(step.info.name), 0, edit)


def relay_functions(mod: tvm.IRModule) -> list[tuple[tvm.ir.GlobalVar, Function]]:
    items = mod.functions_items()
    return [(name, as_expr(node)) for name, node in items if isinstance(node, relax.Function)]


def expression_pass(
    name: str, opt_level: int, change: Callable[[Function, tvm.IRModule], Any]
) -> Pass:
    """A built-in pass that gives a new function for each, as Relay's expressions."""

    def as_written(function: Function, mod: tvm.IRModule, _context: PassContext) -> Any:
        changed = as_expr(change(function, mod))
        return changed if changed.same_as(function) else changed.with_attr(DIALECT, WRITTEN)

    return function_pass(as_written, opt_level, name)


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
    for name, function in relay_functions(mod):
        if not is_closed(function):
            result[name] = lower_function(as_expr(change(function, mod, context)), mod)
    return result
