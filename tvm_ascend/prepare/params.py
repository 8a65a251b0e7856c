"""Gives inputs of a module their values at compile time."""

from collections.abc import Mapping, Sequence
from typing import Any

import tvm
from tvm import relax

from op_strategies.prototype import constant
from relay_passes.ir.blocks import rewrite_blocks, substitute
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

    def rebind(bindings: Sequence[relax.Binding], *_: object) -> list[relax.Binding]:
        return [
            relax.VarBinding(b.var, substitute(b.value, values))
            if isinstance(b, relax.VarBinding)
            else b
            for b in bindings
        ]

    mod = rewrite_blocks(mod, rebind)
    mod[ENTRY] = mod[ENTRY].bind_params(values)
    return mod
