"""Rewrites operators that have no kernel of their own as operators that do."""

from collections.abc import Callable

from op_strategies.kernels.cube.conv_forms import exact_expansion
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Workload, select_implementation
from relay_passes.ir.conversion import decompose
from relay_passes.ir.flow import Flow
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import blaming
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import Scope, Term

# Importing Relay adds the step that asks the strategies which users have registered there.
SELECTIONS: list[Callable[[ModuleGraph, Soc, str], None]] = []


def SelectStrategies(soc: Soc, precision: str) -> GraphPass:
    """Before the graph passes, which must leave alone a call that a user's compute takes."""

    def run(graph: ModuleGraph) -> None:
        for select in SELECTIONS:
            select(graph, soc, precision)

    return GraphPass("SelectStrategies", 0, run)


def ExpandForAiCore(soc: Soc) -> GraphPass:
    """Apply `OpDef.expand` to each call that no implementation takes, and to what that emits."""

    def run(graph: ModuleGraph) -> None:
        for flow in graph.flows.values():
            for scope in flow.scopes():
                for block in scope.blocks():
                    exposed = _exposed(block, scope)
                    for term in block:
                        _expand(flow, term, soc, term in exposed)

    return GraphPass("ExpandForAiCore", 0, run)


def _exposed(block: list[Term], scope: Scope) -> set[Term]:
    """The terms in which a NaN in the wrong channel would show in the block's results."""
    exposed = set()
    hiding: set[Term] = set()
    for term in reversed(block):
        if not hiding.issuperset(map(scope.holder, term.readers)):
            exposed.add(term)
        if term not in exposed or _mixes_channels(term):
            hiding.add(term)
    return exposed


def _mixes_channels(term: Term) -> bool:
    if (read := term.described()) is None:
        return False
    node = read[0]
    if node.op.type in ("MatMul", "Gemm"):
        return len(node.output.shape) == 2
    return node.op.type in ("Conv", "ConvTranspose") and node.attrs["group"] == 1


def _expand(flow: Flow, term: Term, soc: Soc, is_exposed: bool) -> None:
    if term.scope is None or (read := term.described()) is None or not read[0].op.expand:
        return
    workload, expand = Workload.of(read[0], soc), read[0].op.expand
    if not all(desc.is_static and desc.size for desc in workload.tensors):
        return
    operands = [operand and operand.expr for operand in read[1]]
    with blaming(term.nodes):
        if is_exposed and (exact := exact_expansion(workload)):
            expand = exact
        elif not isinstance(select_implementation(workload), str):
            return
        added = decompose(flow, term, lambda builder: expand(builder, workload, operands))
    for new in added or ():
        _expand(flow, new, soc, is_exposed)
