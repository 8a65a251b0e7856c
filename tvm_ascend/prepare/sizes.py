"""Refuses what cannot fit in memory, before anything of that size is allocated."""

import tvm

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.prototype.placeholders import is_without_weights
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import input_names
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import RETURN
from tvm_ascend.runtime.host import host_bytes
from tvm_ascend.runtime.regions import name_nodes

# A model without weights is never held, so it may outgrow any memory. The time that an estimate
# takes grows with each tensor, though.
UNHELD, UNHELD_BYTES = "the largest tensor that is estimated", 1 << 38


def _limits(soc: Soc) -> dict[str, int]:
    if is_without_weights():
        return {UNHELD: UNHELD_BYTES}
    return {soc.name: soc.memory_bytes, "this host, which simulates it,": host_bytes()}


def require_memory(what: str, nbytes: int, soc: Soc) -> None:
    for owner, limit in _limits(soc).items():
        if nbytes > limit:
            raise AscendError(
                f"{what} needs {nbytes / 2**30:,.1f} GiB of memory, and {owner} has "
                f"{limit / 2**30:,.1f} GiB. Use smaller input shapes."
            )


def RefuseHugeTensors(soc: Soc) -> GraphPass:
    def check(graph: ModuleGraph) -> None:
        limit = min(_limits(soc).values())
        for flow in graph.flows.values():
            for name, param in zip(input_names(flow.function), flow.body.params, strict=True):
                require_memory(f"Input {name!r}", _nbytes(param.ty), soc)
            for term in flow.terms():
                if term.op != RETURN and (nbytes := _nbytes(term.ty)) > limit:
                    require_memory(f"{name_nodes(term.nodes)}: its result", nbytes, soc)

    return GraphPass("RefuseHugeTensors", 0, check)


def _nbytes(ty: tvm.ir.Type) -> int:
    if isinstance(ty, tvm.ir.TupleType):
        return sum(map(_nbytes, ty.fields))
    desc = describe_type(ty)
    return desc.nbytes if desc is not None and desc.is_static else 0
