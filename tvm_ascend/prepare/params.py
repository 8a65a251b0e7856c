"""Gives inputs of a module their values at compile time."""

from collections.abc import Mapping
from typing import Any

import tvm

from op_strategies.prototype import constant
from relay_passes.ir.flow import redirect
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import leaf
from tvm_ascend.prepare.entry import ENTRY, inputs_of


def bind_params(mod: tvm.IRModule, params: Mapping[str, Any]) -> tvm.IRModule:
    """As in Relay, a name that `main` lacks is ignored. TVM's `BindParams` would drop the spans."""
    if not params:
        return mod
    main = mod[ENTRY]
    values = {
        var: constant(spec.array_from(params[spec.name]))
        for var, spec in zip(main.params, inputs_of(main), strict=True)
        if spec.name in params
    }
    if not values:
        return mod

    def bind(graph: ModuleGraph) -> None:
        flow = graph.flows[ENTRY]
        for param in (param for param in flow.body.params if param.expr in values):
            redirect(param, leaf(values[param.expr]))
        flow.changed = True

    mod = GraphPass("BindParams", 0, bind)(mod)
    mod[ENTRY] = mod[ENTRY].bind_params(values)
    return mod
