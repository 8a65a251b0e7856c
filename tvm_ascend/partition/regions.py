"""Cuts a module into BYOC regions for the AI Core, and leaves the rest for the AI CPU.

TVM's `MergeCompositeFunctions` can make two regions wait for each other. Here each term gets a
stage, no earlier than those of its operands: odd stages are regions, even ones the work between
them. Running the stages in order is then always possible.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import tvm

from op_strategies.platform.soc import Soc
from op_strategies.prototype import Node, Trait, Workload, select_implementation
from op_strategies.prototype.bounds import Bounds
from relay_passes.ir.conversion import inputs_of, outline
from relay_passes.ir.flow import Flow, move, unpack, walk
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import blaming
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import CALL, ITEM, RETURN, Scope, Term
from tvm_ascend.partition.fusion import Group, Member, fuse
from tvm_ascend.partition.padding import READ_BY_AI_CPU, as_attribute, take_marks

CODEGEN = "ascend"
PARTITIONED_FOR = "ascend.soc"
ON_HOST = "ascend.on_host"  # of a function: the nodes that the user's partition leaves out
_MAX_SIZES = 64  # the elements of a tensor that holds sizes


def computes_sizes(term: Term, results: Sequence[Term], sizes: Set[Term]) -> bool:
    """Whether a call gives sizes, or only works on `sizes`. The host does that, with no launch."""
    if term.has(Trait.SIZES):
        return True
    variables = {x for x in term.args if x.dtype and not x.is_constant}
    if not variables or not variables <= sizes:
        return False
    is_small = all(y.size is not None and y.size <= _MAX_SIZES for y in results)
    return is_small and not ((read := term.described()) and read[0].op.is_custom)


def refusal(term: Term, soc: Soc) -> str | None:
    """Why the AI Core cannot take the call, if it cannot."""
    if (read := term.described()) is None:
        return f"{'a call' if term.op == CALL else term.op} has no AI Core kernel for this case"
    workload = Workload.of(read[0], soc)
    if workload.op.is_view and all(desc.is_static and desc.size for desc in workload.tensors):
        # Should the view need a copy, there must be a kernel for it.
        movable = workload.output.dtype != "bfloat16" or soc.has_bfloat16
        return None if movable else f"{soc.name} has no bfloat16"
    with blaming(term.nodes):
        chosen = select_implementation(workload)
    return chosen if isinstance(chosen, str) else None


def why_on_ai_cpu(term: Term, soc: Soc) -> str:
    """The reason for a call that the partition left outside its regions."""
    if reason := refusal(term, soc):
        return reason
    if (read := term.described()) and read[0].op.is_view:
        return "it only reshapes a tensor of the AI CPU"
    return "the module's partition leaves it to the host"


def PartitionForAscend(soc: Soc, wanted: Callable[[Node], bool] = lambda node: True) -> GraphPass:
    """Each region is a function with `Codegen="ascend"`, and each kernel a composite within it.

    Under `opt_level=0` each operator is a kernel of its own. `wanted` may leave calls out.
    """
    return GraphPass("PartitionForAscend", 0, lambda graph: _Partition(graph, soc).run(wanted))


class _Partition:
    def __init__(self, graph: ModuleGraph, soc: Soc) -> None:
        self._graph, self._soc = graph, soc
        taken = {name.name_hint for name in graph.source.get_global_vars()}
        symbols = (f"{CODEGEN}_region_{number}" for number in itertools.count())
        self._symbols = (symbol for symbol in symbols if symbol not in taken)
        self._members: dict[Term, Member] = {}
        self._bounds: dict[Term, Bounds] = {}

    def run(self, wanted: Callable[[Node], bool]) -> None:
        for flow in self._graph.flows.values():
            flow.remove_dead()
            self._bounds = take_marks(flow)
            flow.record_folded()
            sizes: set[Term] = set()
            on_host = set(flow.function.attrs.get(ON_HOST, ()))
            for term in flow.terms():
                if not term.op.startswith("#") and computes_sizes(term, [term], sizes):
                    sizes.add(term)
                elif term.nodes and on_host.issuperset(term.nodes):
                    continue
                elif (
                    (read := term.described()) and wanted(read[0]) and not refusal(term, self._soc)
                ):
                    self._members[term] = Member(term, term.nodes, *read)
                    unpack(term)  # a region's results are tensors
            flow.remove_dead()
            for scope in flow.scopes():
                for block in reversed(scope.blocks()):
                    self._cut(flow, scope, block)

    def _cut(self, flow: Flow, scope: Scope, block: Sequence[Term]) -> None:
        end = block[-1].after
        for stage, terms in sorted(_staged(scope, block, self._members).items()):
            for term in terms:
                move(term, end)
            if stage % 2:
                self._region(flow, terms, end)

    def _region(self, flow: Flow, terms: Sequence[Term], end: Term) -> None:
        inside, inputs = set(terms), inputs_of(terms)
        outputs = [term for term in terms if not inside.issuperset(term.readers)]
        for_ai_cpu = [
            at
            for at, term in enumerate(outputs)
            if any(r not in self._members and r.op != RETURN for r in term.readers)
        ]
        members = [self._members[term] for term in terms if term in self._members]
        groups: Sequence[Group] = [[member] for member in members]
        if tvm.transform.PassContext.current().opt_level > 0:
            groups = fuse(members, set(outputs), self._soc)
        body, results = [], {}
        for group in groups:
            calls = [member.value for member in group]
            items = [reader for reader in calls[-1].readers if reader.op == ITEM]
            for term in (*calls, *items):
                move(term, end)
            name = "_".join(member.node.op.kernel_name for member in group)
            operands = inputs_of(calls)
            attrs: dict[str, Any] = {
                "Composite": f"{CODEGEN}.{name}",
                **as_attribute(calls[-1:], self._bounds),
            }
            body += outline(flow, calls, operands, calls[-1:], attrs)
            results[calls[-1]] = body[-1]
            body += items
        symbol = next(self._symbols)
        attrs = {"Codegen": CODEGEN, "global_symbol": symbol, PARTITIONED_FOR: self._soc.name}
        if padded := as_attribute([*inputs, *outputs], self._bounds):
            attrs |= {**padded, READ_BY_AI_CPU: for_ai_cpu}
        named = [results.get(term, term) for term in outputs]
        outline(flow, body, inputs, named, attrs, lambda region: self._graph.add(symbol, region))


def _postpone(term: Term, scope: Scope, stage: dict[Term, int], views: Set[Term]) -> None:
    """Move a term, with its views, to the last region that comes before any of their readers."""
    moved, readers = [term], list[Term]()
    for each in moved:
        for reader in each.readers:
            (moved if reader in views else readers).append(reader)
    first = min(stage.get(scope.holder(reader), 0) for reader in readers)
    stage |= dict.fromkeys(moved, max(stage[term], first - 1 + first % 2))


def _staged(
    scope: Scope, block: Sequence[Term], members: Mapping[Term, Member]
) -> dict[int, list[Term]]:
    views = {term for term in block if term in members and members[term].node.op.is_view}
    stage: dict[Term, int] = {}
    cpu_stage = 0  # the AI CPU keeps its own order: a term may have effects, or define a size
    for term in block:
        readers = (term, *(inner for nested in term.scopes for inner in walk(nested)))
        ready = max((stage.get(arg, 0) for reader in readers for arg in reader.args), default=0)
        if term in views or (term.op == ITEM and term.args[0] in members):
            stage[term] = ready
        elif term in members:
            stage[term] = ready | 1
        else:
            stage[term] = cpu_stage = max(cpu_stage, ready + ready % 2)
    # A cache that left its region would be copied, so it grows in the first one that reads it.
    for term in (t for t in reversed(block) if t in members and t.has(Trait.APPENDS)):
        _postpone(term, scope, stage, views)
    # A view of a tensor from outside joins the one region that reads it.
    for term in filter(views.__contains__, reversed(block)):
        wanted, *others = {stage.get(scope.holder(reader), 0) for reader in term.readers}
        if not others and stage[term] % 2 == 0 and wanted % 2:
            stage[term] = wanted
    stages = defaultdict(list)
    for term in block:
        stages[stage[term]].append(term)
    return stages
