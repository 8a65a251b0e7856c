"""The pipeline's part in users' operators."""

from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.plugin.vendors import load_vendor_ops
from op_strategies.prototype.binding import NODE_NAME, dict_attrs
from op_strategies.prototype.declared import runs_on_ai_cpu
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass, graph_pass, term_pass
from relay_passes.ir.terms import Term
from tvm_ascend.partition.regions import why_on_ai_cpu
from tvm_ascend.runtime.regions import name_nodes


@graph_pass
def LoadVendorOperators(_graph: ModuleGraph) -> None:
    """They may add implementations to operators that the model has found without them."""
    load_vendor_ops()


def BindAiCpuKernels(soc: Soc) -> GraphPass:
    """Each user's operator that the AI Core has left needs a kernel, and its name for the dumps."""

    def bind(flow: Flow, term: Term) -> None:
        if (read := term.described()) is None or not (node := read[0]).op.is_custom:
            return
        if not runs_on_ai_cpu(node):
            raise AscendError(
                f"{name_nodes(term.nodes)}: {node.op.name} has no AI CPU kernel, and the AI Core "
                f"of {soc.name} cannot take it: {why_on_ai_cpu(term, soc)}."
            )
        attrs = dict_attrs({**dict(term.attrs.items()), NODE_NAME: (*term.nodes, node.op.name)[0]})
        term.value = relax.Call(term.value.op, [], attrs, term.value.ty_args)
        flow.changed = True

    return term_pass("BindAiCpuKernels", bind)
