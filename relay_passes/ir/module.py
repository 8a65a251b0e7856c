"""A module as a graph. It is read when its terms are first asked for, and written on demand."""

import tvm
from tvm import relax

from relay_passes.ir.conversion import read, typed, write
from relay_passes.ir.flow import Flow
from relay_passes.ir.terms import Term, same_type


def is_open(function: tvm.ir.BaseFunc) -> bool:
    """Whether it is Relax that is neither fused already nor handed to a code generator."""
    marks = ("Codegen", "Primitive")
    return isinstance(function, relax.Function) and not any(m in function.attrs for m in marks)


class ModuleGraph:
    """The module that it is made from stays as it is."""

    def __init__(self, mod: tvm.IRModule, flows: dict[str, Flow] | None = None) -> None:
        self.source = mod  # as it was last read or written
        self._flows = flows

    @property
    def flows(self) -> dict[str, Flow]:
        """By name, each Relax function that no code generator owns."""
        if self._flows is None:
            self._flows = {
                name.name_hint: read(function)
                for name, function in self.source.functions_items()
                if isinstance(function, relax.Function) and "Codegen" not in function.attrs
            }
        return self._flows

    @property
    def open_flows(self) -> dict[str, Flow]:
        """Those that rules and users' passes may rewrite."""
        return {name: flow for name, flow in self.flows.items() if is_open(flow.function)}

    def terms(self) -> list[Term]:
        return [term for flow in self.flows.values() for term in flow.terms()]

    def add(self, name: str, function: relax.Function) -> tvm.ir.GlobalVar:
        """Add a function that is closed to the passes."""
        variable = typed(tvm.ir.GlobalVar(name), function.ty)
        self.source = self.source.clone()
        self.source[variable] = function
        return variable

    def module(self) -> tvm.IRModule:
        if changed := {name: flow for name, flow in (self._flows or {}).items() if flow.changed}:
            functions = {}
            for variable, function in self.source.functions_items():
                if flow := changed.get(variable.name_hint):
                    old, function, flow.changed = function, write(flow), False
                    # The variable carries the old type, which a caller would count on.
                    if not same_type(function.ty, old.ty) and not self._is_called(variable):
                        variable = typed(tvm.ir.GlobalVar(variable.name_hint), function.ty)
                functions[variable] = function
            self.source = tvm.IRModule(functions, self.source.attrs, self.source.global_infos)
        return self.source

    def _is_called(self, variable: tvm.ir.GlobalVar) -> bool:
        return any(arg.expr.same_as(variable) for term in self.terms() for arg in term.args)

    def load(self, mod: tvm.IRModule) -> None:
        """Take the result of a pass that works on Relax."""
        if not mod.same_as(self.source):
            self.close()
            self.source = mod

    def take(self, other: "ModuleGraph") -> None:
        """Go on with the terms of an edited copy."""
        self.close()
        self._flows = other.flows

    def copy(self) -> "ModuleGraph":
        return ModuleGraph(self.source, {name: flow.copy() for name, flow in self.flows.items()})

    def close(self) -> None:
        for flow in (self._flows or {}).values():
            flow.close()
        self._flows = None
