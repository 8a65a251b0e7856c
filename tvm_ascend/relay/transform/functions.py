"""Passes that remove a module's functions, or inline them."""

from collections.abc import Iterable
from typing import Any

import tvm
from tvm import relax
from tvm.ir.transform import Pass

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call, GlobalVar, as_expr, post_order, substituted
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.regions import rewritten
from tvm_ascend.relay.to_relax import lower_function
from tvm_ascend.relay.transform.passes import relay_functions, relay_pass

__all__ = ["Inline", "RemoveUnusedFunctions"]


def RemoveUnusedFunctions(entry_functions: Iterable[str] | None = None) -> Pass:
    """Keep `main`, or these functions, and all that they call."""
    entries = ["main"] if entry_functions is None else list(entry_functions)

    def remove(mod: tvm.IRModule) -> tvm.IRModule:
        if absent := [name for name in entries if name not in mod]:
            raise AscendError(f"The module has no function @{absent[0]}.")
        used = {name for entry in entries for name in post_order(entry, lambda n: _callees(mod, n))}
        mod = mod.clone()
        for name in mod.get_global_vars():
            if name.name_hint not in used:
                del mod[name]
        return mod

    return relay_pass("RemoveUnusedFunctions", 1, remove, is_canonical=True)


def _callees(mod: tvm.IRModule, name: str) -> list[str]:
    function = mod.functions[mod.get_global_var(name)]
    named = relax.analysis.all_global_vars(function) if isinstance(function, relax.Function) else ()
    return [callee.name_hint for callee in named if callee.name_hint in mod]


def Inline() -> Pass:
    """Put each global function that has `Inline=1` where it is called.

    One that belongs to a compiler stays a function there.
    """

    def inline(mod: tvm.IRModule) -> tvm.IRModule:
        marked = {n.name_hint for n, f in relay_functions(mod) if f.attrs.get("Inline")}
        done: set[str] = set()

        def change(_: Any, call: Any) -> Any:
            is_global = isinstance(call, Call) and isinstance(call.op, GlobalVar)
            if not is_global or call.op.name_hint not in marked:
                return call
            done.add(call.op.name_hint)
            callee: Function = result[call.op.name_hint]
            if "Compiler" in callee.attrs:
                return Call(callee, call.args)
            return substituted(callee.result, dict(zip(callee.params, call.args, strict=True)))

        result = mod.clone()
        callees_first = (
            name
            for root, _ in relay_functions(mod)
            for name in post_order(root.name_hint, lambda name: _callees(mod, name))
        )
        for name in dict.fromkeys(callees_first):
            if marked.intersection(_callees(mod, name)):
                result[name] = lower_function(rewritten(as_expr(mod[name]), change), result)
        for name in done - {
            n for each in result.get_global_vars() for n in _callees(result, each.name_hint)
        }:
            del result[name]
        return result

    return relay_pass("Inline", 1, inline, is_canonical=True)
