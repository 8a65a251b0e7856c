"""Decomposes the operators that a Relay program has and Relax lacks, such as `nn.bias_add`.

Each is a Relax operator whose legalisation gives other graph operators. Replacing it before the
graph passes lets these fold and fuse what it stands for.
"""

from collections import Counter
from collections.abc import Callable

import tvm
from tvm import relax

from relay_passes.ir.conversion import decompose
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.passes import GraphPass, graph_pass, sequence, term_pass
from relay_passes.ir.terms import Scope, Term

DIALECT = "relay"  # the attribute of a function that Relay's interface shows in its own terms
WRITTEN, IMPORTED = "written", "imported"  # its values: where the function came from
PREFIX = "relay."
ANNOTATION = f"{PREFIX}annotation."
# Importing Relay adds the steps that type the functions of a module, and inline their calls.
LOWERINGS: list[Callable[[tvm.IRModule], tvm.IRModule]] = []


def DecomposeRelayCalls(wanted: Callable[[relax.Call], bool] = lambda call: True) -> GraphPass:
    def edit(flow: Flow, term: Term) -> None:
        if term.op.startswith(PREFIX) and wanted(call := term.current()):
            decompose(flow, term, lambda builder: call.op.get_attr("FLegalize")(builder, call))

    return term_pass("DecomposeRelayCalls", edit)


def name_calls(scope: Scope, counts: Counter[str]) -> None:
    """Relay's calls have no names, and a profile needs them: conv2d_0, conv2d_1, bias_add_0."""
    for block in reversed(scope.blocks()):  # `keep_fp32` may count on this order
        for inner in (inner for term in block for inner in term.scopes):
            name_calls(inner, counts)
        for term in block:
            if not (term.op.startswith(("#", ANNOTATION)) or term.names):
                counts[kind := term.op.rpartition(".")[2]] += 1
                term.names, term.tensors = (f"{kind}_{counts[kind] - 1}",), ()


@graph_pass
def NameRelayCalls(graph: ModuleGraph) -> None:
    counts: Counter[str] = Counter()
    if any(flow.function.attrs.get(DIALECT) == WRITTEN for flow in graph.flows.values()):
        for flow in graph.flows.values():
            name_calls(flow.body, counts)
            flow.changed = True


def _marked(mod: tvm.IRModule) -> list[tvm.ir.GlobalVar]:
    return [name for name, function in mod.functions_items() if DIALECT in function.attrs]


def without_relay(mod: tvm.IRModule) -> tvm.IRModule:
    """A module of plain Relax."""
    if not _marked(mod):
        return mod
    for lowered in LOWERINGS:
        mod = lowered(mod)
    mod = sequence([NameRelayCalls, DecomposeRelayCalls()])(mod).clone()
    for name in _marked(mod):
        mod[name] = mod.functions[name].without_attr(DIALECT)
    return mod


@tvm.transform.module_pass(opt_level=0, name="LowerRelay")
def LowerRelay(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
    return without_relay(mod)
