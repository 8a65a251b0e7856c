"""Numbers the calls that the virtual machine makes, while they still bear the user's names.

A marker before each call tells the runtime which step it is in. So a fault names its node, Ctrl-C
is noticed, and a run through branches and loops leaves a trace for the profile.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import tvm
from tvm import relax

from op_strategies.platform.soc import Soc
from op_strategies.prototype.tensors import describe_type
from relay_passes.ir.flow import Flow, unpack
from relay_passes.ir.module import ModuleGraph
from relay_passes.ir.names import folded_nodes
from relay_passes.ir.passes import GraphPass
from relay_passes.ir.terms import BIND, CALL, IF, ITEM, RETURN, Term, leaf, leaves
from tvm_ascend.aicpu.lowering import callee_of, is_operator, is_static_view
from tvm_ascend.codegen.launch_records import ai_cpu_record, region_records
from tvm_ascend.codegen.plan import RegionPlan
from tvm_ascend.partition.regions import why_on_ai_cpu
from tvm_ascend.runtime.launches import LaunchList, LaunchRecord
from tvm_ascend.runtime.regions import name_nodes
from tvm_ascend.runtime.variant import Outline


@dataclass(frozen=True)
class _Step:
    place: str
    records: tuple[LaunchRecord, ...]


@dataclass(eq=False)
class Steps:
    """Marks a module whose regions have been generated, and then holds its outline."""

    soc: Soc
    plans: Mapping[str, RegionPlan]
    _steps: list[_Step] = field(default_factory=list)
    _folded: dict[str, str] = field(default_factory=dict)
    _is_straight: bool = True
    _names: dict[Term, str] = field(default_factory=dict)

    def marking(self) -> GraphPass:
        return GraphPass("MarkSteps", 0, self._mark)

    def outline(self) -> Outline:
        records = tuple(record for step in self._steps for record in step.records)
        running = {node for record in records for node in record.nodes}
        folded = tuple(item for item in self._folded.items() if item[0] not in running)
        return Outline(
            LaunchList(self.soc.name, records, folded),
            tuple(len(step.records) for step in self._steps),
            tuple(step.place for step in self._steps),
            self._is_straight,
        )

    def _mark(self, graph: ModuleGraph) -> None:
        allow_effects(graph)
        for flow in graph.flows.values():
            self._folded |= folded_nodes(flow.function)
            for term in [param for scope in flow.scopes() for param in scope.params] + flow.terms():
                if term.scope is not None and term.op not in (ITEM, RETURN):
                    self._visit(flow, term, leaves(unpack(term)))

    def _visit(self, flow: Flow, term: Term, results: Sequence[Term]) -> None:
        if not is_operator(term):
            self._is_straight &= term.op not in (IF, CALL)
            if term.op == BIND and len(term.args) == len(results):
                self._names.update(zip(results, map(self._name, term.args), strict=True))
        elif is_static_view(term):
            self._names[term] = self._name(term.args[0])
            self._folded |= dict.fromkeys(term.nodes, "it only changes a shape")
        else:
            _insert(flow, "ascend.begin_step", [leaf(relax.prim_value(len(self._steps)))], term)
            self._steps.append(self._step(flow, term, _tensors(term.args), _tensors(results)))

    def _step(self, flow: Flow, term: Term, inputs: list[Term], outputs: list[Term]) -> _Step:
        names = list(map(self._name, inputs + outputs))
        if plan := self.plans.get(callee_of(term)):
            self._folded |= plan.elided
            return _Step("", tuple(region_records(plan, names)))
        place = f"{name_nodes(term.nodes)} ({callee_of(term)}, on the AI CPU)"
        if not outputs:  # it reads a shape, or asserts
            self._folded |= dict.fromkeys(term.nodes, "it computes no tensor")
            return _Step(place, ())
        descs = [describe_type(tensor.ty) for tensor in inputs + outputs]
        known = [desc for desc in descs if desc is not None and desc.is_static]
        if len(known) == len(descs):
            sizes, read = [desc.nbytes for desc in known], term.described()
            flops = read[0].op.flops(read[0]) if read else max(desc.size for desc in known)
        else:
            self._is_straight, sizes, flops = False, [0] * len(descs), 0
            _insert(flow, "ascend.measure_step", inputs + outputs, outputs[-1].after)
        tensors, count = list(zip(names, sizes, strict=True)), len(inputs)
        reason = why_on_ai_cpu(term, self.soc)
        record = ai_cpu_record(
            callee_of(term), term.nodes, reason, flops, tensors[:count], tensors[count:]
        )
        return _Step(place, (record,))

    def _name(self, tensor: Term) -> str:
        """The same wherever the same memory is meant."""
        return self._names.setdefault(tensor, str(len(self._names)))


def _tensors(terms: Sequence[Term]) -> list[Term]:
    return [term for term in terms if isinstance(term.ty, relax.TensorType)]


def allow_effects(graph: ModuleGraph) -> None:
    """A marker is an effect, which a dataflow block or a pure function may not have."""
    graph.load(
        relax.transform.RemovePurityChecking()(relax.transform.ToNonDataflow()(graph.module()))
    )


def marker(function: str, *arguments: relax.Expr) -> relax.Call:
    nothing = tvm.ir.TupleType([])
    return relax.Call(relax.ExternFunc(function), arguments, None, [nothing], None, nothing)


def _insert(flow: Flow, function: str, arguments: Sequence[Term], before: Term) -> None:
    call = marker(function)
    term = Term(CALL, relax.Var("_", call.ty), call, [leaf(call.op), *arguments])
    flow.insert(term, before, is_dataflow=False)
