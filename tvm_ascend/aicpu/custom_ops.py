"""The pipeline's part in users' operators."""

import tvm
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.plugin.vendors import load_vendor_ops
from op_strategies.prototype import read_call
from op_strategies.prototype.declared import NODE_NAME, dict_attrs, runs_on_ai_cpu
from relay_passes.ir.blocks import rewrite_blocks
from relay_passes.ir.names import origin_of
from tvm_ascend.partition.regions import why_on_ai_cpu
from tvm_ascend.runtime.regions import name_nodes


@tvm.transform.module_pass(opt_level=0, name="LoadVendorOperators")
def LoadVendorOperators(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    """They may add implementations to operators that the model has found without them."""
    load_vendor_ops()
    return mod


def BindAiCpuKernels(soc: Soc) -> tvm.transform.Pass:
    """Each user's operator that the AI Core has left needs a kernel, and its name for the dumps."""

    def bound(binding: relax.Binding) -> relax.Binding:
        call = binding.value
        if (read := read_call(call)) is None or not (node := read[0]).op.is_custom:
            return binding
        nodes = origin_of(call).nodes
        if not runs_on_ai_cpu(node):
            raise AscendError(
                f"{name_nodes(nodes)}: {node.op.name} has no AI CPU kernel, and the AI Core of "
                f"{soc.name} cannot take it: {why_on_ai_cpu(call, soc)}."
            )
        attrs = dict_attrs({**dict(call.attrs.items()), NODE_NAME: (*nodes, node.op.name)[0]})
        named = relax.Call(call.op, call.args, attrs, call.ty_args, call.span, call.ty)
        return relax.VarBinding(binding.var, named)

    def run(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        return rewrite_blocks(mod, lambda bindings, *_: list(map(bound, bindings)))

    return tvm.transform.module_pass(run, opt_level=0, name="BindAiCpuKernels")
