"""Refuses what cannot fit in memory, before anything of that size is allocated."""

from collections.abc import Sequence

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.blocks import rewrite_blocks
from relay_passes.ir.names import input_names, origin_of
from tvm_ascend.runtime.host import host_bytes
from tvm_ascend.runtime.regions import name_nodes


def require_memory(what: str, nbytes: int, soc: Soc) -> None:
    limits = {soc.name: soc.memory_bytes, "this host, which simulates it,": host_bytes()}
    for owner, limit in limits.items():
        if nbytes > limit:
            raise AscendError(
                f"{what} needs {nbytes / 2**30:,.1f} GiB of memory, and {owner} has "
                f"{limit / 2**30:,.1f} GiB. Use smaller input shapes."
            )


def RefuseHugeTensors(soc: Soc) -> tvm.transform.Pass:
    limit = min(soc.memory_bytes, host_bytes())

    def check_block(bindings: Sequence[relax.Binding], *_: object) -> Sequence[relax.Binding]:
        for binding in bindings:
            if (nbytes := _nbytes(binding.var.ty)) > limit:
                nodes = name_nodes(origin_of(binding.value).nodes)
                require_memory(f"{nodes}: its result", nbytes, soc)
        return bindings

    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        for function in mod.functions.values():
            if isinstance(function, relax.Function):
                for name, param in zip(input_names(function), function.params, strict=True):
                    require_memory(f"Input {name!r}", _nbytes(param.ty), soc)
        rewrite_blocks(mod, check_block)
        return mod

    return tvm.transform.module_pass(run, opt_level=0, name="RefuseHugeTensors")


def _nbytes(ty: tvm.ir.Type) -> int:
    if isinstance(ty, tvm.ir.TupleType):
        return sum(map(_nbytes, ty.fields))
    desc = describe_type(ty)
    return desc.nbytes if desc is not None and desc.is_static else 0
